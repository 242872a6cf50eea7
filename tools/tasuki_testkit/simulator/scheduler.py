"""Runs the phases of one host process on virtual time. A thread is a call, whose result comes a while later."""

from asyncio import CancelledError
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any

from tasuki import RunningTask
from tasuki_testkit.simulator.clock import Future

if TYPE_CHECKING:
    from tasuki_testkit.simulator.host import Host

Work = Coroutine[Any, Any, None]


class VirtualScheduler:
    def __init__(self, host: "Host", flush: Callable[[], None]) -> None:
        self._host, self._flush = host, flush
        self._is_on_loop, self._is_flushing = True, False
        # With what to call when it ends, and what it waits for.
        self._running: dict[Work, tuple[Callable[[], None], Future]] = {}
        self._cancelled: set[Work] = set()

    def spawn(self, work: Work, then: Callable[[], None]) -> Callable[[], object]:
        self._suspend(work, then, start := Future())
        start.set_result()
        return partial(self._cancel, work)

    def _suspend(self, work: Work, then: Callable[[], None], awaited: Future) -> None:
        self._running[work] = then, awaited
        awaited.wake = partial(self._host.after, 0, partial(self._resume, work))

    def _cancel(self, work: Work) -> None:
        self._cancelled.add(work)
        self._running[work][1].set_result()

    def _resume(self, work: Work) -> None:
        if work not in self._running:
            return
        then, _ = self._running.pop(work)
        is_cancelled, self._host.stage.kills = work in self._cancelled, False
        self._cancelled.discard(work)
        try:
            self._suspend(work, then, work.throw(CancelledError()) if is_cancelled else work.send(None))
        except (StopIteration, CancelledError):
            then()
        if self._host.stage.kills:
            self._host.crash(0)

    def promise(self) -> Future:
        return Future()

    def in_thread(self, handler: Callable[[Any], Any], task: RunningTask) -> Future:
        host, outcome = self._host, Future()

        def call() -> None:
            host.stage.takes_ms, host.stage.kills, self._is_on_loop = 0, False, False
            result: tuple[Any, BaseException | None]
            try:
                result = None if task.cancelled else handler(task), None
            except Exception as error:
                result = None, error
            self._is_on_loop = True
            then = partial(host.crash, 0) if host.stage.kills else partial(outcome.set_result, result)
            host.after(host.stage.takes_ms, then)

        host.after(host.random.random(), call)
        return outcome

    def is_on_loop(self) -> bool:
        return self._is_on_loop

    def flush(self) -> None:
        if not self._is_flushing:
            self._is_flushing = True
            self._host.after(0.01, self._send)

    def _send(self) -> None:
        self._is_flushing = False
        self._flush()

    def close(self) -> None:
        """The process has ended."""
        while self._running:
            self._running.popitem()[0].close()
