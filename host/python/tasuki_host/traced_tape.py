"""The tape for a batch in which something is traced. Other batches pay nothing for tracing."""

from collections.abc import Iterator
from typing import Any

from tasuki.context import Ctx
from tasuki_host import errors, undoing
from tasuki_host.agenda import FIRING
from tasuki_host.batch import Batch
from tasuki_host.cache import Loaded
from tasuki_host.spans import CANCELLED, AttemptSpan
from tasuki_host.tape import Tape
from tasuki_proto import timers
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb


class TracedTape(Tape):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        # By item: what its values carry.
        self._carried: dict[int, str] = {}

    def attempts(self) -> Iterator[tuple[Any, Any, Ctx]]:
        """A generator shares its caller's context, so the span that is current at a `yield` is the handler's."""
        traced, carried = self.batch.traceparents, self._carried
        for arguments in super().attempts():
            position = arguments[2]._position
            span = self._open(position) if position in traced or position == FIRING else None
            if span is None:
                yield arguments
                continue
            item = self.inputs_done
            self.traceparent = span.traceparent
            yield arguments
            self.traceparent = ""
            if self.cancelled:
                span.fail(CANCELLED)
            elif self.error is not None:
                span.fail(errors.from_handler(self.error)[0], self.error)
            elif span.traceparent and len(self.values) > self._value_ends[-1]:
                carried[item] = span.traceparent
            span.end()

    def _roll_back(self, run: int, loaded: Loaded) -> bool:
        self._carried.pop(self.inputs_done, None)
        return super()._roll_back(run, loaded)

    def _undecodable(self, run: int, position: int, error: TasukiError) -> bool:
        if span := self._open(position):
            span.fail(error)
            span.end()
        return super()._undecodable(run, position, error)

    def _open(self, position: int) -> AttemptSpan | None:
        batch, served = self.batch, self.batch.served
        attributes: dict[str, str | int] = {}
        if position == FIRING:
            agenda, timer = self._firing()
            cause = timer.traceparent if agenda.position is None else batch.traceparents.get(agenda.position)
            # A timer that sets itself again and again would make a trace with no end.
            handler, apart = "on_timer", timers.is_from_firing(timer.cause)
            attributes["tasuki.timer"] = timer.name
        else:
            cause, apart = batch.traceparents.get(position), False
            handler = "route" if served.is_router else undoing.handler_name(batch.bodies[position])
        if not cause:
            return None
        attributes |= {
            "tasuki.relay": served.relay,
            "tasuki.node": served.node,
            "tasuki.attempt": self.attempt(position),
            "tasuki.idempotency_key": self.idempotency_key(position),
        }
        if served.definition.keyed and self.run is not None:
            attributes["tasuki.key"] = batch.keys[self.run]
        if run_id := self.run_id(position):
            attributes["tasuki.run_id"] = run_id
        return AttemptSpan(f"{handler} {served.relay}/{served.node}", cause, attributes, apart=apart)

    def _add_inputs(self, result: pb.Result, start: int, end: int, changes: list[bytes]) -> int:
        shift = super()._add_inputs(result, start, end, changes)
        for item, traceparent in self._carried.copy().items():
            if start <= item < end:
                result.traceparents[item + shift] = traceparent
        return shift
