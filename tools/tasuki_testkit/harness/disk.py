"""The simulator's disk, with its keys kept in order so that a scan costs only what it reads."""

from bisect import bisect_left
from collections.abc import Iterator

from tasuki_controller.core import keys
from tasuki_controller.core.store import Batch
from tasuki_testkit.simulator.disk import FakeDisk


class IndexedDisk(FakeDisk):
    def __init__(self) -> None:
        super().__init__()
        self._keys: list[bytes] = []

    def scan(self, start: bytes, end: bytes, descending: bool = False) -> Iterator[tuple[bytes, bytes]]:
        """It is read lazily, which is safe because no scan outlasts its turn."""
        places = range(bisect_left(self._keys, start), bisect_left(self._keys, end))
        return ((key, self.data[key]) for key in map(self._keys.__getitem__, places[::-1] if descending else places))

    def write(self, batch: Batch) -> None:
        super().write(batch)
        ordered = self._keys
        for prefix in batch.wipes:
            del ordered[bisect_left(ordered, prefix) : bisect_left(ordered, keys.end_of(prefix))]
        for key, value in batch.writes.items():
            place = bisect_left(ordered, key)
            is_listed = place < len(ordered) and ordered[place] == key
            if value is None and is_listed:
                del ordered[place]
            elif value is not None and not is_listed:
                ordered.insert(place, key)

    def crash(self, kept: int = 0) -> None:
        super().crash(kept)
        self._keys = sorted(self.data)
