"""Why a kind of task, or one task, is not moving."""

from itertools import islice

from tasuki_controller.core.admin import why_relays
from tasuki_controller.core.admin.findings import Findings, command, count, finding, span
from tasuki_controller.core.model import Kind, Task, World
from tasuki_controller.core.runs import ledger as run_ledger
from tasuki_controller.core.task_records import CHILD, Link, Status, Trouble
from tasuki_controller.core.tasks import kinds, ledger, lines, parking, views
from tasuki_proto.quoting import shell_word
from tasuki_proto.v1 import admin_pb2 as pb

_TASKS_SHOWN = 3
# Of a chain of tasks that wait on each other: how many are shown, and what following one costs, in tasks looked at.
_LINKS_SHOWN = 8
_LINK_COST = 5


def kind_problems(world: World, kind: Kind) -> Findings:
    counts, subject = kind.counters.tasks, f"kind:{kind.name}"
    if counts[Status.PENDING] > kind.running and not kind.posts:
        yield _held_back(kind, subject, f"{count(counts[Status.PENDING], 'task')} waiting")
    if blocked := counts[Status.BLOCKED]:
        page = lines.page(world, kind.lines[lines.BLOCKED], b"", _TASKS_SHOWN)
        yield from (_own(world, ledger.need(world, id)) for _, id in page)
        if blocked > len(page):
            message = f"{count(blocked - len(page), 'more task')} blocked."
            yield finding("blocked", subject, message, f"See {_listing(kind, 'blocked')}.")


def about_kind(world: World, kind: Kind) -> Findings:
    counts, subject = kind.counters.tasks, f"kind:{kind.name}"
    yield from kind_problems(world, kind)
    if (pending := counts[Status.PENDING] - kind.running) and kind.posts:
        yield _held_back(kind, subject, f"{count(pending, 'task')} waiting")
    if kind.running:
        yield finding("running", subject, f"{count(kind.running, 'task')} running.")
    if counts[Status.WAITING]:
        message = f"{count(counts[Status.WAITING], 'task')} parked, for a signal, a time, a retry or other tasks."
        yield finding("parked", subject, message, f"See {_listing(kind, 'waiting')}.")
    if counts[Status.FAULTED]:
        message = f"{count(counts[Status.FAULTED], 'task')} faulted, in all."
        yield finding("faulted", subject, message, f"See {_listing(kind, 'faulted')}.")


def _listing(kind: Kind, status: str) -> str:
    return command(f"task list --status {status} --kind {shell_word(kind.name)}")


def _held_back(kind: Kind, subject: str, what: str, *, is_new: bool = True) -> pb.Finding:
    spec = kind.spec
    if not kind.posts and spec.name != kinds.CALL.name:
        remedy = "Run `tasuki host APP`, for an app that has it."
        return finding("no_host", subject, f"{what}, and no host serves {kind.name!r}.", remedy)
    if kind.is_at_max_running:
        message = f"{what} for a slot: {kind.name!r} is at its max_running of {spec.max_running:,}."
        return finding("max_running", subject, message, f"Raise max_running, or see {_listing(kind, 'running')}.")
    if kind.throttled and is_new:
        message = f"{what} to start: {kind.name!r} is at its max_starts_per_second of {spec.max_starts_per_second:g}."
        return finding("rate_limit", subject, message, "Wait, or raise max_starts_per_second.")
    return finding(
        "queued", subject, f"{what} for room at a host.", "Start more hosts, or raise --max-tasks or --threads."
    )


def about_task(world: World, task: Task) -> Findings:
    """Follows what it waits for, to the task at the end of that, or as far as one search goes."""
    room = world.tuning.search_records
    for depth in range(room):
        ids = _awaited(world, task, room // 2)
        others, room = _live(world, ids), room - len(ids) - _LINK_COST
        if others and room < 2:
            yield (last := _own(world, task))
            remedy = f"Go on with {command('why', f'task:{others[0].record.id}')}."
            yield finding("children", last.subject, "the chain of tasks that wait on each other goes further.", remedy)
            return
        if depth < _LINKS_SHOWN or not others:
            yield _own(world, task)
        if not others:
            break
        if depth < _LINKS_SHOWN:
            yield from (_own(world, other) for other in others[1:])
        task = others[0]
    if not ledger.has_ended(task) and (relay := world.relays.get(task.record.relay)):
        [run] = run_ledger.find(world, relay, [task.record.id]) if relay.wirings else [None]
        yield from why_relays.about_run(world, run) if run else why_relays.about_relay(world, relay)


def _awaited(world: World, task: Task, most: int) -> list[str]:
    """Of many, the last, as those are the likeliest not to have ended."""
    on = (views.waiting(world, task) or {}).get("on")
    if on == "children":
        return [link.id for _, link in islice(world.store.scan(Link, ledger.part(task, CHILD), descending=True), most)]
    return parking.names(world, task)[-most:] if on == "tasks" else []


def _live(world: World, ids: list[str]) -> list[Task]:
    """A few of them, blocked ones first."""
    live = [other for other in ledger.find(world, ids) if other and not ledger.has_ended(other)]
    return sorted(live, key=lambda other: other.record.status != Status.BLOCKED)[:_TASKS_SHOWN]


def _own(world: World, task: Task) -> pb.Finding:
    record, trouble, subject = task.record, task.record.trouble or Trouble(), f"task:{task.record.id}"
    abort = command("task abort", record.id)
    if ledger.has_ended(task) and record.ending:
        return finding("ended", subject, f"the task has ended: {views.status(task)}.", "", record.ending.error)
    if reservation := task.reservation:
        doing = "being stopped" if reservation.cancelled else "cleaning up" if reservation.aborting else "running"
        return finding("running", subject, f"it is {doing} on host {reservation.post.host.hello.name!r}.")
    if record.status == Status.BLOCKED:
        retry, force = command("task retry", record.id), command("task abort --force", record.id)
        remedy = f"Start a host that can run it; try again with {retry}; or give up with {force}."
        return finding("blocked", subject, "no connected host can run it.", remedy, trouble.blocked)
    if record.status == Status.PENDING:
        return _held_back(task.kind, subject, "it waits", is_new=record.checkpoint == b"")
    waiting = views.waiting(world, task) or {}
    until_ms = waiting.get("until_ms")
    left = "" if until_ms is None else span(until_ms - world.now_ms)
    timeout = f" It times out in {left}." if left else ""
    match waiting["on"]:
        case "retry":
            message = f"its phase has failed {count(trouble.attempts, 'time')}, and is tried again in {left}."
            return finding("retrying", subject, message, f"Fix the cause, or run {abort}.", trouble.error, until_ms)
        case "sleep":
            return finding("timer", subject, f"it sleeps for another {left}.", f"Wait, or run {abort}.", None, until_ms)
        case "signal":
            names = waiting["names"]
            remedy = f"Send one, as with {command('task signal', record.id, names[0])}." if names else "Wait."
            message = f"it waits for the signal {' or '.join(map(repr, names[:5]))}.{timeout}"
            return finding("signal", subject, message, remedy, None, until_ms)
        case "relay":
            remedy = f"See {command('why', f'relay:{record.relay}')}."
            return finding("call", subject, f"it is a call of relay {record.relay!r}, with no answer yet.", remedy)
    what = (
        count(waiting["remaining"], "task")
        if waiting["on"] == "tasks"
        else count(waiting["remaining"], "child", "children")
    )
    why = "it has its outcome, and" if record.ending else "it is being aborted, and" if record.abort else "it"
    remedy = f"See {command('task tree', record.id)}."
    return finding("children", subject, f"{why} waits for {what} to end.{timeout}", remedy, None, until_ms)
