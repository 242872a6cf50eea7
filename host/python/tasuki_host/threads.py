"""Calls a `def` handler on as few threads as keep its Cells moving.

One thread takes a whole batch of cheap inputs, with no hand-over between them. When the threads block, more are
added. When they compute, more would only fight the I/O loop for the GIL; how late the loop's tick is tells which.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

from tasuki_host.attachment import WorkQueue
from tasuki_host.crew import Crew
from tasuki_host.tape import Tape

# Slower than this per input, and other Cells should not wait in line.
QUICK_SECONDS = 0.0002
# A tick is later than this when a thread is computing, and than the second when several are.
GIL_BUSY_SECONDS = 0.003
GIL_CROWDED_SECONDS = 0.015


class Threads:
    def __init__(self, run: Callable[..., Any], finished: Callable[[Tape], None], most: int) -> None:
        """`finished` is called on the worker's thread."""
        self.queue = WorkQueue()
        self._run, self._finished, self._most = run, finished, most
        self._lock = threading.Lock()
        self._crew = Crew("tasuki-handler", self._lock, self._take, self._write)
        self._writing: set[Tape] = set()
        # Attempts that lost their lease with the stream, and when they will have outlasted their timeout.
        self._abandoned: dict[Tape, float] = {}
        self._wanted = 1
        self._inputs_done = self._inputs_at_tick = 0

    def hung(self) -> int:
        """Attempts that are past their timeout and have not returned."""
        with self._lock:
            now = time.monotonic()
            return sum(tape.cancelled and self._abandoned.get(tape, now) <= now for tape in self._writing)

    def abandon(self, shard: int, timeout_seconds: float) -> bool:
        """Call before a shard's attempts are cancelled through no fault of theirs. Returns whether there are any."""
        with self._lock:
            running = [tape for tape in self._writing if tape.batch.shard == shard and not tape.cancelled]
            self._abandoned |= dict.fromkeys(running, time.monotonic() + timeout_seconds)
        return bool(running)

    def wake(self) -> None:
        with self._lock:
            room = min(self._wanted + self._stuck(), self._most) - self._crew.busy
            self._crew.add(min(room, self.queue.waiting_runs()) if room > 0 else 0)

    def tick(self, elapsed: float, lateness: float) -> None:
        done = self._inputs_done + sum(tape.inputs_done for tape in tuple(self._writing))
        progress, self._inputs_at_tick = done - self._inputs_at_tick, done
        if lateness > GIL_CROWDED_SECONDS:
            self._wanted = max(1, self._wanted // 2)
        elif self.queue.waiting_runs():
            if progress * QUICK_SECONDS < elapsed * max(1, self._crew.busy):
                self._wanted = min(self._wanted * (2 if lateness > GIL_BUSY_SECONDS else 4), self._most)
            self.wake()

    def _stuck(self) -> int:
        """The tapes being written that no longer keep pace. Call with the lock held."""
        return sum([tape.slow or tape.cancelled for tape in self._writing])

    def _take(self) -> Tape | None:
        excess = len(self._writing) - self._wanted
        tape = self.queue.next_tape() if excess < 0 or excess < self._stuck() else None
        if tape:
            self._writing.add(tape)
        return tape

    def _write(self, tape: Tape) -> None:
        run, start = self._run, time.perf_counter()
        for value, state, ctx in tape.attempts():
            try:
                if (returned := run(value, state, ctx)) is not None:
                    tape.returned(returned)
            except BaseException as error:
                tape.error = error
        with self._lock:
            self._writing.remove(tape)
            self._abandoned.pop(tape, None)
            self._inputs_done += tape.inputs_done
            if time.perf_counter() - start < QUICK_SECONDS * tape.inputs_done:
                self._wanted = max(1, self._wanted // 2)
        self._finished(tape)
