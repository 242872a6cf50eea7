"""The core on the test's event loop, with a disk in memory and a clock that moves only when told to."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from functools import partial

from google.protobuf.message import Message

from tasuki_controller.commit import GroupCommit
from tasuki_controller.core.machine import Core, sweep
from tasuki_controller.core.model import Peer, World
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.switchboard import Switchboard
from tasuki_proto.errors import TasukiError
from tasuki_testkit.harness.disk import IndexedDisk

# Small work would wait for a clock that stands still. That clock is exact, so an advance of a day ends a sleep of one.
_TUNING = Tuning(gather_ms=0, clock_lag_ms=0)

log = logging.getLogger("tasuki.controller")


class VirtualController(Switchboard):
    def __init__(self, now_ms: int) -> None:
        super().__init__()
        self.now_ms = now_ms
        # Called after each turn.
        self.on_turn: Callable[[], None] = lambda: None
        self.turns = 0
        self.turn_is_due = False
        # What the core raised. It takes no more turns until it has crashed and recovered.
        self.failure: Exception | None = None
        self._loop = asyncio.get_running_loop()
        self._disk = IndexedDisk()
        self._unanswered: dict[Peer, Message] = {}
        self.crash()

    @property
    def world(self) -> World:
        return self._core.world

    def crash(self) -> None:
        """Recover from what was synced. Streams go dead without a word; requests are made again, as a client would."""
        self._disk.crash()
        self._core = Core(self._disk, self.now_ms, secrets.token_hex(8), _TUNING, ticks=False)
        self._commit = GroupCommit(self._disk)
        self._peers = {peer: self._peers[peer] for peer in self._unanswered}
        self._events = list(self._unanswered.items())
        self.failure = None
        self._turn_soon()

    def move_clock(self, to_ms: int) -> None:
        self.now_ms = max(self.now_ms, to_ms)
        self.world.at(0, partial(_sweep_all, self.world))
        self._turn_soon()

    async def ask(self, request: Message) -> Message:
        answers: asyncio.Queue[Message | TasukiError] = asyncio.Queue()

        def deliver(answer: Message | TasukiError) -> None:
            self._unanswered.pop(peer, None)
            answers.put_nowait(answer)

        peer = self.connect(deliver)
        self._unanswered[peer] = request
        self.post(peer, request)
        try:
            answer = await answers.get()
        finally:
            self._unanswered.pop(peer, None)
            self.disconnect(peer)
        if isinstance(answer, TasukiError):
            raise answer
        return answer

    def _heard(self, peer: Peer) -> None:
        self._turn_soon()

    def _turn_soon(self) -> None:
        if not self.turn_is_due:
            self.turn_is_due = True
            self._loop.call_soon(self._guarded_turn)

    def _guarded_turn(self) -> None:
        self.turn_is_due = False
        try:
            if self.failure is None:
                self._turn()
        except Exception as error:
            self.failure = error
        self.turns += 1
        self.on_turn()

    def _turn(self) -> None:
        turn = self._core.turn(self._take_events(), self.now_ms)
        effects = self._commit.add(turn)
        # As in the real shell, writes that nobody has been told of stay unsynced for a while. A crash loses them.
        if self._commit.is_sync_due and self._commit.start_sync():
            self._disk.sync()
            effects = [*effects, *self._commit.finish_sync()]
        for peer, message in effects:
            if deliver := self._peers.get(peer):
                deliver(message)
        for notice in turn.notices:
            log.warning("%s", notice)
        if turn.wake_at_ms <= self.now_ms:
            self._turn_soon()


def _sweep_all(world: World) -> None:
    if sweep(world):
        world.at(world.now_ms, partial(_sweep_all, world))
