"""Virtual time, and coroutines that run on it. Actions due at the same time run in the order scheduled."""

import heapq
from collections.abc import Callable, Coroutine, Generator
from functools import partial
from itertools import count
from typing import Any

EPOCH_MS = 1_800_000_000_000


class Future:
    """A result to await. It is also what an `Outbox` resolves."""

    def __init__(self) -> None:
        self._done = False
        self._result: Any = None
        self._error: BaseException | None = None
        self.wake: Callable[[], None] = lambda: None

    def done(self) -> bool:
        return self._done

    def set_result(self, result: Any = None, /) -> None:
        """The first word is final."""
        if not self._done:
            self._done, self._result = True, result
            self.wake()

    def set_exception(self, exception: BaseException, /) -> None:
        if not self._done:
            self._done, self._error = True, exception
            self.wake()

    def __await__(self) -> Generator["Future", None, Any]:
        if not self._done:
            yield self
        if self._error:
            raise self._error
        return self._result


class Clock:
    def __init__(self) -> None:
        # Since the start.
        self.ms = 0.0
        # How many actions have run, which orders events more finely than time does.
        self.step = 0
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()

    @property
    def epoch_ms(self) -> int:
        return EPOCH_MS + int(self.ms)

    def at(self, ms: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._due, (ms, next(self._order), action))

    def after(self, delay_ms: float, action: Callable[[], object]) -> None:
        self.at(self.ms + delay_ms, action)

    def sleep(self, ms: float) -> Future:
        future = Future()
        self.after(ms, future.set_result)
        return future

    def spawn(self, work: Coroutine[Any, Any, None]) -> Future:
        """Start a coroutine. What it raises comes out of `advance`."""
        finished = Future()

        def resume() -> None:
            try:
                work.send(None).wake = partial(self.after, 0, resume)
            except StopIteration:
                finished.set_result()

        resume()
        return finished

    def advance(self) -> None:
        """Run the next action."""
        ms, _, action = heapq.heappop(self._due)
        self.ms = max(self.ms, ms)
        self.step += 1
        action()
