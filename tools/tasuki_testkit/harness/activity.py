"""Tells whether anything but the clock could still change things: the runtime, a handler, or the test itself.

Only what every event loop offers is used, so what a coroutine waits for outside the harness cannot be known. It gets
the benefit of the doubt for `patience_seconds` of real time.
"""

import asyncio
import time
from collections.abc import Collection, Hashable, Iterator
from typing import Any
from weakref import WeakSet

from tasuki_testkit.harness.controller import VirtualController

# A host says within a few ticks that a run is slow, and only then does its timeout start.
_UNHEARD_SECONDS = 10
_OWN_MODULES = "tasuki.", "tasuki_host.", "tasuki_proto.", "tasuki_testkit."
# Where a coroutine waits only for other tasks, which are judged for themselves.
_JOINS = {"_wait", "wait_for", "_cancel_and_wait", "TaskGroup.__aexit__", "TaskGroup._aexit"}

Task = asyncio.Task[Any]


class Activity:
    def __init__(self, controller: VirtualController, patience_seconds: float) -> None:
        self._controller, self.patience_seconds = controller, patience_seconds
        # Tasks that are not the test's, such as a server's or those that `setup` has started.
        self.background: WeakSet[Task] = WeakSet()
        # When each was first seen where it now stands.
        self._handlers: dict[Hashable, float] = {}
        self._coroutines: dict[Hashable, float] = {}
        self._test_acted_at = time.monotonic()

    def disregard(self, tasks: set[Task]) -> None:
        """They are in the background, until they call the harness."""
        self.background.update(task for task in tasks if not _is_own(task))

    def note_test_acted(self) -> None:
        self._test_acted_at = time.monotonic()

    def outlasted(self) -> str:
        """What has been given up on, when the system is at rest."""
        return "A handler" if self._handlers else "Another coroutine of the test" if self._coroutines else ""

    def is_system_busy(self) -> bool:
        """Whether the controller has work in hand, or a handler is running that is not yet taken to have hung."""
        if self._controller.turn_is_due:
            return True
        now, extra = time.monotonic(), dict(self._running_handlers())
        self._handlers = {key: self._handlers.get(key, now) for key in extra}
        return any(now - since < self.patience_seconds + extra[key] for key, since in self._handlers.items())

    def _running_handlers(self) -> Iterator[tuple[Hashable, float]]:
        """For each, something that changes when it makes progress, and how much further patience it is owed."""
        world = self._controller.world
        for host in world.hosts.values():
            yield from (((held.token, held.open), held.unheard and _UNHEARD_SECONDS) for held in host.leases.values())
            yield from (((held.token, held.serial), 0) for held in host.reservations.values())
        yield from ((inspection, _UNHEARD_SECONDS) for inspection in world.inspections.values() if inspection.asked)

    def resting_places(self, waiting: Collection[Task | None], *, with_outside: bool) -> set[Hashable] | None:
        """Where the coroutines stand, or None if one is about to act. Those in `waiting` are in calls to the harness.

        `with_outside` counts one of the test's that waits for something else, such as a sleep, as about to act.
        """
        now, places, outside = time.monotonic(), set[Hashable](), list[Hashable]()
        # Or a coroutine that polls would hold the clock for ever.
        is_patient = now - self._test_acted_at < self.patience_seconds
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            awaited, is_own = getattr(task, "_fut_waiter", None), _is_own(task)
            if task in self.background or not (is_own or is_patient or task in waiting):
                continue
            if awaited is None or awaited.done():
                return None
            places.add((task, awaited))
            if not (is_own or task in waiting or _is_joining(task, awaited)):
                outside.append((task, awaited))
        if is_patient:
            self._coroutines = {place: self._coroutines.get(place, now) for place in outside}
        if with_outside and any(now - self._coroutines[place] < self.patience_seconds for place in outside):
            return None
        return places


def _is_own(task: Task) -> bool:
    return _module(task.get_coro()).startswith(_OWN_MODULES)


def _module(coroutine: object) -> str:
    frame = getattr(coroutine, "cr_frame", None)
    return str(frame.f_globals.get("__name__")) if frame else ""


def _is_joining(task: Task, awaited: object) -> bool:
    # What `gather` returns has `_children`, which may be any futures.
    if all(isinstance(each, asyncio.Task) for each in getattr(awaited, "_children", [awaited])):
        return True
    innermost: Any = task.get_coro()
    while hasattr(getattr(innermost, "cr_await", None), "cr_frame"):
        innermost = innermost.cr_await
    if not (_module(innermost).startswith("asyncio.") and innermost.__qualname__ in _JOINS):
        return False
    # `wait` and `wait_for` also take plain futures, such as a thread's.
    names = innermost.cr_frame.f_locals
    return all(isinstance(each, asyncio.Task) for each in names.get("fs") or [names.get("fut", task)])
