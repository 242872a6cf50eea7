"""One reservation's ops and their replies."""

from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, Protocol

from tasuki_host.outgoing import Outgoing
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb
from tasuki_proto.wire import from_wire, to_wire


class Promise(Protocol):
    def done(self) -> bool: ...

    def set_result(self, result: Any, /) -> None: ...

    def __await__(self) -> Generator[Any, None, Any]: ...


class Scheduler(Protocol):
    """What runs coroutines and threads."""

    def spawn(self, work: Coroutine[Any, Any, None], then: Callable[[], None]) -> Callable[[], object]:
        """Returns what cancels it. `then` is called however it ends."""

    def promise(self) -> Promise: ...

    def in_thread(self, handler: Callable[[Any], Any], task: Any) -> Awaitable[tuple[Any, BaseException | None]]:
        """What the handler returned or raised. It is not called if the task is cancelled first."""

    def is_on_loop(self) -> bool: ...

    def flush(self) -> None:
        """There is something to send."""


class Link:
    def __init__(self, lease: int, outgoing: Outgoing, scheduler: Scheduler) -> None:
        self.lease, self._outgoing, self.scheduler = lease, outgoing, scheduler
        self._serial = 0
        # With what to do on the reply, even if the handler has given up waiting for it.
        self._asked: dict[int, tuple[Promise, Callable[[pb.TaskReply], None] | None]] = {}
        # What `initial` or `migrate` gave, until an op has carried it.
        self.adopted: dict[str, bytes] | None = None
        # The controller has ended the reservation, or the handler must stop.
        self.over = self.cancelled = False
        # It ended with a commit that was refused, so the controller knows why.
        self.was_refused = False

    @property
    def has_spoken(self) -> bool:
        return self._serial > 0

    def tell(self, kind: pb.TaskOpKind.ValueType, size: int = 0, **fields: Any) -> None:
        if adopted := self.adopted:
            self.adopted = None
            fields |= adopted
            size += sum(map(len, adopted.values()))
        self._serial += 1
        self._outgoing.message(size + 32).task_ops.add(lease=self.lease, serial=self._serial, kind=kind, **fields)
        self.scheduler.flush()

    def ask(
        self,
        kind: pb.TaskOpKind.ValueType,
        size: int = 0,
        then: Callable[[pb.TaskReply], None] | None = None,
        **fields: Any,
    ) -> Awaitable[pb.TaskReply]:
        self.check_open()
        self.tell(kind, size, **fields)
        promise = self.scheduler.promise()
        self._asked[self._serial] = promise, then
        return promise

    def check_open(self) -> None:
        if self.over or self.cancelled:
            raise self._closed()

    def _closed(self) -> TasukiError:
        if self.cancelled:
            return TasukiError("task.aborted", "the handler has been cancelled, and can commit nothing more. Return.")
        return TasukiError("task.closed", "the handler has committed a wait or an outcome, and can do no more. Return.")

    def answer(self, reply: pb.TaskReply) -> None:
        if (asked := self._asked.pop(reply.serial, None)) is None:
            return
        promise, then = asked
        if then:
            then(reply)
        if not promise.done():
            promise.set_result(reply)
        if reply.verdict == pb.VERDICT_OVER:
            self.over, self.was_refused = True, reply.HasField("error")
            self.refuse_all()

    def refuse_all(self) -> None:
        """No more replies will count. Code that the handler has left running must not wait for ever."""
        while self._asked:
            _, (promise, _) = self._asked.popitem()
            if not promise.done():
                promise.set_result(pb.TaskReply(verdict=pb.VERDICT_REFUSED, error=to_wire(self._closed())))


def checked(reply: pb.TaskReply) -> pb.TaskReply:
    if reply.HasField("error"):
        raise from_wire(reply.error)
    return reply
