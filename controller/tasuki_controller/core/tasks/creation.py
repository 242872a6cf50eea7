"""Brings tasks into being."""

from tasuki_controller.core import dedupe, keys
from tasuki_controller.core.model import Conversation, Kind, Task, World
from tasuki_controller.core.task_records import CHILD, INPUT, Link, Status, TaskRecord
from tasuki_controller.core.tasks import conversations, ledger, lines
from tasuki_proto import limits, payloads
from tasuki_proto.errors import TasukiError


def check(id: str, body: bytes) -> None:
    if not (id and body):
        raise TasukiError("request.invalid", "a task needs an id and an input.")
    limits.check_key("a task's id", id)
    payloads.check_bounds("a task's input", body)


def start(
    world: World,
    kind: Kind,
    id: str,
    body: bytes,
    version: int = 0,
    conversation: Conversation | None = None,
    *,
    owner: Task | None = None,
    background: bool = False,
) -> Task:
    """There is no task with this id."""
    task = create(world, kind, id, body, version, conversation, owner, background)
    lines.enter(world, task, lines.FRESH)
    return task


def create(
    world: World,
    kind: Kind,
    id: str,
    body: bytes,
    version: int,
    conversation: Conversation | None,
    owner: Task | None,
    background: bool,
) -> Task:
    record = TaskRecord(id, world.token(), kind.id, version or kind.spec.version, world.now_ms)
    task = world.tasks[id] = Task(keys.TASK + id.encode(), record, kind)
    record.input, record.background = ledger.stow(world, task, INPUT, b"", body), background
    kind.counters.tasks[Status.PENDING] += 1
    world.meters.count("tasks.started", (kind.name,))
    if owner:
        parent = owner.record
        record.owner, record.owner_number, record.ordinal = parent.id, parent.number, parent.children
        parent.children += 1
        parent.live_children += 1
        ledger.put_part(world, owner, ledger.part(owner, CHILD, record.ordinal), Link(id))
    if conversation:
        conversations.join(world, conversation, task)
    return task


def is_repeat(world: World, task: Task, kind: Kind, body: bytes) -> bool:
    record = task.record
    if task.kind is not kind:
        return False
    first = ledger.fetch(world, task, INPUT, record.input)
    return (first == body and not record.digest) or (record.digest or dedupe.digest(first)) == dedupe.digest(body)


def conflict(id: str) -> TasukiError:
    return TasukiError("input.id_conflict", f"there is a task {id!r} already, started in another way. Use a new id.")
