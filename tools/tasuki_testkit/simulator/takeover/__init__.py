"""Controllers that take one shard from each other, over a shared log that fails as PostgreSQL can."""
