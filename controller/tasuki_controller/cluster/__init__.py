"""Several controllers, which share out shards whose commit logs are in PostgreSQL."""
