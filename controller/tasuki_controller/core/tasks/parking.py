"""A task that waits: for other tasks, for a signal, or for a time. Whichever comes first wakes it, once."""

from collections.abc import Iterator

from tasuki_controller.core import records, wakeups
from tasuki_controller.core.model import Task, World
from tasuki_controller.core.task_records import WAIT_VALUE, WAITER, Names, Status, Wait, Waiter
from tasuki_controller.core.tasks import ledger, lines
from tasuki_proto.v1 import task_pb2 as pb

ON_TASKS = pb.NEXT_KIND_WAIT_ALL, pb.NEXT_KIND_WAIT_FAIL_FAST, pb.NEXT_KIND_WAIT_ANY


def park(world: World, task: Task, kind: pb.NextKind.ValueType, spec: pb.Park, on: list[str]) -> None:
    until_ms = spec.until_ms if spec.HasField("until_ms") else None
    if spec.HasField("after_ms"):
        # The clock reads whole milliseconds, and a sleep must not be short.
        until_ms = world.now_ms + spec.after_ms + (world.tuning.clock_lag_ms if spec.after_ms > 0 else 0)
    wait = task.record.wait = Wait(kind, None if until_ms is None else max(until_ms, world.now_ms))
    wait.value = ledger.stow(world, task, WAIT_VALUE, b"", records.encode(Names(on)))
    lines.leave(world, task)
    ledger.set_status(world, task, Status.WAITING)
    if wait.until_ms is not None:
        wakeups.add(world, wait.until_ms, task.key)
    if kind in ON_TASKS:
        _watch(world, task, wait, list(filter(None, ledger.find(world, list(dict.fromkeys(on))))))


def _watch(world: World, task: Task, wait: Wait, targets: list[Task]) -> None:
    record, live = task.record, 0
    is_sure = wait.kind != pb.NEXT_KIND_WAIT_ANY and wait.until_ms is None
    for target in targets:
        other, counted = target.record, not ledger.has_ended(target)
        live += counted
        if other.owner_number == record.number:
            other.owner_wait, other.claimed = record.step, other.claimed or is_sure
            world.touched_tasks[target] = None
        else:
            key = ledger.part(target, WAITER, other.waiters)
            ledger.put_part(world, target, key, Waiter(record.id, record.number, record.step, counted))
            other.waiters += 1
        if other.ending and other.ending.status != Status.COMPLETED:
            fail_fast(world, task)
    wait.remaining = int(0 < live == len(targets)) if wait.kind == pb.NEXT_KIND_WAIT_ANY else live
    if not wait.remaining:
        wake(world, task)


def parked_at(task: Task, step: int | None) -> Wait | None:
    """The wait that the task began at this step, if it is still in it."""
    record = task.record
    wait = record.wait
    return wait if wait and record.step == step and not (wait.woken or record.abort) else None


def names(world: World, task: Task) -> list[str]:
    assert task.record.wait is not None
    return records.decode(Names, ledger.fetch(world, task, WAIT_VALUE, task.record.wait.value)).names


def count_off(world: World, task: Task, step: int | None) -> None:
    """One of the tasks that it began to wait on at this step has ended."""
    if wait := parked_at(task, step):
        wait.remaining -= 1
        world.touched_tasks[task] = None
        if not wait.remaining:
            wake(world, task)


def fail_fast(world: World, task: Task) -> None:
    """One of its targets has decided on something other than completing."""
    wait = task.record.wait
    if wait and wait.kind == pb.NEXT_KIND_WAIT_FAIL_FAST and wait.marked is None:
        wait.marked = 0
        world.touched_tasks[task] = world.stirred_tasks[task] = None


def wake(world: World, task: Task) -> None:
    assert task.record.wait is not None
    cancel_wakeup(world, task)
    task.record.wait.woken = world.token()
    lines.enter(world, task, lines.RESUMED)


def cancel_wakeup(world: World, task: Task) -> None:
    record = task.record
    if record.wait and record.wait.until_ms is not None and not record.wait.woken:
        wakeups.cancel(world, record.wait.until_ms, task.key)
    if record.trouble and record.trouble.retry_ms is not None:
        wakeups.cancel(world, record.trouble.retry_ms, task.key)
        record.trouble.retry_ms = None


def ring(world: World, task_keys: list[bytes]) -> None:
    """A sleep is over, a timeout has passed, or a retry is due."""
    for task in filter(None, ledger.find(world, [key[1:].decode() for key in task_keys])):
        trouble = task.record.trouble
        if trouble and trouble.retry_ms is not None:
            trouble.retry_ms = None
            lines.enter(world, task, lines.RESUMED)
        elif wait := parked_at(task, task.record.step):
            world.meters.time("tasks.wakeup.lag", (task.kind.name,), world.now_ms - (wait.until_ms or world.now_ms))
            wait.timed_out = wait.kind != pb.NEXT_KIND_SLEEP
            wake(world, task)


def results(world: World, task: Task) -> Iterator[Task]:
    """The targets that had ended when it woke, so the same ones after a crash."""
    wait = task.record.wait
    if not (wait and wait.woken and wait.kind in ON_TASKS):
        return
    for target in filter(None, ledger.find(world, names(world, task))):
        record = target.record
        if record.ending and 0 < record.ending.token <= wait.woken:
            if not record.claimed and record.owner_number == task.record.number:
                record.claimed = True
                world.touched_tasks[target] = None
            yield target


def clear(world: World, task: Task) -> None:
    """Forget what woke it."""
    if wait := task.record.wait:
        ledger.stow(world, task, WAIT_VALUE, wait.value, b"")
        task.record.wait = None


def waiters(world: World, task: Task, start: int, count: int) -> list[tuple[Waiter, Task | None]]:
    """Those that have waited on it, besides its owner, each with its task if that is still kept."""
    ordinals = range(start, min(start + count, task.record.waiters))
    entries = world.store.need_many(Waiter, [ledger.part(task, WAITER, ordinal) for ordinal in ordinals])
    found = ledger.find(world, [entry.id for entry in entries])
    return [(e, t if t and t.record.number == e.number else None) for e, t in zip(entries, found, strict=True)]
