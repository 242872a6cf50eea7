"""The workload for durable tasks."""
