"""How sagas have ended or are doing, as the clients return it."""

from typing import Any, Generic, Literal

import msgspec
from typing_extensions import TypeVar

from tasuki.failure import Failure

V = TypeVar("V", default=Any)

RunStatus = Literal["running", "unwinding", "stuck", "completed", "compensated"]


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
