"""The workload with several shards: letters between them, and limits that hold in total."""
