"""What the clients return."""

from typing import Any

import msgspec


class Record(msgspec.Struct, frozen=True):
    """One value in an output."""

    offset: int
    key: str | None
    """The key of the Cell that emitted it; None if that is unkeyed."""
    value: Any


class CellState(msgspec.Struct, frozen=True):
    """A Cell's committed state, as JSON data."""

    key: str | None
    state: Any


class DeadLetter(msgspec.Struct, frozen=True):
    """An input that failed for good."""

    id: int
    node: str
    key: str | None
    input: Any
    code: str
    error: str
    """The message, with the traceback if a handler raised."""
    attempts: int
    failed_at_ms: int
