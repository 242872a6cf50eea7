"""Calls an `async def` handler on the host's event loop.

One task takes a whole batch for as long as the handler never suspends. Whenever the loop gets control back with
runs still waiting, another task starts, so Cells that wait do so side by side.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from tasuki_host.attachment import SLOW_SECONDS, WorkQueue
from tasuki_host.tape import Tape


class Coroutines:
    def __init__(self, run: Callable[..., Awaitable[Any]], finished: Callable[[Tape], None]) -> None:
        self.queue = WorkQueue()
        self._run, self._finished = run, finished
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._adding = False

    def wake(self) -> None:
        if not self._adding:
            self._add_task()

    def _add_task(self) -> None:
        tape = self.queue.next_tape()
        self._adding = tape is not None
        if tape:
            task = self._loop.create_task(self._write(tape))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            tape.on_cancel = task.cancel
            self._loop.call_soon(self._add_task)

    async def _write(self, tape: Tape) -> None:
        run, clock = self._run, time.perf_counter
        # A handler that never suspends must still let the loop breathe.
        deadline = clock() + SLOW_SECONDS
        for value, state, ctx in tape.attempts():
            try:
                if (returned := await run(value, state, ctx)) is not None:
                    tape.returned(returned)
            except GeneratorExit:
                raise
            except BaseException as error:
                tape.error = error
            if clock() > deadline:
                tape.cut = True
        self._finished(tape)
        self.wake()
