"""Ids for stores, and for runs and tasks that were given none."""

import os
import time

# Drawn many at a time. `os.urandom` lets go of the GIL, which breaks up the batches of a client that threads share.
_endings: list[str] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_endings.clear)


def new_id() -> str:
    """Sorts by the time it was made, which keeps listings in order and RocksDB's writes together."""
    try:
        return f"{time.time_ns() // 1000:014x}{_endings.pop()}"
    except IndexError:
        _endings.extend(os.urandom(7 * 256).hex(" ", 7).split())
        return new_id()


def new_store_id() -> str:
    return os.urandom(8).hex()
