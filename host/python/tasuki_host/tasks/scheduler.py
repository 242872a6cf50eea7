"""Runs phases on the host's event loop, and `def` ones on as few threads as keep them moving."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from tasuki import RunningTask
from tasuki_host.crew import Crew
from tasuki_host.threads import QUICK_SECONDS

_LOOK_SECONDS = 0.002
# A handler that has not returned this long after it was cancelled is taken to have hung.
_HUNG_SECONDS = 60

Outcome = tuple[Any, BaseException | None]
Job = tuple[Callable[[Any], Any], RunningTask, asyncio.Future[Outcome]]


class LoopScheduler:
    def __init__(self, most_threads: int) -> None:
        self._loop, self._loop_thread = asyncio.get_running_loop(), threading.get_ident()
        self.promise, self._most = self._loop.create_future, most_threads
        self._tasks: dict[asyncio.Task[None], Callable[[], None]] = {}

        self._jobs: deque[Job] = deque()
        self._done: deque[tuple[asyncio.Future[Outcome], Outcome]] = deque()
        self._is_reporting = self._is_looking = False
        self._lock = threading.Lock()
        self._crew = Crew("tasuki-phase", self._lock, self._take, self._run)
        self._taken = 0
        # With when each was first seen to be cancelled.
        self._running: dict[RunningTask, float | None] = {}

    def spawn(self, work: Coroutine[Any, Any, None], then: Callable[[], None]) -> Callable[[], object]:
        task = self._loop.create_task(work)
        self._tasks[task] = then
        task.add_done_callback(self._ended)
        return task.cancel

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.pop(task)()

    def is_on_loop(self) -> bool:
        return threading.get_ident() == self._loop_thread

    def in_thread(self, handler: Callable[[Any], Any], task: RunningTask) -> Awaitable[Outcome]:
        outcome = self._loop.create_future()
        if not self._jobs:
            # By then the rest of this message's phases have joined it.
            self._loop.call_soon(self._add_threads, 1)
        self._jobs.append((handler, task, outcome))
        return outcome

    def _add_threads(self, count: int) -> None:
        with self._lock:
            self._crew.add(min(count, len(self._jobs), self._most - self._crew.busy))
        if self._jobs and not self._is_looking:
            self._is_looking = True
            self._loop.call_later(_LOOK_SECONDS, self._look, self._taken, time.perf_counter())

    def _look(self, taken: int, at: float) -> None:
        """Threads that block need company. Threads that compute would only fight the loop, which is then late."""
        self._is_looking, elapsed = False, time.perf_counter() - at
        is_slow = (self._taken - taken) * QUICK_SECONDS < elapsed * max(1, self._crew.busy)
        self._add_threads(is_slow * (3 * self._crew.busy + 1 if elapsed < 2 * _LOOK_SECONDS else 1))

    def _take(self) -> Job | None:
        if job := self._jobs.popleft() if self._jobs else None:
            self._taken += 1
            self._running[job[1]] = None
        return job

    def _run(self, job: Job) -> None:
        handler, task, outcome = job
        try:
            self._done.append((outcome, (None if task.cancelled else handler(task), None)))
        except BaseException as error:
            self._done.append((outcome, (None, error)))
        with self._lock:
            del self._running[task]
        if not self._is_reporting:
            self._is_reporting = True
            # The loop is gone if a cancelled handler outlives the host.
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._report)

    def _report(self) -> None:
        self._is_reporting = False
        while self._done:
            future, outcome = self._done.popleft()
            if not future.done():
                future.set_result(outcome)

    def hung(self) -> int:
        now = time.monotonic()
        with self._lock:
            for task, since in self._running.items():
                if since is None and task.cancelled:
                    self._running[task] = now
            return sum(since is not None and now - since > _HUNG_SECONDS for since in self._running.values())

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()


class StreamScheduler:
    """The host's one scheduler, as the tasks of one stream see it."""

    def __init__(self, shared: LoopScheduler, flush: Callable[[], None]) -> None:
        self.spawn, self.promise, self.flush = shared.spawn, shared.promise, flush
        self.in_thread, self.is_on_loop = shared.in_thread, shared.is_on_loop
