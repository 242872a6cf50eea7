"""The workload for timers and watermarks, which every third seed runs."""
