"""The spans of one reservation of a traced task: one for each phase, with the commit that ends it."""

from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from tasuki import RunningTask
from tasuki_host.spans import CANCELLED, AttemptSpan
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import common_pb2
from tasuki_proto.v1 import task_pb2 as pb
from tasuki_proto.wire import from_wire

# From this step on, each phase begins a trace of its own, so that a task that loops makes no endless one.
STEPS_IN_TRACE = 100


class PhaseSpans:
    def __init__(self, order: pb.Reserve, kind: str) -> None:
        self._order, self._kind = order, kind
        self._span: AttemptSpan | None = None
        self._outcome: TasukiError | None = None

    def begin(self, task: RunningTask, step: int, handler: Callable[[Any], Any], is_async: bool) -> Any:
        """End the last phase's span and start the next. Returns the handler to call."""
        self.end(cancelled=False)
        name = f"abort {self._kind}" if self._order.abort else f"phase {self._kind}/{type(task.checkpoint).__name__}"
        more: dict[str, str | int] = {"tasuki.attempt": task.attempt, "tasuki.idempotency_key": task.idempotency_key}
        self._open(name, step, more)
        if is_async:
            return handler
        context = copy_context()
        return lambda task: context.run(handler, task)

    def _open(self, name: str, step: int, more: dict[str, str | int]) -> AttemptSpan:
        attributes: dict[str, str | int] = {"tasuki.kind": self._kind, "tasuki.id": self._order.id, "tasuki.step": step}
        self._span = AttemptSpan(name, self._order.traceparent, attributes | more, apart=step >= STEPS_IN_TRACE)
        return self._span

    def committing(self, effects: pb.Effects | None, failure: common_pb2.Error | None) -> None:
        """`failure` is what the commit would end the task with."""
        self._outcome = None if failure is None else from_wire(failure)
        if effects and self._span:
            for act in effects.acts:
                act.traceparent = self._span.traceparent

    def fail(self, error: TasukiError, raised: BaseException | None = None) -> None:
        """What fails before the first phase gets a span for the purpose."""
        (self._span or self._open(f"prepare {self._kind}", self._order.step, {})).fail(error, raised)

    def end(self, *, cancelled: bool) -> None:
        span, self._span = self._span, None
        if span:
            if error := CANCELLED if cancelled else self._outcome:
                span.fail(error)
            span.end()
        self._outcome = None
