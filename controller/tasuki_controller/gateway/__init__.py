"""Answers for the whole cluster: takes each request to the shards that it is about, wherever those are served."""
