"""Spaces out the small messages of a session, while the controller is not known to keep up with them.

A message costs the controller a turn, and often a sync. Small ones that come faster than that would queue on the way,
where nothing can merge them. A word on any ticket shows that all messages up to that one have been read.
"""

import asyncio
from collections import deque
from collections.abc import Callable

from tasuki_proto.v1 import client_pb2 as pb

# Fewer operations than this are not worth a message of their own, if they could have company.
SMALLEST_BATCH = 16
# A few callers keep this many messages on their way, and a pause would only slow them.
_FREE_MESSAGES = 3
_LONGEST_PAUSE_MS = 10


class Pace:
    def __init__(self, go_on: Callable[[], object]) -> None:
        """`go_on` is called when a pause may be over."""
        self._loop, self._go_on = asyncio.get_running_loop(), go_on
        # The first tickets of the latest messages that may be unread.
        self._unread = deque[int](maxlen=_FREE_MESSAGES + _LONGEST_PAUSE_MS)
        self._sent_at = 0.0
        self._pause: asyncio.TimerHandle | None = None

    def pauses(self) -> bool:
        """Whether a small message must wait. Each further unread one adds a millisecond to the gap."""
        if self._pause is None and (gap_ms := len(self._unread) - _FREE_MESSAGES) > 0:
            # The loop's timers go by whole milliseconds.
            left_ms = gap_ms - int(1000 * (self._loop.time() - self._sent_at))
            self._pause = self._loop.call_later(left_ms / 1000, self._end_pause) if left_ms > 0 else None
        return self._pause is not None

    def sent(self, first_ticket: int) -> None:
        self._unread.append(first_ticket)
        self._sent_at = self._loop.time()

    def heard(self, response: pb.SessionResponse) -> None:
        # Tickets mostly come in order, and one that is missed costs only a longer pause.
        for ticket in response.answered[-1:] or response.accepted[-1:] or [it.ticket for it in response.refusals[-1:]]:
            while self._unread and self._unread[0] <= ticket:
                self._unread.popleft()
        self._end_pause()

    def _end_pause(self) -> None:
        if self._pause:
            self._pause.cancel()
            self._pause = None
            self._go_on()
