"""Threads that take jobs while there are any, then wait to be woken, and end if they are not."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

IDLE_SECONDS = 30

J = TypeVar("J")


class Crew(Generic[J]):
    def __init__(self, name: str, lock: threading.Lock, take: Callable[[], J | None], do: Callable[[J], None]) -> None:
        """`take` is called with `lock` held, and `do` without it."""
        self._name, self._lock, self._take, self._do = name, lock, take, do
        # Each idle thread waits on its own lock; the most recent is woken first.
        self._idle: list[threading.Lock] = []
        self.busy = 0

    def add(self, count: int) -> None:
        """Put `count` more threads to work. Call with the lock held."""
        for _ in range(count):
            self.busy += 1
            if self._idle:
                self._idle.pop().release()
            else:
                threading.Thread(target=self._work, name=self._name, daemon=True).start()

    def _work(self) -> None:
        signal = threading.Lock()
        signal.acquire()
        while True:
            with self._lock:
                job = self._take()
                if job is None:
                    self.busy -= 1
                    self._idle.append(signal)
            if job is not None:
                self._do(job)
            elif not signal.acquire(timeout=IDLE_SECONDS):
                with self._lock:
                    if signal in self._idle:
                        self._idle.remove(signal)
                        return
                signal.acquire()
