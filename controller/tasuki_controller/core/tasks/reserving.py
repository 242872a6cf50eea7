"""Hands the tasks in a kind's lines to its hosts, within the hosts' credit and the kind's limits."""

import math
from functools import partial

from tasuki_controller.core.model import Kind, Post, Task, World
from tasuki_controller.core.task_records import Cause, Trouble
from tasuki_controller.core.tasks import deadlines, ledger, lifecycle, lines, reservations, verdicts

# By the deaths of its hosts: how many such tasks one host may hold. The one that kills hosts then takes few with it.
_PROBATION = {verdicts.FATAL_DEATHS - 2: 16, verdicts.FATAL_DEATHS - 1: 1}
# Tasks that only busy hosts can run are passed over, up to this many.
_PASSED_OVER = 64
# An alarm is late by about this, which a rate limit makes up for.
_LATENESS_MS = 5


def dispatch(world: World, kind: Kind) -> None:
    if kind.unblocking:
        _unblock_page(world, kind, *kind.unblocking)
    if not kind.posts:
        return
    most, budget = kind.most_running, world.tuning.work_inputs
    interval_ms = 1000 / kind.spec.max_starts_per_second if kind.spec.max_starts_per_second else 0
    if kind.suspects:
        _try_suspects(world, kind, most)
    passed_over: list[Task] = []
    while kind.running < most and any(map(Post.has_credit, kind.posts)) and len(passed_over) < _PASSED_OVER:
        if (task := _next(world, kind, interval_ms)) is None:
            break
        if not _place(world, task):
            passed_over.append(task)
            continue
        if interval_ms and kind.served == lines.FRESH:
            kind.next_start_ms = max(kind.next_start_ms, world.now_ms - _LATENESS_MS * kind.throttled) + interval_ms
            if kind.permits:
                kind.permits.has_started = True
        if not (budget := budget - 1):
            world.at(world.now_ms, partial(world.stirred_kinds.setdefault, kind))
            break
    for task in passed_over:
        lines.put_back(world, task)


def _next(world: World, kind: Kind, interval_ms: float) -> Task | None:
    """The two lines take turns, so that neither new tasks nor resumed ones can starve the others."""
    for which in 1 - kind.served, kind.served:
        task = lines.peek(world, kind.lines[which])
        if task and interval_ms and which == lines.FRESH and (kind.next_start_ms > world.now_ms or not kind.may_start):
            _throttle(world, kind)
        elif task:
            lines.take(kind, which)
            kind.served = which
            return task
        elif which == lines.FRESH:
            kind.throttled = False
    return None


def _throttle(world: World, kind: Kind) -> None:
    # The rate may have been raised since the last start.
    kind.next_start_ms = min(kind.next_start_ms, world.now_ms + 1000 / kind.spec.max_starts_per_second)
    at_ms, kind.throttled = math.ceil(kind.next_start_ms), True
    if kind.alarm_ms != at_ms and kind.may_start:
        kind.alarm_ms = at_ms
        world.at(at_ms, partial(world.stirred_kinds.setdefault, kind))


def _fit_posts(task: Task) -> list[Post]:
    record = task.record
    refusals = record.trouble.refusals if record.trouble else ()
    return [post for post in task.kind.posts if post.version >= record.version and post.token not in refusals]


def _place(world: World, task: Task) -> bool:
    """Returns False if it must wait for a host that is busy."""
    record, posts = task.record, task.kind.posts
    if record.abort and record.live_children:
        # It was marked as it ran, so it kept its place in the line, and the controller has restarted since.
        lifecycle.await_children(world, task)
    elif len(posts) == 1 and posts[0].version == record.version and not record.trouble:
        _reserve(world, posts[0], task)
    elif not (fit := _fit_posts(task)):
        lifecycle.block(world, task, _reason(task))
    elif record.trouble and record.trouble.deaths in _PROBATION:
        task.kind.suspects.append((record.line, record.id))
        world.at(world.now_ms, partial(world.stirred_kinds.setdefault, task.kind))
    elif free := list(filter(Post.has_credit, fit)):
        _reserve(world, min(free, key=lambda post: len(post.host.reservations)), task)
    else:
        return False
    return True


def _reserve(world: World, post: Post, task: Task) -> None:
    reservation = reservations.grant(world, post, task)
    if task.record.version == post.version:
        deadlines.enter(world, reservation)
        if task.record.trouble:
            ledger.trouble(world, task).blocked = None


def _reason(task: Task) -> Cause:
    record, newest = task.record, max(post.version for post in task.kind.posts)
    if newest >= record.version and record.trouble and record.trouble.blocked:
        return record.trouble.blocked
    message = f"the task is stored at version {record.version} of {task.kind.name!r}, and its hosts are at {newest}."
    return Cause("schema.too_new", f"{message} Start a host with the newer code.")


def _try_suspects(world: World, kind: Kind, most: float) -> None:
    while kind.suspects and kind.running < most:
        task = lines.waiting(world, *kind.suspects[0])
        trouble = task.record.trouble if task else None
        if task and trouble and trouble.deaths in _PROBATION and (fit := _fit_posts(task)):
            room = _PROBATION[trouble.deaths]
            free = [
                p for p in fit if p.has_credit() and len(p.host.probation) < min([room, *p.host.probation.values()])
            ]
            if not free:
                return
            _reserve(world, free[0], task)
            assert task.reservation is not None
            free[0].host.probation[task.reservation] = room
        elif task:
            lines.put_back(world, task)
        kind.suspects.popleft()


def _unblock_page(world: World, kind: Kind, start: bytes, end: bytes) -> None:
    """A host has come since these were blocked."""
    most = world.tuning.page_records
    page = lines.page(world, kind.lines[lines.BLOCKED], start, most, end)
    for task in filter(None, ledger.find(world, [id for _, id in page])):
        trouble = task.record.trouble or Trouble()
        if trouble.deaths < verdicts.FATAL_DEATHS:
            if _fit_posts(task):
                unblock(world, task)
        elif kind.spec.version > trouble.killed_version:
            task.record.trouble = None
            unblock(world, task)
    kind.unblocking = (page[-1][0] + b"\0", end) if len(page) == most else None
    if kind.unblocking:
        world.at(world.now_ms, partial(world.stirred_kinds.setdefault, kind))


def unblock(world: World, task: Task) -> None:
    lines.leave(world, task)
    lines.enter(world, task, lines.RESUMED if task.record.checkpoint != b"" or task.record.abort else lines.FRESH)
