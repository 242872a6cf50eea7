"""The controller's span for each traced operation, from its arrival until it is on disk.

Import this only when tracing is on.
"""

from collections import deque
from collections.abc import Iterable

from google.protobuf.message import Message
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer

from tasuki_controller.core.machine import Effect, Event
from tasuki_controller.core.model import Peer
from tasuki_controller.sampling import RatioIds
from tasuki_proto import traceparents, tracing
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb

# Waiting for an outcome starts nothing, and has no span.
_OPERATIONS = {
    pb.VERB_SEND: "send",
    pb.VERB_SEND_MANY: "send_many",
    pb.VERB_CALL: "call",
    pb.VERB_START_RUN: "start_run",
    pb.VERB_RUN: "start_run",
    pb.VERB_START_TASK: "start_task",
    pb.VERB_EXECUTE: "start_task",
    pb.VERB_SIGNAL: "signal",
    pb.VERB_APPEND: "append",
}
# Names and ids have not been checked yet.
_CHARACTERS = 200


class Spans:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        ids = getattr(tracing.provider(), "id_generator", None)
        self._ids = ids if isinstance(ids, RatioIds) else None
        # Those of the turn in progress, by ticket; and those of each turn that waits for a sync.
        self._started: dict[Peer, dict[int, Span]] = {}
        self._unsynced: deque[list[Span]] = deque()

    def before_turn(self, events: Iterable[Event]) -> None:
        """Start the spans, and put them in the place of the callers'."""
        for peer, message in events:
            if isinstance(message, pb.SessionRequest):
                for submit in message.submits:
                    if submit.verb == pb.VERB_SEND_MANY:
                        self._trace_many(peer, submit)
                    elif submit.verb in _OPERATIONS:
                        self._trace_each(peer, submit)

    def after_turn(self, effects: Iterable[Effect]) -> bool:
        """Note what was refused. Returns whether `durable` is to be called for this turn."""
        if not self._started:
            return False
        started, self._started = self._started, {}
        for peer, message in effects:
            if peer in started and isinstance(message, pb.SessionResponse):
                for refusal in message.refusals:
                    if span := started[peer].get(refusal.ticket):
                        span.set_attribute("error.type", refusal.error.code)
                        span.set_status(StatusCode.ERROR, refusal.error.message)
        self._unsynced.append([span for spans in started.values() for span in spans.values()])
        return True

    def durable(self, _: Message | TasukiError) -> None:
        for span in self._unsynced.popleft():
            span.end()

    def _trace_each(self, peer: Peer, submit: pb.Submit) -> None:
        count, given = len(submit.bodies), _take_parents(submit)
        for index, parent in given.items():
            if parent and (traceparent := self._start(peer, submit, index, parent)):
                submit.traceparents[index] = traceparent
        if len(given) < count:
            for index in self._roots([index for index in range(count) if index not in given]):
                if traceparent := self._start(peer, submit, index, ""):
                    submit.traceparents[index] = traceparent

    def _trace_many(self, peer: Peer, submit: pb.Submit) -> None:
        traceparent, given = "", _take_parents(submit)
        if traced := sorted(index for index, parent in given.items() if parent):
            traceparent = self._start(peer, submit, 0, given[traced[0]])
        elif not given:
            traced = list(range(min(len(submit.bodies), traceparents.MANY_INPUTS)))
            for index in self._roots(traced[:1]):
                traceparent = self._start(peer, submit, index, "")
        if traceparent:
            submit.traceparents.update(dict.fromkeys(traced, traceparent))

    def _roots(self, indexes: list[int]) -> Iterable[int]:
        """Those that the sampler must be asked about."""
        return self._ids.choose(indexes) if self._ids else indexes

    def _start(self, peer: Peer, submit: pb.Submit, index: int, parent: str) -> str:
        """Returns the span's traceparent if it is sampled."""
        name = f"{_OPERATIONS[submit.verb]} {(submit.relay or submit.kind)[:_CHARACTERS]}".rstrip()
        span = self._tracer.start_span(name, tracing.under(parent), SpanKind.SERVER)
        if span.is_recording():
            span.set_attributes(_attributes(submit, index))
            self._started.setdefault(peer, {})[submit.first_ticket + index] = span
        return tracing.traceparent_of(span) if span.get_span_context().trace_flags.sampled else ""


def _take_parents(submit: pb.Submit) -> dict[int, str]:
    """By body, those that are well formed. One that is not sampled is empty."""
    if not submit.traceparents:
        return {}
    count, given = len(submit.bodies), submit.traceparents.items()
    parents = {i: traceparents.sampled(text) for i, text in given if i < count and traceparents.is_valid(text)}
    submit.ClearField("traceparents")
    return parents


def _attributes(submit: pb.Submit, index: int) -> dict[str, str | int]:
    texts = {"tasuki.relay": submit.relay, "tasuki.kind": submit.kind, "tasuki.conversation": submit.conversation}
    found: dict[str, str | int] = {name: text[:_CHARACTERS] for name, text in texts.items() if text}
    if submit.verb == pb.VERB_SEND_MANY:
        found["tasuki.inputs"] = len(submit.bodies)
    elif index < len(submit.ids) and submit.ids[index]:
        found["tasuki.id"] = submit.ids[index][:_CHARACTERS]
    return found
