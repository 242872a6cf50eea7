"""A node as this host serves it, and one message of work for it."""

from collections import deque
from dataclasses import dataclass, field
from itertools import accumulate, repeat
from typing import Any

import msgspec

from tasuki.definition import Definition
from tasuki.state import Journal
from tasuki_host.errors import blocked
from tasuki_proto.v1 import host_pb2 as pb

# By Cell key: a schema version and changes, oldest first.
Logs = dict[str, list[tuple[int, bytes]]]


class Scratch:
    """Stands in for the `Journal` of a tasklet that records no changes."""

    __slots__ = ("log", "state")
    undo: list[object] = []
    broken = False

    def __init__(self, state: Any) -> None:
        self.state = state
        self.log: list[bytes] | None = None

    def rollback(self) -> bool:
        return True


class Loaded(msgspec.Struct, gc=False):
    """A Cell's state after `change_seq` changes."""

    journal: Journal | Scratch
    change_seq: int


@dataclass(slots=True, eq=False)
class Served:
    id: int
    handler: int
    definition: Definition
    name: str
    # Least recently used first. A Cell is taken out while it runs, so only one thread ever has its state.
    cache: dict[str, Loaded] = field(default_factory=dict)

    def restore(self, key: str, log: list[tuple[int, bytes]], change_seq: int) -> Loaded:
        """Raises `TasukiError` if the state cannot be rebuilt."""
        try:
            state = self.definition.init_state(key)
            if self.definition.state_type is None:
                return Loaded(Scratch(state), change_seq)
            journal = Journal(state)
            folded = sum(journal.fold(changes) for _, changes in log)
            if folded != change_seq:
                raise ValueError(f"the log has {folded} changes, not {change_seq}")
        except Exception as error:
            raise blocked(self.name, key, error) from None
        return Loaded(journal, change_seq)


class Batch:
    """One `Work` as lists. Any number of tapes take its runs from `unclaimed`."""

    def __init__(self, work: pb.Work, served: Served, logs: Logs, store_id: str) -> None:
        self.served, self.logs, self.store_id = served, logs, store_id
        self.work = work
        self.keys = list(work.keys)
        self.change_seqs = list(work.change_seqs)
        self.starts = list(accumulate(work.counts, initial=0))
        self.bodies = list(work.bodies)
        self.fresh = set(work.fresh)
        self.loaded: list[Loaded | None] = list(map(served.cache.pop, self.keys, repeat(None)))
        for run in self.fresh:
            self.loaded[run] = None
        self.unclaimed = deque(range(len(self.keys)))
        # Runs that have not been reported as over.
        self.open = len(self.keys)
