"""The states that a host keeps between runs, and an estimate of their memory."""

from collections.abc import Iterable
from itertools import repeat
from operator import attrgetter

import msgspec

from tasuki.reference import ReferenceJournal
from tasuki.state import Journal
from tasuki_host.journals import AnyJournal, Scratch
from tasuki_proto.errors import TasukiError

# Measured on CPython 3.11: a cached Cell with a small State; each further value; and each guarded container.
_CELL_BYTES = 640
_VALUE_BYTES = 72
_CONTAINER_BYTES = 240
_size = attrgetter("size")


def fixed_size(journal: AnyJournal) -> int:
    """The memory of any state of this one's type, if it is all numbers and so hardly grows. Otherwise zero."""
    if isinstance(journal, Scratch):
        return _CELL_BYTES
    if isinstance(journal, Journal):
        shapes = journal.state._tasuki_schema.shapes.values()
        if all(shape.accepts[:1] in ((int,), (float,), (bool,)) for shape in shapes):
            return _CELL_BYTES + 2 * _VALUE_BYTES * len(shapes)
    return 0


class Loaded(msgspec.Struct, gc=False):
    """A Cell's state after `change_seq` changes."""

    journal: AnyJournal
    change_seq: int
    size: int
    # Bytes of changes that may be recorded before it is weighed again.
    allowance: float
    # An attempt has failed on it, and may have left work running.
    has_failed: bool = False

    def discard(self) -> None:
        if isinstance(self.journal, Journal):
            self.journal.release()

    def weigh(self) -> None:
        """Costs as much as the state is large, so it is repeated only after changes of a like size."""
        try:
            encoded = self.journal.snapshot()
        except TasukiError:
            # All that is known of such a state is that it has been written to.
            size = self.size or _CELL_BYTES
            self.size, self.allowance = size + size // 8, size // 8
            return
        values, containers = encoded.count(b",") + encoded.count(b":"), encoded.count(b"[") + encoded.count(b"{")
        self.size = _CELL_BYTES + len(encoded) + _VALUE_BYTES * values + _CONTAINER_BYTES * max(0, containers - 1)
        if isinstance(self.journal, ReferenceJournal):
            self.size += 4 * len(encoded) + 2048
        self.allowance = self.size // 8


class Cache:
    """One node's states, least recently used first. A state is taken out while it runs, so one thread has it."""

    __slots__ = ("size", "states")

    def __init__(self) -> None:
        self.states: dict[str, Loaded] = {}
        self.size = 0

    def take(self, keys: list[str]) -> list[Loaded | None]:
        found: list[Loaded | None] = list(map(self.states.pop, keys, repeat(None)))
        self.size -= sum(map(_size, filter(None, found)))
        return found

    def put(self, keys: Iterable[str], states: list[Loaded]) -> None:
        self.states.update(zip(keys, states, strict=True))
        self.size += sum(map(_size, states))

    def shrink(self, size: int) -> None:
        """The most recent state stays, however large, or it would be restored for every run."""
        cold: list[str] = []
        spare = len(self.states) - 1
        for key, loaded in self.states.items():
            if self.size <= size or len(cold) == spare:
                break
            cold.append(key)
            self.size -= loaded.size
        for key in cold:
            self.states.pop(key).discard()


class Budget:
    """The memory that all of a host's caches share, whichever shards they are for."""

    __slots__ = ("_caches", "_limit", "size")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._caches: dict[Cache, None] = {}
        # Whoever changes a cache's size adds the difference.
        self.size = 0

    def add(self, cache: Cache) -> None:
        self._caches[cache] = None

    def remove(self, cache: Cache) -> None:
        del self._caches[cache]
        self.size -= cache.size

    def enforce(self) -> None:
        if self.size > self._limit:
            for cache in self._caches:
                cache.shrink(cache.size * self._limit * 15 // (16 * self.size))
            self.size = sum(cache.size for cache in self._caches)
