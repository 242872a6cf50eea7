"""Tasks, their kinds and conversations, and the hosts' hold on them."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec

from tasuki_controller.core.letter_records import Pools, Share
from tasuki_controller.core.task_records import ConversationRecord, KindCounters, TaskRecord
from tasuki_proto.v1 import task_pb2 as pb

if TYPE_CHECKING:
    from tasuki_controller.core.model.peers import Host

# A kind's pools of permits.
RUNNING, STARTING = range(2)


@dataclass(slots=True, eq=False)
class Line:
    """Tasks that wait for a host, in the order of their keys. All are stored, and the first are listed here too."""

    id: int
    # Those from this key on are not in the heap. Empty if there are none.
    horizon: bytes
    heap: list[tuple[bytes, str]] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Permits:
    record: Pools
    changed: bool = False
    # To run: those that no dispatch has been offered yet, and those on their way into the next claim.
    untried: int = 0
    returning: int = 0
    # Of this shard's turn at starting tasks.
    has_started: bool = False
    turn_ends_ms: int = 0
    turn_is_over: bool = False
    alarm_ms: int = 0

    def own(self, pool: int) -> Share:
        return self.record.pools[pool].own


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
    # Where there are several shards, if it has ever had a limit.
    permits: Permits | None = None

    @property
    def most_running(self) -> float:
        most = self.spec.max_running
        return min(most, self.permits.own(RUNNING).held) if most and self.permits else most or math.inf

    @property
    def room(self) -> int:
        """How many more are sure to start at once."""
        if self.spec.max_running or self.spec.max_starts_per_second:
            return 0
        return max(0, sum(post.slots for post in self.posts))

    @property
    def is_at_max_running(self) -> bool:
        """A shard whose tasks wait for their rate limit has not asked for permits to run them."""
        has_asked = not self.permits or self.permits.own(RUNNING).wanted >= min(self.running + 1, self.spec.max_running)
        return self.running >= self.most_running and has_asked

    @property
    def may_start(self) -> bool:
        """Of a kind with a rate limit: whether it is this shard's turn."""
        return not self.permits or (self.permits.own(STARTING).held > 0 and not self.permits.turn_is_over)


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

    def has_credit(self) -> bool:
        return self.slots > 0 and self.bytes > 0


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
