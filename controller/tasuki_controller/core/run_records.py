"""What is stored for saga runs. The rules in `records` apply."""

from enum import IntEnum

from tasuki_controller.core.records import Record


class RunStatus(IntEnum):
    RUNNING = 0
    UNWINDING = 1
    STUCK = 2
    COMPLETED = 3
    COMPENSATED = 4


class StepKind(IntEnum):
    # Its one value is the run's input.
    STARTED = 0
    RAN = 1
    # An input failed for good, and may have acted outside.
    DOUBTED = 2
    COMPENSATED = 3
    RECONCILED = 4
    # An operator gave up on a hook.
    SKIPPED = 5


class Failure(Record):
    code: str
    message: str
    node: str | None = None
    key: str | None = None
    # The `Hook` that failed.
    hook: int = 0


class Step(Record, omit_defaults=True):
    """One thing that has happened in a run."""

    kind: StepKind
    at_ms: int
    values: list[bytes] = []
    node: str = ""
    key: str | None = None
    # Which of the stage's inputs. Those are not stored again, as they follow from the steps before.
    item: int = 0
    # One per value, or none when every port is "out".
    ports: list[str] = []
    # Its Cell has a pin, which keeps it from being idle.
    pinned: bool = False
    # The idempotency key of an input that is in doubt.
    origin: str = ""
    failure: Failure | None = None


class Stage(Record):
    # Inputs that have not settled. They were given consecutive seqs, in the inbox with this id.
    open: int
    first_seq: int = 0
    inbox: int = 0
    # It has emitted a value that something consumes, or has a reason not to.
    passed: bool = False


class RunRecord(Record):
    """A run's steps are those in its `parts`, and then `tail`."""

    id: str
    number: int
    # An index in the relay's graphs.
    graph: int
    started_ms: int
    deadline_ms: int | None
    tail: list[Step]
    # Those that have started.
    stages: dict[str, Stage]
    status: RunStatus = RunStatus.RUNNING
    parts: int = 0
    tail_bytes: int = 0
    bytes: int = 0
    ended_ms: int | None = None
    failure: Failure | None = None
    # How far the unwind has got through its plan, whether the next hook is in a mailbox, and why it is stuck.
    undone: int = 0
    hooked: bool = False
    stuck: Failure | None = None
    # Of the last request to resume it, in hex.
    nonce: str = ""
    # The task with the same id waits for the values on this output.
    answers: str | None = None
    traceparent: str = ""
    # Where that task is, if not on this shard.
    caller_shard: int | None = None


class RunPart(Record):
    steps: list[Step]
