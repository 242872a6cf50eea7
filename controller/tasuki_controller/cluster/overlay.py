"""Batches that the core has written and the log does not yet have. Reads see them, and the local store must not."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator

from tasuki_controller.core.store import Batch, Storage


def merge(earlier: Batch, later: Batch) -> None:
    """Make the earlier batch do what both would."""
    if later.wipes:
        earlier.wipes += later.wipes
        wipes = tuple(later.wipes)
        earlier.writes = {key: value for key, value in earlier.writes.items() if not key.startswith(wipes)}
    earlier.writes.update(later.writes)


def seen_through(batch: Batch, keys: list[bytes], values: list[bytes | None]) -> list[bytes | None]:
    """What those keys' values would be after the batch."""
    if batch.wipes:
        wipes = tuple(batch.wipes)
        values = [None if key.startswith(wipes) else value for key, value in zip(keys, values, strict=True)]
    return list(map(batch.writes.get, keys, values)) if batch.writes else values


class Overlay:
    def __init__(self, below: Storage) -> None:
        self._below = below
        # What an append in flight holds, and what has come since.
        self._appending, self._pending = Batch(), Batch()
        self._sorted: list[bytes] | None = None

    def write(self, batch: Batch) -> None:
        merge(self._pending, batch)
        self._sorted = None

    def take(self) -> Batch:
        """All that is pending, as one batch. Reads see it until `forget`."""
        self._appending, self._pending = self._pending, Batch()
        return self._appending

    def forget(self) -> None:
        """What was taken is in the store below."""
        self._appending, self._sorted = Batch(), None

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        return seen_through(self._pending, keys, seen_through(self._appending, keys, self._below.get_many(keys)))

    def scan(self, start: bytes, end: bytes, descending: bool = False) -> Iterator[tuple[bytes, bytes]]:
        appending, pending = self._appending, self._pending
        if self._sorted is None:
            self._sorted = sorted(appending.writes.keys() | pending.writes.keys())
        keys = self._sorted[bisect_left(self._sorted, start) : bisect_left(self._sorted, end)]
        stored, wipes = self._below.scan(start, end, descending), (*appending.wipes, *pending.wipes)
        if not (keys or wipes):
            return stored
        changed = dict(zip(keys, self.get_many(keys), strict=True))
        old = (pair for pair in stored if pair[0] not in changed and not pair[0].startswith(wipes))
        new = [(key, value) for key, value in changed.items() if value is not None]
        return heapq.merge(old, new[::-1] if descending else new, reverse=descending)
