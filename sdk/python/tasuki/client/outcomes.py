"""How sagas have ended or are doing, as the clients return it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Generic, Literal

import msgspec
from typing_extensions import TypeVar

from tasuki import values
from tasuki_proto.errors import TasukiError

V = TypeVar("V", default=Any)
T = TypeVar("T")

RunStatus = Literal["running", "unwinding", "stuck", "completed", "compensated"]


class Failure(TasukiError):
    """An error that is part of an outcome. It is a value, which may also be raised."""

    def __init__(self, code: str, message: str, node: str | None = None, key: str | None = None) -> None:
        super().__init__(code, message)
        self.node, self.key = node, key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Failure) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.args)


class RunStep(msgspec.Struct, frozen=True):
    """One input that a Cell settled, or one compensation."""

    node: str
    key: str | None
    action: Literal["run", "compensate"]
    outputs: list[Any]
    at_ms: int


class InDoubt(msgspec.Struct, frozen=True):
    """An input that committed nothing, but may have acted outside."""

    node: str
    key: str | None
    input: Any
    idempotency_key: str
    error: Failure
    reconciled: bool
    outputs: list[Any]
    """What `reconcile` emitted."""


class FailedHook(msgspec.Struct, frozen=True):
    node: str
    key: str | None
    action: Literal["compensate", "reconcile"]
    error: Failure


class RunOutcome(msgspec.Struct, Generic[V], frozen=True, kw_only=True):
    id: str
    status: RunStatus
    outputs: list[V] = []
    """The values on "out". Empty unless the run has completed."""
    error: Failure | None = None
    """Why the run is undone."""
    history: list[RunStep] = []
    in_doubt: list[InDoubt] = []
    stuck: FailedHook | None = None
    skipped: list[FailedHook] = []
    started_at_ms: int
    ended_at_ms: int | None = None


class RunState(RunOutcome[V], frozen=True, kw_only=True):
    """A run that may still be going."""

    input: Any
    deadline_at_ms: int | None = None
    waiting_on: list[str] = []
    """The nodes that have an input or a hook of this run."""


class RunSummary(msgspec.Struct, frozen=True):
    id: str
    status: str
    error: Failure | None
    """Why it is stuck, else why it is undone."""
    started_at_ms: int
    ended_at_ms: int | None


def _from_builtin(kind: Any, data: Any) -> object:
    return Failure(**data) if kind is Failure else values.from_builtin(kind, data)


@lru_cache(maxsize=256)
def _decoder(shape: Any, kind: Any) -> Callable[[bytes | str], Any]:
    return msgspec.json.Decoder(shape if kind is Any else shape[kind], strict=False, dec_hook=_from_builtin).decode


def decode(shape: Callable[..., T], answer: bytes | str, kind: Any) -> T:
    """Read the controller's JSON, with the user's values in it as `kind`."""
    try:
        decoded: T = _decoder(shape, kind)(answer)
    except (TypeError, ValueError) as error:
        raise TasukiError("value.invalid", f"a value cannot be read as {kind!r}: {error}") from None
    return decoded
