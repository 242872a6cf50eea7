"""The workload for steps relays."""
