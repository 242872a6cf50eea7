"""The core's view of storage: what earlier turns wrote, under the writes of this one."""

import heapq
from collections.abc import Iterator
from itertools import islice
from typing import Protocol

import msgspec

from tasuki_controller.core import keys, records
from tasuki_controller.core.records import R, Record


class Storage(Protocol):
    """Reads see every batch that was written, synced or not."""

    def get_many(self, keys: list[bytes]) -> list[bytes | None]: ...

    def scan(self, start: bytes, end: bytes, descending: bool = False) -> Iterator[tuple[bytes, bytes]]: ...


class Batch(msgspec.Struct, gc=False):
    """To be applied atomically: first delete every key under `wipes`, then apply `writes`, where None deletes."""

    wipes: list[bytes] = []
    writes: dict[bytes, bytes | None] = {}

    def __bool__(self) -> bool:
        return bool(self.writes or self.wipes)


class Store:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self.batch = Batch()

    def put(self, key: bytes, record: Record) -> None:
        self.batch.writes[key] = records.encode(record)

    def delete(self, key: bytes) -> None:
        self.batch.writes[key] = None

    def wipe(self, prefix: bytes) -> None:
        """Delete all that an owner has in a table. Nothing may read or write there again."""
        self.batch.wipes.append(prefix)
        for key in [key for key in self.batch.writes if key.startswith(prefix)]:
            del self.batch.writes[key]

    def purge(self, prefixes: list[bytes], many: int) -> None:
        """As `wipe`, for prefixes of one length that mostly hold little. Range deletions in bulk slow every read."""
        writes, doomed, size = self.batch.writes, set(prefixes), len(prefixes[0])
        writes.update(dict.fromkeys([key for key in writes if key[:size] in doomed]))
        for prefix in prefixes:
            stored = [key for key, _ in islice(self._storage.scan(prefix, keys.end_of(prefix)), many)]
            if len(stored) < many:
                writes.update(dict.fromkeys(stored))
            else:
                self.wipe(prefix)

    def get(self, kind: type[R], key: bytes) -> R | None:
        return self.get_many(kind, [key])[0]

    def need(self, kind: type[R], key: bytes) -> R:
        return self.need_many(kind, [key])[0]

    def need_many(self, kind: type[R], wanted: list[bytes]) -> list[R]:
        found = [record for record in self.get_many(kind, wanted) if record is not None]
        if len(found) < len(wanted):
            raise LookupError(f"the store has lost a {kind.__name__} at or after {wanted[0]!r}")
        return found

    def get_many(self, kind: type[R], wanted: list[bytes]) -> list[R | None]:
        found = map(self.batch.writes.get, wanted, self._storage.get_many(wanted))
        decode = records.decoder(kind).decode
        return [None if data is None else decode(data) for data in found]

    def scan(
        self, kind: type[R], prefix: bytes, start: bytes = b"", end: bytes = b"", *, descending: bool = False
    ) -> Iterator[tuple[bytes, R]]:
        """The records under `prefix`, from `start` and before `end`, in key order."""
        start, end, writes = max(start, prefix), end or keys.end_of(prefix), self.batch.writes
        rows, decode = self._storage.scan(start, end, descending), records.decoder(kind).decode
        if new := {key: data for key, data in writes.items() if start <= key < end}:
            added = sorted(((key, data) for key, data in new.items() if data is not None), reverse=descending)
            rows = heapq.merge((pair for pair in rows if pair[0] not in new), added, reverse=descending)
        for key, data in rows:
            yield key, decode(data)

    def scan_past(self, kind: type[R], prefix: bytes, last: bytes, descending: bool) -> Iterator[tuple[bytes, R]]:
        """Go on with a listing after the key `last`, or begin one if that is empty."""
        if descending:
            return self.scan(kind, prefix, b"", last, descending=True)
        return self.scan(kind, prefix, last and last + b"\0")

    def take_batch(self) -> Batch:
        batch, self.batch = self.batch, Batch()
        return batch
