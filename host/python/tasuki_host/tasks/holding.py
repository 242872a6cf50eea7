"""What a phase reaches through its `RunningTask` and `Tx`: commits, memos and reads."""

import inspect
from collections.abc import Awaitable, Coroutine
from functools import partial
from typing import Any

from tasuki import Next, RunningTask, Tx, values
from tasuki.tasks.running import expired
from tasuki_host import errors
from tasuki_host.outgoing import Outgoing
from tasuki_host.tasks.link import Link, Promise, Scheduler, checked
from tasuki_host.tasks.phase_spans import PhaseSpans
from tasuki_host.tasks.served import ServedKind
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import common_pb2
from tasuki_proto.v1 import task_pb2 as pb

_ENDINGS = {pb.NEXT_KIND_FAIL: "failed", pb.NEXT_KIND_ABORTED: "was aborted"}


class Holding(Link):
    def __init__(
        self, order: pb.Reserve, served: ServedKind, store_id: str, outgoing: Outgoing, scheduler: Scheduler
    ) -> None:
        super().__init__(order.lease, outgoing, scheduler)
        self.order, self.served, self.spec, self.store_id = order, served, served.kind.spec, store_id
        self.step, self.marked = order.step, False
        self.checkpoint: Any = None
        self.memos: dict[str, bytes] = {}
        self.running: RunningTask | None = None
        # The controller's word on the last commit: the handler may return, and the next phase run.
        self.progressed = False
        # While a commit is in progress, those that wait for it.
        self._queue: list[Promise] | None = None
        # The coroutine of the commit function that is in progress, and the handler's commits that may not have begun.
        self._function: object = None
        self._unbegun: list[Coroutine[Any, Any, None]] = []
        self._ids = 0
        self.spans = PhaseSpans(order, self.spec.name) if order.traceparent else None

    def check_can_await(self, what: str) -> None:
        if not self.scheduler.is_on_loop():
            advice = "Return the Next or the commit function instead, or make" if what == "commit" else "Make"
            message = f"task.{what} must be awaited, which a `def` phase cannot do. {advice} the phase `async def`."
            raise TasukiError("handler.invalid", message)

    @property
    def is_committing(self) -> bool:
        """Also if the handler has stopped waiting for the reply."""
        return self._queue is not None or bool(self._asked)

    def new_id(self) -> str:
        self._ids += 1
        return f"{self.store_id[:8]}-{self.lease:x}-{self._ids}"

    async def read(self, name: str) -> tuple[bytes, int]:
        reply = checked(await self.ask(pb.TASK_OP_KIND_READ_STATE, name=name))
        return reply.value, reply.version

    async def read_entries(self, start: int) -> pb.EntryPage:
        return checked(await self.ask(pb.TASK_OP_KIND_READ_ENTRIES, start=start)).entries

    async def memo(self, name: str, value: bytes) -> bytes:
        self.check_open()
        if name not in self.memos:
            self.memos[name] = checked(await self.ask(pb.TASK_OP_KIND_MEMO, len(value), name=name, value=value)).value
        return self.memos[name]

    def commit(self, what: object) -> Awaitable[None]:
        committing = self.commit_in_turn(what, self.running, last=False)
        while self._unbegun and not _is_unbegun(self._unbegun[-1]):
            del self._unbegun[-1]
        self._unbegun.append(committing)
        return committing

    def check_all_awaited(self) -> None:
        """The handler has returned. A commit that it never began would be lost without a word."""
        if self._unbegun:
            unbegun, self._unbegun = self._unbegun, []
            if any(map(_is_unbegun, unbegun)):
                raise TasukiError("handler.invalid", "task.commit was not awaited. Write `await task.commit(...)`.")

    async def commit_in_turn(self, what: object, by: RunningTask | None, *, last: bool) -> None:
        """One at a time, as a handler may make several side by side."""
        while self._queue is not None:
            if getattr(self._function, "cr_running", False):
                raise TasukiError("handler.invalid", "task.commit was called inside a commit function. Use its tx.")
            self._queue.append(turn := self.scheduler.promise())
            await turn
        if by is not self.running:
            raise expired()
        self._queue = queue = list[Promise]()
        try:
            checked(await (self.send(what, None, last) if isinstance(what, Next) else self._transact(what, last)))
        finally:
            self._queue = self._function = None
            for turn in queue:
                if not turn.done():
                    turn.set_result(None)

    async def _transact(self, function: object, last: bool) -> pb.TaskReply:
        if not callable(function) or isinstance(function, type):
            raise _not_next("commit takes, and a phase returns, a Next or a function of a Tx", function)
        while True:
            self.check_open()
            tx = Tx(self)
            try:
                if inspect.isawaitable(next := function(tx)):
                    self._function = next
                    next = await next
                if not (next is None or isinstance(next, Next)):
                    raise _not_next("a commit function returns a Next, or None", next)
                replying = self.send(next, tx._close(), last)
            except Exception:
                # Reads that were made at different times may not fit together, and that may be why it raised.
                reads = tx._close(only_reads=True)
                if not reads.reads or self.over or self.cancelled:
                    raise
                if (await self.send(None, reads, False)).verdict != pb.VERDICT_CONFLICT:
                    raise
            else:
                if (reply := await replying).verdict != pb.VERDICT_CONFLICT:
                    return reply

    def send(self, next: Next | None, effects: pb.Effects | None, last: bool) -> Awaitable[pb.TaskReply]:
        kind, size = self.served.kind, effects.ByteSize() if effects else 0
        fields: dict[str, Any] = {"effects": effects} if effects else {}
        checkpoint = None
        if next is not None:
            if next.kind in _ENDINGS:
                body, fields["error"] = _ending(next)
            elif next.kind == pb.NEXT_KIND_COMPLETE:
                body, _ = kind.result.round_trip(next.value)
            else:
                body, checkpoint = kind.checkpoints.round_trip(next.value)
                if next.park is not None:
                    fields["park"], size = next.park, size + next.park.ByteSize()
                    limits.check_attempt("all that this commit holds and waits on", size, len(next.park.on))
            fields["next"], fields["value"], size = next.kind, body, size + len(body)
        if self.spans:
            self.spans.committing(effects, fields["error"] if next and next.kind == pb.NEXT_KIND_FAIL else None)
        return self.ask(pb.TASK_OP_KIND_COMMIT, size, partial(self._committed, next, checkpoint), last=last, **fields)

    def _committed(self, next: Next | None, checkpoint: Any, reply: pb.TaskReply) -> None:
        if (verdict := reply.verdict) <= pb.VERDICT_OVER and not reply.HasField("error"):
            self.progressed = verdict == pb.VERDICT_PROGRESSED
            self.step += next is not None
            if checkpoint is not None:
                self.checkpoint = checkpoint


def _is_unbegun(coroutine: Coroutine[Any, Any, None]) -> bool:
    return inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED


def _not_next(rule: str, value: object) -> TasukiError:
    return TasukiError(
        "handler.invalid", f"{rule}, not {value!r:.100}. Use Next.goto(checkpoint) or Next.complete(result)."
    )


def _ending(next: Next) -> tuple[bytes, common_pb2.Error]:
    """The error's data, and its code and message."""
    reason, code = next.value, "task.failed" if next.kind == pb.NEXT_KIND_FAIL else "task.aborted"
    if isinstance(reason, TasukiError):
        data, code, message = getattr(reason, "data", None), reason.code, reason.message
    elif isinstance(reason, BaseException):
        data, message = None, errors.summary(reason)
    elif reason is None or isinstance(reason, str):
        data, message = reason and errors.clip(reason), reason or f"the task {_ENDINGS[next.kind]}."
    else:
        data, message = reason, values.encode(reason).decode()
    return values.encode(data), common_pb2.Error(code=code, message=errors.clip(message))
