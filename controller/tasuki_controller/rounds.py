"""Has the shards of one controller take their turns together.

Callers that are spread over several shards are split up again at every request, and nothing else would join them, so
batches would shrink until their fixed costs took over. A round therefore waits for the last one's syncs, and then
briefly for the peers that it spoke to. If only one shard took a turn there is nothing to join, so it waits for no peer.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterable

# The most that a round waits for syncs, and for peers. A quick round waits for them only a few times its own length.
LONGEST_WAIT_SECONDS = 0.010
_LENGTHS = 3
# A client answers each shard's message with one to every shard, so its first is seldom its last.
_LINGER_SECONDS = 0.001


class Rounds:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        # With one, each turn is taken at once.
        self.shards = 0
        self._due: list[Callable[[], None]] = []
        self._awaited: set[Hashable] = set()
        self._syncs = self._spoken_to = self._turns = 0
        self._began = 0.0
        self._waiting: asyncio.Handle | None = None

    def turn_soon(self, turn: Callable[[], None]) -> None:
        if self.shards < 2:
            self._loop.call_soon(turn)
            return
        self._due.append(turn)
        if self._waiting is None:
            self._wait(0)

    def heard(self, peer: Hashable) -> None:
        if peer in self._awaited:
            self._awaited.remove(peer)
            if not (self._awaited or self._syncs):
                self._wait(_LINGER_SECONDS if self._spoken_to > 2 else 0)

    def sync_started(self) -> None:
        self._syncs += 1

    def sync_ended(self, peers: Iterable[Hashable]) -> None:
        self._syncs -= 1
        if self._waiting:
            before = len(self._awaited)
            self._awaited.update(peers if self._turns > 1 else ())
            self._spoken_to += len(self._awaited) - before
            if not self._syncs:
                self._wait(
                    min(_LENGTHS * (self._loop.time() - self._began), LONGEST_WAIT_SECONDS) * bool(self._awaited)
                )

    def _wait(self, seconds: float) -> None:
        if self._waiting:
            self._waiting.cancel()
        self._waiting = self._loop.call_later(seconds, self._run) if seconds else self._loop.call_soon(self._run)

    def _run(self) -> None:
        due, self._due, self._waiting = self._due, [], None
        self._began, self._spoken_to, self._turns = self._loop.time(), 0, len(due)
        self._awaited.clear()
        for turn in due:
            turn()
        if self._syncs and due:
            self._wait(LONGEST_WAIT_SECONDS)
