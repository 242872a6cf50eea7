"""One shard's log, as every controller of a cluster sees it. Epochs decide who writes."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple, Protocol

from tasuki_controller.commit import LogError


class Fenced(LogError):
    """Another claim has come since. Nothing was written."""


class Place(NamedTuple):
    """Names an entry for ever, since no epoch writes a position twice. Positions count from 1."""

    position: int = 0
    epoch: int = 0


class Entry(NamedTuple):
    previous: Place
    place: Place
    data: bytes


class Page(NamedTuple):
    entries: Sequence[Entry]
    tail: Place


class SharedLog(Protocol):
    async def claim(self, epoch: int) -> Place:
        """Raise the epoch from `epoch` by one, and give the tail. All up to it is then safe from a failover."""

    async def append(self, epoch: int, tail: int, data: bytes) -> None:
        """Add an entry, if the epoch and the tail's position are still these. With no data, only check that."""

    async def read(self, after: int) -> Page:
        """Some entries from the next position on, or none if that one is trimmed. A failover may yet undo them."""

    async def save_snapshot(self, epoch: int, position: int, chunks: AsyncIterator[bytes]) -> None:
        """Replace the snapshot, if the epoch is still this, with one that covers at least that position."""

    def load_snapshot(self) -> AsyncIterator[bytes]:
        """Nothing if there is none. Raises `LogError` if it is trimmed meanwhile."""

    async def trim(self) -> None:
        """Delete the entries that the snapshot covers, and older snapshots."""
