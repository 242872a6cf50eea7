"""What a handler can ask and do besides changing its state."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from tasuki import texts
from tasuki.tasks import acts
from tasuki.times import Moment, duration_ms, epoch_ms
from tasuki.values import encode
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_proto.v1 import task_pb2

if TYPE_CHECKING:
    from tasuki.tasks.task import Task

_ITEM_BYTES, _SHORT_NAME = limits.ITEM_BYTES, limits.KEY_BYTES // 4


class Recorder(Protocol):
    """The host's side of a `Ctx`. It holds the effects of attempts until they commit."""

    # The context of the attempt that is running.
    ctx: "Ctx | None"
    cancelled: bool
    deleting: bool
    values: list[bytes]
    value_bytes: int
    # Call `check_size` when `value_bytes` has passed this.
    weigh_at: int
    # By index in `values`, the ports other than "out".
    ports: dict[int, str]
    # Of a router.
    event_times: list[int]

    def check_size(self) -> None:
        """Raises if the attempt has passed its limit."""

    def apply(self, change: object) -> Any: ...

    def now(self, position: int) -> int: ...

    def is_late(self, position: int) -> bool: ...

    def is_consumed(self, port: str) -> bool: ...

    def set_timer(
        self, position: int, name: str, kind: pb.TimerKind.ValueType, time_ms: int, payload: bytes
    ) -> None: ...

    def attempt(self, position: int) -> int: ...

    def idempotency_key(self, position: int) -> str: ...

    def run_id(self, position: int) -> str: ...

    def inputs(self, position: int) -> list[Any]: ...

    def skip(self) -> None: ...

    def act(self, act: task_pb2.Act) -> None: ...

    def new_task_id(self, position: int) -> str: ...


class Ctx(msgspec.Struct, eq=False, gc=False):
    """One attempt at one input. Values are captured at the call, and take effect when the attempt commits."""

    key: str
    """The Cell's key; empty when the tasklet is unkeyed."""
    _recorder: Recorder
    # The input's place in its batch, or -1 for a firing.
    _position: int

    def emit(self, value: object, port: str = "out") -> None:
        """Send a value to the nodes and outputs that come after `port`."""
        recorder = self._recorder
        if recorder.ctx is not self:
            raise _expired()
        body = encode(value)
        if port != "out":
            if not (isinstance(port, str) and port.isprintable()):
                raise TasukiError("value.invalid", f"the port is {port!r:.100}. Call emit(value, port='name').")
            if len(port) > _SHORT_NAME:
                limits.check_key("the port's name", port)
            recorder.ports[len(recorder.values)] = port
            recorder.value_bytes += len(port)
        recorder.values.append(body)
        recorder.value_bytes = size = recorder.value_bytes + len(body) + _ITEM_BYTES
        if size > recorder.weigh_at:
            recorder.check_size()

    def apply(self, change: object) -> Any:
        """Record a change and return the state after it. This is how the reference form changes its state."""
        return self._live().apply(change)

    def delete_cell(self) -> None:
        """Delete the Cell's state and timers when this attempt commits. Its next input starts afresh."""
        self._live().deleting = True

    def set_timer(
        self, name: str, *, after: timedelta | None = None, at: Moment | None = None, payload: object = None
    ) -> None:
        """Have `on_timer` called by the wall clock; `after` counts from the commit. A name replaces its timer."""
        if (after is None) == (at is None):
            raise TasukiError("handler.invalid", "set_timer takes either after= or at=.")
        if after is None:
            self._set_timer(name, pb.TIMER_KIND_WALL, epoch_ms(at, "at", round_up=True), payload)
        else:
            self._set_timer(name, pb.TIMER_KIND_AFTER, duration_ms(after, "after"), payload)

    def set_event_timer(self, name: str, at: Moment, payload: object = None) -> None:
        """Have `on_timer` called when the watermark reaches `at`. The same name replaces a timer."""
        self._set_timer(name, pb.TIMER_KIND_EVENT, epoch_ms(at, "at", round_up=True), payload)

    def cancel_timer(self, name: str) -> None:
        """Does nothing if there is no such timer."""
        self._set_timer(name, pb.TIMER_KIND_CANCEL, 0, None)

    def _set_timer(self, name: str, kind: pb.TimerKind.ValueType, time_ms: int, payload: object) -> None:
        if self._recorder.ctx is not self:
            raise _expired()
        if not (isinstance(name, str) and name.isprintable()):
            raise TasukiError("value.invalid", f"the timer's name is {name!r:.100}. Give a printable string.")
        if len(name) > _SHORT_NAME:
            limits.check_key("the timer's name", name)
        body = b"null" if payload is None else encode(payload, what="the timer's payload")
        self._recorder.set_timer(self._position, name, kind, time_ms, body)

    def start_task(
        self,
        kind: "type[Task] | str",
        input: object = None,
        id: str | None = None,
        conversation: str | None = None,
        background: bool = False,
    ) -> str:
        """Start a task when this attempt commits, unless one of this kind has the id. Returns the id."""
        recorder = self._live()
        act, _ = acts.start(
            task_pb2.ACT_KIND_START, kind, input, recorder.new_task_id(self._position) if id is None else id, background
        )
        act.conversation = "" if conversation is None else texts.conversation(conversation)
        recorder.act(act)
        return act.id

    def signal(self, id: str, name: str, payload: object = None, dedupe_id: str | None = None) -> None:
        """Signal a task when this attempt commits. If there is no such task, the input fails."""
        self._live().act(acts.signal(id, name, payload, dedupe_id))

    def abort_task(self, id: str) -> None:
        """Abort a task when this attempt commits. If there is no such task, the input fails."""
        self._live().act(acts.abort(id))

    def _live(self) -> Recorder:
        if self._recorder.ctx is not self:
            raise _expired()
        return self._recorder

    def now(self) -> int:
        """The tasklet's clock, fixed for the attempt.

        That is the input's event time if it has `event_time`, the Cell's count of changes with `logical_clock`, and
        otherwise epoch milliseconds at dispatch. In `on_timer`, the first and last are the scheduled time.
        """
        if self._recorder.ctx is not self:
            raise _expired()
        return self._recorder.now(self._position)

    @property
    def is_late(self) -> bool:
        """Whether the input's event time is behind the watermark."""
        return self._recorder.is_late(self._position)

    def is_consumed(self, port: str) -> bool:
        """Whether any node or output comes after this port."""
        return self._recorder.is_consumed(port)

    @property
    def attempt(self) -> int:
        """1 for the first attempt, and one more for each that has failed."""
        return self._recorder.attempt(self._position)

    @property
    def idempotency_key(self) -> str:
        """Equal for every attempt at this input at this node, also after a redrive, and for nothing else."""
        if self._position < 0 and self._recorder.ctx is not self:
            raise _expired()
        return self._recorder.idempotency_key(self._position)

    @property
    def run_id(self) -> str:
        """The id of the saga run that this is part of. Empty in a flow, and in `on_timer`."""
        return self._recorder.run_id(self._position)

    @property
    def inputs(self) -> list[Any]:
        """In `compensate`, the inputs that this Cell settled in the run. Elsewhere, the one input, if there is one."""
        return self._recorder.inputs(self._position)

    def skip(self) -> None:
        """In a steps relay: emitting nothing is no mistake. The run goes on without the stages that need a value."""
        self._live().skip()

    @property
    def cancelled(self) -> bool:
        """True once nothing this attempt does can commit: it timed out, or the host lost its lease."""
        return self._recorder.cancelled

    def __repr__(self) -> str:
        return f"Ctx(key={self.key!r})"


def _expired() -> TasukiError:
    return TasukiError("ctx.expired", "ctx was used after its handler returned. Finish the work before returning.")
