"""What operators ask and do, beyond what clients can. Nothing here is on a hot path."""
