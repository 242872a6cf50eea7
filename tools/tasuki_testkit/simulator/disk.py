"""A `CommitLog` in memory, which can lose power."""

from collections.abc import Callable, Iterator

from tasuki_controller.core.store import Batch


class FakeDisk:
    is_shared = is_quick = False

    def __init__(self) -> None:
        # Called as each batch becomes durable.
        self.observers: list[Callable[[Batch], None]] = []
        self.durable: dict[bytes, bytes] = {}
        self._unsynced: list[Batch] = []
        # What reads see.
        self.data: dict[bytes, bytes] = {}
        # Counts of batches.
        self.written = self.synced = 0

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        return list(map(self.data.get, keys))

    def scan(self, start: bytes, end: bytes, descending: bool = False) -> Iterator[tuple[bytes, bytes]]:
        return iter(sorted((pair for pair in self.data.items() if start <= pair[0] < end), reverse=descending))

    def write(self, batch: Batch) -> None:
        _apply(batch, self.data)
        self._unsynced.append(batch)
        self.written += 1

    def sync(self) -> None:
        self.sync_through(self.written)

    def sync_through(self, written: int) -> None:
        """Finish a sync that began when that many batches had been written."""
        while self.synced < written:
            batch = self._unsynced.pop(0)
            _apply(batch, self.durable)
            self.synced += 1
            for observer in self.observers:
                observer(batch)

    def crash(self, kept: int = 0) -> None:
        """Lose all but the first `kept` of the unsynced batches."""
        self.sync_through(self.synced + kept)
        self._unsynced.clear()
        self.data, self.written = dict(self.durable), self.synced


def _apply(batch: Batch, data: dict[bytes, bytes]) -> None:
    for prefix in batch.wipes:
        for key in [key for key in data if key.startswith(prefix)]:
            del data[key]
    for key, value in batch.writes.items():
        if value is None:
            data.pop(key, None)
        else:
            data[key] = value
