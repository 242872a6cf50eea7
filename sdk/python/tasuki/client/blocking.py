"""Serves callers that have no event loop, from one background thread per process.

Threads that are answered together ask again one by one, as each gets the GIL. If the loop were woken by the first, it
would send their requests in as many messages. So it is woken only when none of them is still to resume.
"""

import asyncio
import atexit
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextvars import Context, copy_context
from functools import cache
from typing import Any, TypeVar, cast

from tasuki_proto import runtime, transport

T = TypeVar("T")

# The longest that requests are held for a thread that does not resume, as when it is in a signal handler.
_RESUME_SECONDS = 0.01

_starting = threading.Lock()


class Caller:
    """A thread that waits for one result. Only the loop may set that."""

    __slots__ = "_background", "_error", "_is_done", "_lock", "_result"

    def __init__(self, background: "_Background") -> None:
        self._background, self._is_done = background, False
        self._error: BaseException | None = None
        self._lock = threading.Lock()
        self._lock.acquire()

    def done(self) -> bool:
        return self._is_done

    def set_result(self, result: Any, /) -> None:
        self._result, self._is_done = result, True
        self._background.expect(self)
        self._lock.release()

    def set_exception(self, error: BaseException, /) -> None:
        self._error = error
        self.set_result(None)

    def result(self) -> Any:
        self._lock.acquire()
        self._background.resumed(self)
        if self._error is None:
            return self._result
        try:
            raise self._error
        finally:
            # Its traceback holds this frame.
            self._error = None


class _Background:
    def __init__(self) -> None:
        self._loop = runtime.new_event_loop()
        self._asked: deque[tuple[Context, Callable[[Caller], object], Caller]] = deque()
        self._expected: set[Caller] = set()
        self._patience: asyncio.TimerHandle | None = None
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Again after `stop`, for an exit hook that makes a client."""
        if self._thread is None:
            self._thread = threading.Thread(target=self._loop.run_forever, name="tasuki-client", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        # It is not alive in a forked child.
        if self._thread and self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._thread = None

    def hand(self, begin: Callable[[Caller], object]) -> Caller:
        self._asked.append((copy_context(), begin, caller := Caller(self)))
        if not self._expected:
            self._loop.call_soon_threadsafe(self._begin_all)
        return caller

    def expect(self, caller: Caller) -> None:
        """Call on the loop, before waking the thread."""
        self._expected.add(caller)
        if self._patience is None:
            self._patience = self._loop.call_later(_RESUME_SECONDS, self._stop_expecting)

    def resumed(self, caller: Caller) -> None:
        self._expected.discard(caller)
        if self._asked and not self._expected:
            self._loop.call_soon_threadsafe(self._begin_all)

    def _stop_expecting(self) -> None:
        self._expected.clear()
        self._begin_all()

    def _begin_all(self) -> None:
        if self._patience and not self._expected:
            self._patience.cancel()
            self._patience = None
        while self._asked:
            context, begin, caller = self._asked.popleft()
            try:
                context.run(begin, caller)
            except Exception as error:
                caller.set_exception(error)


_started = cache(_Background)


def _background() -> _Background:
    transport.refuse_after_fork()
    with _starting:
        (background := _started()).start()
        return background


@atexit.register
def _stop() -> None:
    """A timer of uvloop's that fires once the interpreter has gone crashes the process. Clients' hooks run first."""
    if _started.cache_info().currsize:
        _started().stop()


def ask(begin: Callable[[Caller], object]) -> Any:
    """Have the loop call `begin`, and wait until the `Caller` that it is given is done."""
    return _background().hand(begin).result()


def wait(work: Callable[[], Awaitable[T]]) -> T:
    """Run a coroutine on the loop. Ctrl-C cancels it."""
    background, tasks = _background(), list[asyncio.Task[None]]()

    async def run(caller: Caller) -> None:
        try:
            caller.set_result(await work())
        except BaseException as error:
            caller.set_exception(error)

    try:
        return cast(T, background.hand(lambda caller: tasks.append(asyncio.create_task(run(caller)))).result())
    except BaseException:
        # By the same queue, so that it comes after the start.
        background.hand(lambda _: tasks and tasks.pop().cancel())
        raise


def leave(work: Callable[[], Awaitable[object]]) -> None:
    """Start a coroutine on the loop. It takes no lock and does not wait, as a finalizer may run anywhere."""
    _started().hand(lambda _: asyncio.ensure_future(work()))


def items(pages: AsyncGenerator[list[T]], client: object) -> Iterator[T]:
    """Holds on to `client`, which would close if it were dropped."""
    while (page := wait(lambda: anext(pages, None))) is not None:
        yield from page
