"""A `SharedLog` in memory."""

from collections.abc import AsyncIterator

from tasuki_controller.cluster.log import Entry, Fenced, Page, Place
from tasuki_controller.commit import LogError


class MemoryLog:
    def __init__(self, page_entries: int = 1000) -> None:
        self._page_entries = page_entries
        self.epoch, self.tail = 0, Place()
        self.entries: dict[int, Entry] = {}
        self.snapshot_position = 0
        # The last is the current one.
        self.snapshots: list[list[bytes]] = [[]]

    async def claim(self, epoch: int) -> Place:
        if epoch != self.epoch:
            raise Fenced("another controller has claimed it first")
        self.epoch += 1
        return self.tail

    async def append(self, epoch: int, tail: int, data: bytes) -> None:
        if (epoch, tail) != (self.epoch, self.tail.position):
            raise Fenced("another controller has claimed it")
        if data:
            self.entries[tail + 1] = Entry(self.tail, Place(tail + 1, epoch), data)
            self.tail = Place(tail + 1, epoch)

    async def read(self, after: int) -> Page:
        positions = range(after + 1, min(after + self._page_entries, self.tail.position) + 1)
        return Page([self.entries[position] for position in positions] if after + 1 in self.entries else [], self.tail)

    async def save_snapshot(self, epoch: int, position: int, chunks: AsyncIterator[bytes]) -> None:
        snapshot = [chunk async for chunk in chunks]
        if epoch != self.epoch:
            raise Fenced("another controller has claimed it")
        self.snapshots.append(snapshot)
        self.snapshot_position = position

    async def load_snapshot(self) -> AsyncIterator[bytes]:
        snapshot = self.snapshots[-1]
        for chunk in snapshot:
            if not any(kept is snapshot for kept in self.snapshots):
                raise LogError("the snapshot was replaced while it was being read")
            yield chunk

    async def trim(self) -> None:
        self.entries = {
            position: entry for position, entry in self.entries.items() if position > self.snapshot_position
        }
        del self.snapshots[:-1]
