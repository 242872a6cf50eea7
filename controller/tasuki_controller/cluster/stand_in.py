"""Beats for a controller whose loop is in a long turn.

Otherwise it would be replaced before that turn was committed, and its successor would be given the same work, for ever.
A process that is killed, frozen or cut off is as silent as before.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from tasuki_controller.cluster import registry
from tasuki_controller.cluster.postgres import Link
from tasuki_controller.commit import LogError
from tasuki_proto.errors import TasukiError

# A loop that is away for longer is taken to have hung.
LONGEST_TURN_SECONDS = 60.0


class StandIn:
    def __init__(self, new_link: Callable[[], Link], member: str, beat_seconds: float) -> None:
        self._new_link, self._member, self._beat_seconds = new_link, member, beat_seconds
        self._ended = threading.Event()
        self.relieve()

    def relieve(self) -> None:
        """The loop is about to beat for itself."""
        self._relieved = time.monotonic()

    @contextmanager
    def watching(self) -> Iterator[None]:
        threading.Thread(target=self._watch, name="tasuki-beat", daemon=True).start()
        try:
            yield
        finally:
            self._ended.set()

    def _is_needed(self) -> bool:
        away_seconds = time.monotonic() - self._relieved
        return 2 * self._beat_seconds < away_seconds < LONGEST_TURN_SECONDS and not self._ended.is_set()

    def _watch(self) -> None:
        while not self._ended.wait(self._beat_seconds):
            if self._is_needed():
                asyncio.run(self._beat())

    async def _beat(self) -> None:
        # The loop will meet the same trouble, and report it.
        with closing(self._new_link()) as link, suppress(LogError, TasukiError):
            while self._is_needed():
                await registry.beat_again(link, self._member)
                await asyncio.sleep(self._beat_seconds)
