"""What a handler can ask and do besides changing its state."""

from typing import Any, Protocol

import msgspec

from tasuki.values import encode
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError


class Recorder(Protocol):
    """The host's side of a `Ctx`. It holds the effects of attempts until they commit."""

    # The context of the attempt that is running.
    ctx: "Ctx | None"
    cancelled: bool
    deleting: bool
    values: list[bytes]
    value_bytes: int
    # By index in `values`, the ports other than "out".
    ports: dict[int, str]

    def apply(self, change: object) -> Any: ...

    def now(self) -> int: ...

    def attempt(self, position: int) -> int: ...

    def idempotency_key(self, position: int) -> str: ...


class Ctx(msgspec.Struct, eq=False, gc=False):
    """One attempt at one input. Values are captured at the call, and take effect when the attempt commits."""

    key: str
    """The Cell's key; empty when the tasklet is unkeyed."""
    _recorder: Recorder
    _position: int

    def emit(self, value: object, port: str = "out") -> None:
        """Send a value to the nodes and outputs that come after `port`."""
        recorder = self._recorder
        if recorder.ctx is not self:
            raise _expired()
        body = encode(value)
        recorder.value_bytes = size = recorder.value_bytes + len(body)
        if size > limits.ATTEMPT_BYTES:
            raise limits.exceeded("all that this input emits", size, limits.ATTEMPT_BYTES)
        if port != "out":
            if not (isinstance(port, str) and port.isprintable()):
                raise TasukiError("value.invalid", f"the port is {port!r:.100}. Call emit(value, port='name').")
            recorder.ports[len(recorder.values)] = port
        recorder.values.append(body)

    def apply(self, change: object) -> Any:
        """Record a change and return the state after it. This is how the reference form changes its state."""
        if self._recorder.ctx is not self:
            raise _expired()
        return self._recorder.apply(change)

    def delete_cell(self) -> None:
        """Delete the Cell's state when this attempt commits. Its next input starts from the initial state."""
        if self._recorder.ctx is not self:
            raise _expired()
        self._recorder.deleting = True

    def now(self) -> int:
        """Epoch milliseconds at dispatch. It does not move during the attempt."""
        return self._recorder.now()

    @property
    def attempt(self) -> int:
        """1 for the first attempt, and one more for each that has failed."""
        return self._recorder.attempt(self._position)

    @property
    def idempotency_key(self) -> str:
        """Equal for every attempt at this input at this node, also after a redrive, and for nothing else."""
        return self._recorder.idempotency_key(self._position)

    @property
    def cancelled(self) -> bool:
        """True once nothing this attempt does can commit: it timed out, or the host lost its lease."""
        return self._recorder.cancelled

    def __repr__(self) -> str:
        return f"Ctx(key={self.key!r})"


def _expired() -> TasukiError:
    return TasukiError("ctx.expired", "ctx was used after its handler returned. Finish the work before returning.")
