"""Finds whether a wait would never end because it closes a cycle.

A task cannot end before its children, nor before what it waits on. The search goes both ways in step, and stops when
either runs out, so a deep chain above the waiter or a wide tree below a target costs no more than the other side.
"""

from collections.abc import Callable, Iterator
from functools import partial

from tasuki_controller.core.model import Task, World
from tasuki_controller.core.tasks import ledger, parking


def would_close(world: World, waiter: Task, targets: list[Task]) -> bool:
    starts = {task: None for task in targets if task is waiter or task.record.live_children or _waits_on_tasks(task)}
    down, up = _walk(list(starts), partial(_needs, world)), _walk([waiter], partial(_needed_by, world))
    return any(below is waiter or above in starts for below, above in zip(down, up, strict=False))


def _walk(starts: list[Task], neighbours: Callable[[Task], Iterator[Task | None]]) -> Iterator[Task | None]:
    """Yields once for each edge that it looks at."""
    yield from starts
    seen = set(starts)
    while starts:
        for task in neighbours(starts.pop()):
            yield task
            if task and task not in seen:
                seen.add(task)
                starts.append(task)


def _waits_on_tasks(task: Task) -> bool:
    wait = parking.parked_at(task, task.record.step)
    return wait is not None and wait.kind in parking.ON_TASKS


def _needs(world: World, task: Task) -> Iterator[Task | None]:
    for ordinal in range(task.record.children if task.record.live_children else 0):
        yield from ledger.children(world, task, ordinal, 1)
    if _waits_on_tasks(task):
        yield from (ledger.get(world, id) for id in parking.names(world, task))


def _needed_by(world: World, task: Task) -> Iterator[Task | None]:
    yield ledger.owner_of(world, task)
    for ordinal in range(task.record.waiters):
        for entry, waiter in parking.waiters(world, task, ordinal, 1):
            yield waiter if waiter and parking.parked_at(waiter, entry.step) else None
