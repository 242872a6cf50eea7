"""Runs one task's phases, one after another, for as long as the controller lets it."""

import logging
from collections.abc import Callable
from typing import Any

from tasuki import Next, RunningTask
from tasuki_host import errors
from tasuki_host.tasks.holding import Holding
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb
from tasuki_proto.wire import from_wire, to_wire

log = logging.getLogger("tasuki.host")


class Reservation(Holding):
    # Cancels the coroutine. A thread cannot be stopped, so one that is running is waited for instead.
    interrupt: Callable[[], object]
    in_thread = False
    draining = False

    async def live(self, outcomes: list[bytes]) -> None:
        try:
            if (body := await self._prepare()) is not None:
                await self._run_phases(body, outcomes)
        except GeneratorExit:
            raise
        except BaseException as error:
            if not self.cancelled:
                self._raised(error)
        finally:
            self.running = None
            if self.spans:
                self.spans.end(cancelled=self.cancelled)

    async def _prepare(self) -> bytes | None:
        """Returns the input, unless the task cannot run here."""
        order, served = self.order, self.served
        body, stored, is_old = order.input, order.checkpoint, order.version < served.version
        try:
            if is_old:
                body, stored = served.migrate(order)
            if stored or is_old:
                self._read(body, stored)
        except TasukiError as error:
            self._finish(pb.TASK_OP_KIND_UNFIT, error=to_wire(error))
            return None
        if not stored:
            try:
                input = served.kind.input.decode(body)
            except Exception as error:
                self._finish(pb.TASK_OP_KIND_RAISED, error=to_wire(errors.from_decoder(error, "task")), final=True)
                return None
            stored, self.checkpoint = served.kind.checkpoints.round_trip(served.task.initial(input))
        if is_old:
            self.adopted = {"adopted_checkpoint": stored, "adopted_input": body}
        elif not order.checkpoint:
            self.adopted = {"adopted_checkpoint": stored}
        if is_old or (self.adopted and type(self.checkpoint).__name__ in served.timeouts):
            await self.ask(pb.TASK_OP_KIND_ADOPT)
        return body

    def _read(self, body: bytes, stored: bytes) -> None:
        kind = self.served.kind
        try:
            kind.input.decode(body)
            self.checkpoint = kind.checkpoints.decode(stored) if stored else None
        except Exception as error:
            advice = "Restore its classes, or raise its version and have migrate return what fits."
            message = f"the task does not fit version {kind.spec.version}: {errors.summary(error)}. {advice}"
            raise TasukiError("state.unreadable", message) from None

    async def _run_phases(self, body: bytes, outcomes: list[bytes] | None) -> None:
        served, is_abort = self.served, self.order.abort
        while not (self.cancelled or self.over or self.draining):
            handler, is_async = served.abort if is_abort else served.phases[type(self.checkpoint)]
            # Each phase reads the input afresh, so that what one does to it is no more lasting than after a crash.
            task = self.running = RunningTask(self, served.kind.input.decode(body), outcomes)
            self.progressed, outcomes = False, None
            if self.spans:
                handler = self.spans.begin(task, self.step, handler, is_async)
            returned = await (handler(task) if is_async else self._on_a_thread(handler, task))
            if self.over or self.cancelled:
                if returned is not None and self.over:
                    log.warning("task %r returned %r after it had parked or ended, which stands", task.id, returned)
                return
            self.check_all_awaited()
            if returned is not None:
                await self.commit_in_turn(returned, task, last=True)
            elif self.progressed and not (is_abort or self.draining or self.is_committing):
                self.tell(pb.TASK_OP_KIND_ENTER)
            else:
                await self.commit_in_turn(_nothing, task, last=True)

    async def _on_a_thread(self, handler: Callable[[Any], Any], task: RunningTask) -> Any:
        self.in_thread = True
        returned, error = await self.scheduler.in_thread(handler, task)
        self.in_thread = False
        if error:
            raise _Raised(error)
        return returned

    def _raised(self, error: BaseException) -> None:
        error = error.args[0] if isinstance(error, _Raised) else error
        reported, retryable = errors.from_handler(error)
        if self.spans:
            self.spans.fail(reported, error)
        if not self.over:
            self._finish(pb.TASK_OP_KIND_RAISED, error=to_wire(reported), final=not retryable)
        elif not self.was_refused:
            log.warning(
                "task %r raised after it had parked or ended, which stands:\n%s", self.order.id, reported.message
            )

    def _finish(self, kind: pb.TaskOpKind.ValueType, **fields: Any) -> None:
        if self.spans and "error" in fields:
            self.spans.fail(from_wire(fields["error"]))
        self.tell(kind, **fields)
        self.over = True

    def cancel(self) -> None:
        if not (self.cancelled or self.over):
            self.cancelled = True
            if not self.in_thread:
                self.interrupt()
            self.refuse_all()

    def close(self) -> None:
        """Its coroutine has ended, perhaps without having begun."""
        if not self.over:
            self._finish(pb.TASK_OP_KIND_COMMIT, last=True)
        self.refuse_all()


class _Raised(Exception):
    """Carries what a `def` phase raised, which may be something that a coroutine cannot raise."""


def _nothing(tx: object) -> Next | None:
    return None
