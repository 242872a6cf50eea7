"""What is stored for tasks, conversations and schedules. The rules in `records` apply.

A value of type `bytes | None` is None when it is large, and is then a part of its own.
"""

from enum import IntEnum

import msgspec

from tasuki_controller.core.records import Record

# The parts of a task.
INPUT = b"i"
CHECKPOINT = b"c"
WAIT_VALUE = b"w"
ENDING_VALUE = b"e"
CHILD = b"k"  # + ordinal
WAITER = b"a"  # + ordinal
MEMO = b"m"  # + ordinal
SIGNAL = b"s"  # + ordinal + name
SIGNAL_ID = b"d"  # + id
# The parts of a conversation.
ENTRY = b"e"  # + offset
STATE = b"s"  # + name
ROOT = b"r"  # + ordinal


class Status(IntEnum):
    # In a line. It is running if it also has a reservation, which is not stored.
    PENDING = 0
    WAITING = 1
    BLOCKED = 2
    COMPLETING = 3
    COMPLETED = 4
    FAILED = 5
    ABORTED = 6
    FAULTED = 7
    ORPHANED = 8


class AbortMark(IntEnum):
    NONE = 0
    PLAIN = 1
    FORCED = 2


class KindRecord(Record):
    id: int
    # A serialized `Kind` message.
    spec: bytes


class KindCounters(Record):
    # By `Status`.
    tasks: list[int] = msgspec.field(default_factory=lambda: [0] * len(Status))
    # By line: the round that it is serving.
    ranks: list[int] = msgspec.field(default_factory=lambda: [0, 0, 0])


class Cause(Record):
    code: str
    message: str


class Ending(Record, omit_defaults=True):
    """A task's outcome. It is terminal once it has a token."""

    status: Status
    # The result, or the error's data.
    value: bytes | None
    token: int = 0
    at_ms: int = 0
    error: Cause | None = None


class Wait(Record, omit_defaults=True):
    """What a task parked for. It stays after the task has woken, until its next `Next`."""

    # A `NextKind`.
    kind: int
    until_ms: int | None
    # The encoded `Names` that it waits on; or once a signal has woken it, that signal's payload.
    value: bytes | None = b""
    # How many more targets must end.
    remaining: int = 0
    # A token from when it woke.
    woken: int = 0
    timed_out: bool = False
    signal: str | None = None
    # Once a target has failed fast: how many of the targets have been marked.
    marked: int | None = None


class Names(Record):
    names: list[str]


class Trouble(Record, omit_defaults=True):
    """What has gone wrong since a task last made progress."""

    attempts: int = 0
    error: Cause | None = None
    retry_ms: int | None = None
    deaths: int = 0
    # Why it is blocked, or was until just now.
    blocked: Cause | None = None
    # The tokens of the posts that could not read it, and the version of the last host that it killed.
    refusals: list[int] = []
    killed_version: int = 0


class TaskRecord(Record, omit_defaults=True):
    id: str
    number: int
    kind: int
    version: int
    started_ms: int
    input: bytes | None = b""
    checkpoint: bytes | None = b""
    status: Status = Status.PENDING
    # Its key in a line.
    line: bytes = b""
    step: int = 0
    ending: Ending | None = None
    # Empty while it has its own, and nothing has used that.
    conversation: str = ""
    # Its place among its owner's children, or its conversation's roots.
    ordinal: int = 0
    owner: str = ""
    owner_number: int = 0
    # The step at which its owner last waited on it, and whether the owner has had its outcome, or is sure to.
    owner_wait: int | None = None
    claimed: bool = False
    wait: Wait | None = None
    has_parts: bool = False
    children: int = 0
    live_children: int = 0
    background: bool = False
    trouble: Trouble | None = None
    abort: AbortMark = AbortMark.NONE
    interrupted_step: int | None = None
    # How many of its children the marks have reached.
    swept: int = 0
    # Tasks other than its owner that have waited on it, and how many have been told of its end.
    waiters: int = 0
    told: int = 0
    memos: int = 0
    # By name: the ordinals of the first signal that it has not taken, and of the next to come.
    signals: dict[str, tuple[int, int]] | None = None
    # Of the input that it was started with, once that has been migrated.
    digest: bytes = b""
    # It stands for a call of this relay.
    relay: str = ""
    traceparent: str = ""


class Link(Record):
    """Names a task: a child, a root, or one in a line."""

    id: str


class Waiter(Record):
    id: str
    number: int
    step: int
    # False if the target had ended already.
    counted: bool


class Memo(Record):
    name: str
    value: bytes


class Signal(Record):
    token: int
    payload: bytes


class ConversationRecord(Record):
    id: str
    number: int
    # Tasks that are kept; roots ever made; and roots that have not ended, without and with `background`.
    tasks: int = 0
    roots: int = 0
    foreground: int = 0
    background: int = 0
    entries: int = 0
    has_state: bool = False
    # By line: the rank of its last task there, and how many it has there.
    queued: dict[int, tuple[int, int]] = {}


class Entry(Record):
    kind: str
    value: bytes
    task_id: str
    at_ms: int


class StateValue(Record):
    value: bytes
    version: int


class ScheduleRecord(Record):
    # A serialized `Schedule` message.
    spec: bytes
    next_ms: int | None
    last_ms: int | None = None
