"""A node as this host serves it, and one message of work for it."""

import math
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any, cast

import msgspec

from tasuki.definition import Definition
from tasuki_host import errors, journals, undoing
from tasuki_host.cache import Cache, Loaded, fixed_size
from tasuki_proto.v1 import host_pb2 as pb

# By Cell key, oldest first.
Logs = dict[str, list[journals.Entry]]


class Timer(msgspec.Struct, gc=False):
    """A timer that was sent, or a call that set or cancelled one."""

    name: str
    kind: pb.TimerKind.ValueType
    time_ms: int
    payload: bytes
    cause: int
    traceparent: str = ""


@dataclass(slots=True, eq=False)
class Served:
    # Which of the host's definitions and workers.
    handler: int
    definition: Definition
    name: str
    cache: Cache = field(default_factory=Cache)
    relay: str = ""
    node: str = ""
    is_router: bool = False
    _fixed_size: int | None = None

    def restore(self, key: str, log: list[journals.Entry], change_seq: int) -> Loaded:
        """Raises `TasukiError` if the state cannot be rebuilt."""
        try:
            journal = journals.restore(self.definition, key, log, change_seq)
        except Exception as error:
            raise errors.blocked(self.name, key, error) from None
        if self._fixed_size is None:
            self._fixed_size = fixed_size(journal)
        return Loaded(journal, change_seq, self._fixed_size, math.inf if self._fixed_size else -1)


class Batch:
    """One `Work` as lists. Any number of tapes take its runs from `unclaimed`."""

    def __init__(self, work: pb.Work, served: Served, logs: Logs, store_id: str, shard: int) -> None:
        self.served, self.logs, self.store_id, self.shard = served, logs, store_id, shard
        self.work = work
        # A slice is a list, and takes half the time of `list`.
        self.keys = work.keys[:]
        self.change_seqs = work.change_seqs[:]
        self.starts = [0, *accumulate(work.counts[:])]
        self.bodies = cast(list[Any], work.bodies[:])
        self.decode = served.definition.decode
        if work.hooks:
            self.decode = partial(undoing.decode, served.definition)
            for position, hook in work.hooks.items():
                self.bodies[position] = undoing.HookBody(hook, self.bodies[position])
        self.fresh = set(work.fresh[:])
        # Empty unless the tasklet has timers or event time.
        self.horizons = work.horizons[:]
        self.event_times: list[int] = []
        # By position, for the inputs that are traced.
        self.traceparents: dict[int, str] = {}
        self.is_traced = bool(work.traceparents)
        if self.is_traced:
            by_seq = dict(work.traceparents)
            self.traceparents = {position: by_seq[seq] for position, seq in enumerate(work.seqs) if seq in by_seq}
        if self.horizons:
            self._read_clocks(work)
        self.loaded = served.cache.take(self.keys)
        for run in self.fresh:
            if stale := self.loaded[run]:
                stale.discard()
                self.loaded[run] = None
        # The leases that came in its message, until the first tick.
        self.siblings: list[int] = []
        self.unclaimed = deque(range(len(self.keys)))
        # Runs that have not been reported as over.
        self.open = len(self.keys)

    def _read_clocks(self, work: pb.Work) -> None:
        self.event_times, self.watermarks = work.event_times[:], work.watermarks[:]
        self.seqs, redriven = work.seqs[:], set(work.firing_seqs[:])
        self.redriven_firings = {
            position for position, seq in enumerate(self.seqs if redriven else ()) if seq in redriven
        }
        self.timers: dict[int, list[Timer]] = {}
        for sent in work.timers[:]:
            timer = Timer(sent.name, sent.kind, sent.time_ms, sent.payload, sent.cause, sent.traceparent)
            self.timers.setdefault(sent.at, []).append(timer)
            if timer.traceparent:
                self.is_traced = True
