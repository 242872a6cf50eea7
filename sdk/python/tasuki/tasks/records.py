"""What is read about tasks and conversations, by clients and by other tasks."""

from itertools import count
from typing import Any, Generic, Literal

import msgspec
from typing_extensions import TypeVar

from tasuki import values
from tasuki.failure import Failure
from tasuki_proto.v1 import task_pb2 as pb

R = TypeVar("R", default=Any)

OutcomeStatus = Literal["completed", "failed", "aborted", "faulted", "orphaned"]
TaskStatus = Literal["pending", "running", "waiting", "blocked", "completing", OutcomeStatus]


class Outcome(msgspec.Struct, Generic[R], frozen=True):
    """How a task ended."""

    id: str
    status: OutcomeStatus
    result: R = None  # type: ignore[assignment]
    """None unless it completed."""
    error: Failure | None = None
    """None if it completed."""

    def unwrap(self) -> R:
        """The result, or raise the error."""
        if self.error:
            raise self.error
        return self.result


class Signal(msgspec.Struct, frozen=True):
    name: str
    payload: Any


class Entry(msgspec.Struct, frozen=True):
    """One item in a conversation's list."""

    offset: int
    kind: str
    data: Any
    task_id: str | None
    """The task that appended it; None if a client did."""
    at_ms: int


def entries_in(page: pb.EntryPage) -> list[Entry]:
    data, task_ids = values.decode_all(page.values, Any), [id or None for id in page.task_ids]
    return list(map(Entry, count(page.start), page.kinds, data, task_ids, page.times_ms))


class Waiting(msgspec.Struct, frozen=True):
    """Why a task is not running."""

    on: Literal[
        "host", "slot", "max_running", "max_starts_per_second", "retry", "sleep", "signal", "tasks", "children", "relay"
    ]
    until_ms: int | None = None
    names: list[str] = []
    """Of the signals, the relay, or the first 100 tasks."""
    remaining: int = 0
    """How many more tasks or children must end."""


class TaskState(msgspec.Struct, Generic[R], frozen=True):
    """A task's committed record. Its input and checkpoint are JSON data."""

    id: str
    kind: str
    version: int
    conversation_id: str
    owner: str | None
    background: bool
    input: Any
    checkpoint: Any
    """None until a host has begun it."""
    status: TaskStatus
    abort_requested: bool
    started_at_ms: int
    ended_at_ms: int | None
    failed_attempts: int
    live_children: int
    waiting: Waiting | None
    blocked: Failure | None
    error: Failure | None
    """Of the last attempt, while its phase is being retried."""
    outcome: Outcome[R] | None
    """Set from when it is `completing`."""
