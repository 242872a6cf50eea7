"""Ids for stores, and for runs and tasks that were given none."""

import os
import time


def new_id() -> str:
    """Sorts by the time it was made, which keeps listings in order and RocksDB's writes together."""
    return f"{time.time_ns() // 1000:014x}{os.urandom(7).hex()}"


def new_store_id() -> str:
    return os.urandom(8).hex()
