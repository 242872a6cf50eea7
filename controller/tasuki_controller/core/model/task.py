"""Tasks, their kinds and conversations, and the hosts' hold on them."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec

from tasuki_controller.core.task_records import ConversationRecord, KindCounters, TaskRecord
from tasuki_proto.v1 import task_pb2 as pb

if TYPE_CHECKING:
    from tasuki_controller.core.model.peers import Host


@dataclass(slots=True, eq=False)
class Line:
    """Tasks that wait for a host, in the order of their keys. All are stored, and the first are listed here too."""

    id: int
    # Those from this key on are not in the heap. Empty if there are none.
    horizon: bytes
    heap: list[tuple[bytes, str]] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Kind:
    id: int
    name: str
    spec: pb.Kind
    counters: KindCounters
    # For tasks that have not started, those that have, and those that are blocked.
    lines: list[Line]
    retention_ms: int = 0
    posts: list[Post] = field(default_factory=list)
    running: int = 0
    # The line that was served last.
    served: int = 0
    # For `max_starts_per_second`: when the next may start, whether any waits for that, and the alarm for it.
    next_start_ms: float = 0
    throttled: bool = False
    alarm_ms: int = 0
    # Taken from the lines, and waiting to run with few others, as several hosts have died under them.
    suspects: deque[tuple[bytes, str]] = field(default_factory=deque)
    # The blocked tasks from the first key, and before the second, are due another try.
    unblocking: tuple[bytes, bytes] | None = None


@dataclass(slots=True, eq=False)
class Post:
    """One host serving one kind."""

    token: int
    host: Host
    # An index in its `Hello.kinds`.
    index: int
    version: int
    phases: dict[str, pb.Phase]
    has_timeouts: bool
    # What is left of its credit.
    slots: int
    bytes: int


class Task(msgspec.Struct, eq=False, gc=False):
    key: bytes
    record: TaskRecord
    kind: Kind
    reservation: Reservation | None = None


class Reservation(msgspec.Struct, eq=False, gc=False):
    """The right of one host to commit for one task."""

    token: int
    post: Post
    task: Task
    # The checkpoint that the handler entered with, and whether the stored one differs from that.
    entered: bytes
    aborting: bool
    bytes: int
    progressed: bool = False
    serial: int = 0
    # The task has been marked, and the host told to stop.
    cancelled: bool = False
    # The ordinals of the task's memos, by name, and their size in all.
    memos: dict[str, int] | None = None
    memo_bytes: int = 0
    # Where it has the turn or waits for it, and how many turns have run out on it.
    contending: Conversation | None = None
    lost_turns: int = 0
    # The serial of the commit that waits. The handler may have given up on earlier ones, which are still queued.
    conflicted: int = 0


@dataclass(slots=True, eq=False)
class Conversation:
    key: bytes
    record: ConversationRecord
    # After a conflict, commit functions take turns. Nobody else may write what the holder has read.
    holder: Reservation | None = None
    held: set[str] = field(default_factory=set)
    turn: int = 0
    # With the serial of the commit that conflicted.
    queue: deque[tuple[Reservation, int]] | None = None
