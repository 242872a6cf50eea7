"""The part of a tape that a handler reaches through its `Ctx`."""

from bisect import bisect_left
from operator import itemgetter
from typing import Any

from tasuki.context import Ctx
from tasuki_host import undoing
from tasuki_host.agenda import FIRING, Agenda
from tasuki_host.batch import Batch, Timer
from tasuki_host.cache import Loaded
from tasuki_proto import limits, timers
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_proto.v1 import task_pb2

# An attempt is weighed each time that it has grown by this, which stops a runaway soon after either limit.
_WEIGH_BYTES = limits.ATTEMPT_ITEMS * limits.ITEM_BYTES


class Recording:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.ctx: Ctx | None = None
        self.cancelled = False
        # The run in progress, with its agenda if the tasklet has timers or event time.
        self.run: int | None = None
        self.agenda: Agenda | None = None
        # The attempt has asked for its Cell to be deleted.
        self.deleting = False
        # Of the attempt, if it is traced.
        self.traceparent = ""

        self.values: list[bytes] = []
        # About the size of all but the changes, that of failed attempts too.
        self.value_bytes = 0
        self.weigh_at = _WEIGH_BYTES
        self.ports: dict[int, str] = {}
        self.event_times: list[int] = []
        self._changes: list[bytes] = []
        # Each with the index of its item.
        self._timer_ops: list[tuple[int, Timer]] = []
        self._acts: list[tuple[int, task_pb2.Act]] = []
        self._skipped: list[int] = []
        # By item, each after a leading zero.
        self._value_ends = [0]
        self._change_ends = [0]
        # By run that is over, after a leading zero: the items done up to its end.
        self._ended_at = [0]

    @property
    def inputs_done(self) -> int:
        return len(self._change_ends) - 1

    def _loaded(self) -> Loaded:
        loaded = None if self.run is None else self.batch.loaded[self.run]
        assert loaded is not None
        return loaded

    def _firing(self) -> tuple[Agenda, Timer]:
        assert self.agenda is not None and self.agenda.firing is not None
        return self.agenda, self.agenda.firing

    def apply(self, change: object) -> Any:
        return self._loaded().journal.apply(change)

    def now(self, position: int) -> int:
        batch = self.batch
        if batch.served.definition.logical_clock:
            return self._loaded().change_seq + self._change_ends[-1] - self._change_ends[self._ended_at[-1]]
        if position == FIRING:
            return self._firing()[1].time_ms
        return batch.event_times[position] if batch.event_times else batch.work.now_ms

    def is_late(self, position: int) -> bool:
        batch = self.batch
        if position == FIRING or not batch.event_times:
            return False
        return batch.event_times[position] < batch.watermarks[position]

    def is_consumed(self, port: str) -> bool:
        return port in self.batch.work.consumed_ports

    def attempt(self, position: int) -> int:
        """Only the first item of a run can have failed before."""
        if self.agenda:
            run, is_first = self.run or 0, self.inputs_done == self._ended_at[-1]
        else:
            run = bisect_left(self.batch.starts, position)
            is_first = self.batch.starts[run] == position
        return 1 + (self.batch.work.failed_attempts.get(run, 0) if is_first else 0)

    def idempotency_key(self, position: int) -> str:
        work = self.batch.work
        if position == FIRING:
            agenda, timer = self._firing()
            if agenda.position is None:
                return f"{self.batch.store_id}-{timers.origin(work.node, timer.cause, timer.name)}"
            position = agenda.position
        seq = work.seqs[position]
        return work.origins.get(seq) or f"{self.batch.store_id}-{work.node}-{seq}"

    def run_id(self, position: int) -> str:
        run_ids = self.batch.work.run_ids
        return run_ids[position] if run_ids and position != FIRING else ""

    def inputs(self, position: int) -> list[Any]:
        return [] if position == FIRING else undoing.inputs(self.batch.served.definition, self.batch.bodies[position])

    def skip(self) -> None:
        if self._skipped[-1:] != [self.inputs_done]:
            self._skipped.append(self.inputs_done)

    def act(self, act: task_pb2.Act) -> None:
        act.traceparent = self.traceparent
        self._acts.append((self.inputs_done, act))
        self._count(act.ByteSize())

    def _count(self, size: int) -> None:
        self.value_bytes += size + limits.ITEM_BYTES
        if self.value_bytes > self.weigh_at:
            self.check_size()

    def check_size(self) -> None:
        item, first = self.inputs_done, self._value_ends[-1]
        sizes = [
            *map(len, self.values[first:] + self._changes[self._change_ends[-1] :]),
            *(len(timer.name.encode()) + len(timer.payload) for at, timer in self._timer_ops if at == item),
            *(act.ByteSize() for at, act in self._acts if at == item),
        ]
        ports = sum(len(port.encode()) for at, port in self.ports.items() if at >= first)
        size = sum(sizes) + limits.ITEM_BYTES * len(sizes) + ports
        limits.check_attempt("all that this attempt emits and records", size, len(sizes))
        self.weigh_at = self.value_bytes + min(_WEIGH_BYTES, limits.ATTEMPT_BYTES - size)

    def new_task_id(self, position: int) -> str:
        """The same for every attempt, so that a handler can give it to an outside service."""
        earlier = len(self._acts) - bisect_left(self._acts, self.inputs_done, key=itemgetter(0))
        return f"{self.idempotency_key(position)}-{earlier}"

    def set_timer(self, position: int, name: str, kind: pb.TimerKind.ValueType, time_ms: int, payload: bytes) -> None:
        definition = self.batch.served.definition
        if definition.decode_payload is None:
            raise TasukiError("handler.invalid", "timers need a method on_timer(self, firing, state, ctx). Add one.")
        if kind == pb.TIMER_KIND_EVENT and not definition.spec.event_time:
            message = "set_event_timer needs a method event_time(self, input). Add one, or use set_timer."
            raise TasukiError("handler.invalid", message)
        cause = self._firing()[0].cause() if position == FIRING else self.batch.seqs[position]
        timer = Timer(name, kind, time_ms, payload, cause, self.traceparent)
        self._timer_ops.append((len(self._change_ends) - 1, timer))
        self._count(len(name) + len(payload))
