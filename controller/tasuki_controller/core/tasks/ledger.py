"""Keeps tasks: their records, their parts, and a cache. A changed record is written once, at the turn's end."""

from itertools import islice

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import Task, World
from tasuki_controller.core.task_records import CHILD, Link, Status, TaskRecord, Trouble
from tasuki_proto.errors import TasukiError

_PAGE = 256


def find(world: World, ids: list[str]) -> list[Task | None]:
    cache = world.tasks
    if missing := [id for id in ids if id not in cache]:
        wanted = [keys.TASK + id.encode() for id in missing]
        for key, record in zip(wanted, world.store.get_many(TaskRecord, wanted), strict=True):
            if record and record.id not in cache:
                cache[record.id] = Task(key, record, world.kinds_by_id[record.kind])
    return list(map(cache.get, ids))


def get(world: World, id: str) -> Task | None:
    return world.tasks.get(id) or find(world, [id])[0]


def need(world: World, id: str) -> Task:
    if (task := get(world, id)) is None:
        raise not_found(id)
    return task


def not_found(id: str) -> TasukiError:
    return TasukiError("task.not_found", f"there is no task {id[:200]!r}. It never started, or is past its retention.")


def owner_of(world: World, task: Task) -> Task | None:
    """An owner that has ended may have expired, and its id may be another's by now."""
    owner = get(world, task.record.owner) if task.record.owner else None
    return owner if owner and owner.record.number == task.record.owner_number else None


def children(world: World, task: Task, start: int, count: int = _PAGE) -> list[Task | None]:
    """By ordinal, from `start`. Those that have expired are None."""
    ordinals = range(start, min(start + count, task.record.children))
    links = world.store.get_many(Link, [part(task, CHILD, ordinal) for ordinal in ordinals])
    found = iter(find(world, [link.id for link in links if link]))
    return [next(found) if link else None for link in links]


def has_ended(task: Task) -> bool:
    return task.record.status > Status.COMPLETING


def set_status(world: World, task: Task, status: Status) -> None:
    counts = task.kind.counters.tasks
    counts[task.record.status] -= 1
    counts[status] += 1
    task.record.status = status
    world.touched_tasks[task] = world.stirred_kinds[task.kind] = None


def trouble(world: World, task: Task) -> Trouble:
    """To be added to."""
    task.record.trouble = task.record.trouble or Trouble()
    world.touched_tasks[task] = None
    return task.record.trouble


def part(task: Task, letter: bytes, ordinal: int | None = None, name: str = "") -> bytes:
    return keys.part(keys.TASK_PART, task.record.number, letter, ordinal, name)


def put_part(world: World, task: Task, key: bytes, record: records.Record) -> None:
    world.store.put(key, record)
    task.record.has_parts = True
    world.touched_tasks[task] = None


def stow(world: World, task: Task, letter: bytes, old: bytes | None, value: bytes) -> bytes | None:
    """What to put in the record in place of `old`. A large value is kept apart, so as not to be written again."""
    if len(value) > 2 * world.tuning.tail_bytes:
        put_part(world, task, part(task, letter), records.Blob(value))
        return None
    if old is None:
        world.store.delete(part(task, letter))
    return value


def fetch(world: World, task: Task, letter: bytes, stowed: bytes | None) -> bytes:
    return world.store.need(records.Blob, part(task, letter)).data if stowed is None else stowed


def write(world: World) -> None:
    writes, encode = world.store.batch.writes, records.encode
    for task in world.touched_tasks:
        writes[task.key] = encode(task.record)
    for conversation in world.touched_conversations:
        writes[conversation.key] = encode(conversation.record)
    world.touched_tasks.clear()
    world.touched_conversations.clear()


def flush(world: World) -> None:
    write(world)
    most = world.tuning.cached_tasks
    if len(world.tasks) + len(world.conversations) > max(most, world.evict_at_tasks):
        _evict(world, most // 3)


def _evict(world: World, kept: int) -> None:
    tasks, conversations = world.tasks, world.conversations
    before = len(tasks)
    for id in [id for id, task in islice(tasks.items(), max(0, len(tasks) - kept)) if not task.reservation]:
        del tasks[id]
    for id in [id for id, each in islice(conversations.items(), max(0, len(conversations) - kept)) if not each.holder]:
        del conversations[id]
    world.meters.count("evictions", ("tasks",), before - len(tasks))
    # Running tasks stay, so wait for some growth before looking again.
    world.evict_at_tasks = len(tasks) + len(conversations) + kept
