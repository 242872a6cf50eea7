"""How tasks end: outcomes, abort marks going down, and ends going up."""

from tasuki_controller.core import expiry, keys, outbox, waits, wakeups
from tasuki_controller.core.letter_records import CallAbandoned
from tasuki_controller.core.model import Task, World
from tasuki_controller.core.run_records import Failure
from tasuki_controller.core.runs import ledger as run_ledger
from tasuki_controller.core.runs import notes as run_notes
from tasuki_controller.core.task_records import ENDING_VALUE, MEMO, AbortMark, Cause, Ending, Link, Status
from tasuki_controller.core.tasks import conversations, deadlines, ledger, lines, messages, parking
from tasuki_controller.core.tasks.views import STATUS_NAMES
from tasuki_proto import limits


def decide(world: World, task: Task, status: Status, value: bytes = b"", error: Cause | None = None) -> None:
    """Fix the outcome of a task that has no reservation. It is terminal once all that it owns is."""
    record = task.record
    if error:
        error.message = error.message[: limits.ERROR_CHARACTERS]
    record.ending = Ending(status, ledger.stow(world, task, ENDING_VALUE, b"", value), error=error)
    lines.leave(world, task)
    if record.wait or record.memos or record.trouble:
        parking.cancel_wakeup(world, task)
        parking.clear(world, task)
        for ordinal in range(record.memos):
            world.store.delete(ledger.part(task, MEMO, ordinal))
        record.memos, record.trouble = 0, None
    owner = ledger.owner_of(world, task)
    if owner and status != Status.COMPLETED and parking.parked_at(owner, record.owner_wait):
        parking.fail_fast(world, owner)
    if record.live_children:
        ledger.set_status(world, task, Status.COMPLETING)
        world.stirred_tasks[task] = None
    else:
        _end(world, task, record.ending, owner)


def _end(world: World, task: Task, ending: Ending, owner: Task | None) -> None:
    record = task.record
    ending.token, ending.at_ms = world.token(), world.now_ms
    ledger.set_status(world, task, ending.status)
    world.meters.time("tasks.duration", (task.kind.name, STATUS_NAMES[ending.status]), world.now_ms - record.started_ms)
    if ending.status != Status.COMPLETED:
        world.store.put(keys.task_index(ending.status, record.id), Link(record.id))
    if owner:
        owner.record.live_children -= 1
        world.touched_tasks[owner] = None
        parking.count_off(world, owner, record.owner_wait)
        if not owner.record.live_children:
            world.stirred_tasks[owner] = None
    elif record.conversation:
        conversations.end_root(world, task)
    if record.waiters:
        world.stirred_tasks[task] = None
    expiry.delete_later(world, task.kind.retention_ms).append(task.key)
    waits.wake(world, task.key, task)


def mark(world: World, task: Task, level: AbortMark) -> None:
    """Forcing is judged afresh each time, as hosts may have gone since."""
    record = task.record
    if ledger.has_ended(task) or (record.abort and level == AbortMark.PLAIN):
        return
    is_first, record.abort, record.swept = not record.abort, level, 0
    world.touched_tasks[task] = world.stirred_tasks[task] = None
    if record.ending:
        return
    if is_first:
        record.interrupted_step = None if record.wait and not record.wait.woken else record.step
        parking.cancel_wakeup(world, task)
        record.trouble = None
    if reservation := task.reservation:
        if is_first:
            messages.cancel(world, reservation, abort=True)
            deadlines.watch(world, reservation, world.tuning.cancel_ms)
    elif is_first or _is_unserved(task):
        parking.cancel_wakeup(world, task)
        await_children(world, task)


def _is_unserved(task: Task) -> bool:
    return not task.kind.posts or task.record.status == Status.BLOCKED


def await_children(world: World, task: Task) -> None:
    """A marked task runs nothing until all that it owns has ended."""
    lines.leave(world, task)
    ledger.set_status(world, task, Status.WAITING)
    world.stirred_tasks[task] = None


def block(world: World, task: Task, cause: Cause) -> None:
    if task.record.abort == AbortMark.FORCED:
        _orphan(world, task, cause.message)
        return
    if not task.kind.counters.tasks[Status.BLOCKED]:
        world.notices.append(f"task {task.record.id!r} is blocked: {cause.code}: {cause.message}")
    ledger.trouble(world, task).blocked = cause
    lines.leave(world, task)
    lines.enter(world, task, lines.BLOCKED)


def _orphan(world: World, task: Task, reason: str) -> None:
    message = f"the task was aborted by force, and its abort handler never ran: {reason}"
    decide(world, task, Status.ORPHANED, error=Cause("task.orphaned", message))


def advance(world: World, task: Task, budget: int) -> int:
    """Do what the task's record calls for, as far as the budget goes. Returns what that cost."""
    record, spent = task.record, 1
    if ledger.has_ended(task):
        told = parking.waiters(world, task, record.told, budget) if record.told < record.waiters else []
        for entry, waiter in told:
            if waiter and entry.counted:
                parking.count_off(world, waiter, entry.step)
        record.told += len(told)
        return spent + _paged(world, task, len(told), record.told < record.waiters)
    is_doomed = record.abort or (record.ending and record.ending.status != Status.COMPLETED)
    if is_doomed and record.live_children and record.swept < record.children:
        children = ledger.children(world, task, record.swept, budget)
        for child in filter(None, children):
            mark(world, child, record.abort or AbortMark.PLAIN)
        record.swept += len(children)
        spent += _paged(world, task, len(children), record.swept < record.children)
    elif record.live_children:
        spent += fail_fast(world, task, budget)
    if not record.live_children:
        if record.ending:
            _end(world, task, record.ending, ledger.owner_of(world, task))
        elif record.abort and record.status == Status.WAITING and not (record.trouble and record.trouble.retry_ms):
            _clean_up(world, task)
    return spent


def fail_fast(world: World, task: Task, budget: int) -> int:
    """Mark that many more of its targets, if one has failed."""
    wait = task.record.wait
    if wait is None or wait.marked is None:
        return 0
    ids = parking.names(world, task)
    page = ledger.find(world, ids[wait.marked : wait.marked + budget])
    for target in filter(None, page):
        mark(world, target, AbortMark.PLAIN)
    wait.marked += len(page)
    return _paged(world, task, len(page), wait.marked < len(ids))


def _paged(world: World, task: Task, count: int, more: bool) -> int:
    if count:
        world.touched_tasks[task] = None
    if more:
        world.stirred_tasks[task] = None
    return count


def _clean_up(world: World, task: Task) -> None:
    record = task.record
    if record.relay:
        _abandon_call(world, task)
    elif record.abort != AbortMark.FORCED or task.kind.posts:
        lines.enter(world, task, lines.RESUMED)
    elif world.now_ms < world.hosts_due_ms:
        defer(world, task, world.hosts_due_ms)
    else:
        _orphan(world, task, f"no host serves {task.kind.name!r}.")


def _abandon_call(world: World, task: Task) -> None:
    """A saga is undone before its caller cleans up. An input to a flow cannot be called back."""
    record = task.record
    if world.is_home(record.relay):
        will_hear = cancel_run(world, record.relay, record.id, None)
    else:
        outbox.post(world, world.home_of(record.relay), CallAbandoned(record.id, record.relay))
        will_hear = True
    if not will_hear or record.abort == AbortMark.FORCED:
        decide(world, task, Status.ABORTED, error=abandoned())


def cancel_run(world: World, relay_name: str, id: str, caller_shard: int | None) -> bool:
    """Returns whether that call has a run, which answers it as it ends."""
    relay = world.relays.get(relay_name)
    [run] = run_ledger.find(world, relay, [id]) if relay and relay.wirings else [None]
    if run is None or run.record.caller_shard != caller_shard:
        return False
    run_notes.unwind(world, run, Failure("run.cancelled", "the task that called it was aborted."))
    return True


def abandoned() -> Cause:
    return Cause("task.aborted", "the caller no longer waits for the answer.")


def defer(world: World, task: Task, at_ms: int) -> None:
    wakeups.add(world, at_ms, keys.CHORE + task.key[1:])


def resume_chores(world: World, targets: list[bytes]) -> None:
    found = ledger.find(world, [target[1:].decode() for target in targets])
    world.stirred_tasks.update(dict.fromkeys(filter(None, found)))
