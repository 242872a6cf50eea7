"""Keeps the event loop awake for a moment, when a peer is about to answer.

A loop that sleeps gives its core to the peer, and comes back to cold caches. That is a seventh of a lone call's time.
"""

import asyncio
import os
import time

# On a single core, or with no way to give way to other work, it would only hold the peer up.
CAN_HELP = (os.cpu_count() or 1) > 1 and hasattr(os, "sched_yield")


class Polling:
    """For one stream. It polls only after the peer's last answer came in time, so slow and idle peers cost nothing."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._call_soon = seconds if CAN_HELP else 0, asyncio.get_running_loop().call_soon
        self._until = 0.0
        self._is_prompt = self._is_polling = False

    def sent(self) -> None:
        self._until = time.perf_counter() + self._seconds
        if self._is_prompt and not self._is_polling:
            self._poll()

    def heard(self) -> None:
        if self._until:
            self._is_prompt, self._until = time.perf_counter() < self._until, 0.0

    def _poll(self) -> None:
        # While a callback is ready, the loop looks for I/O without sleeping.
        self._is_polling = time.perf_counter() < self._until
        if self._is_polling:
            os.sched_yield()
            self._call_soon(self._poll)
        elif self._until:
            self._is_prompt = False
