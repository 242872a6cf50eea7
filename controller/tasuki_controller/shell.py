"""Runs the core on an event loop: gathers events into turns, syncs, and delivers the effects."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tasuki_controller.commit import CommitLog, DiskError, GroupCommit, LogError
from tasuki_controller.core.machine import Core, Effect
from tasuki_controller.core.model import Peer
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.rounds import Rounds
from tasuki_controller.switchboard import Switchboard
from tasuki_proto import tracing
from tasuki_proto.errors import TasukiError
from tasuki_proto.ids import new_store_id
from tasuki_proto.v1.client_pb2 import SessionResponse

T = TypeVar("T")

# Past this many turns behind one sync, streams are not read until the disk catches up.
MAX_UNSYNCED_TURNS = 64

log = logging.getLogger("tasuki.controller")


class Shell(Switchboard):
    def __init__(
        self, commits: CommitLog, tuning: Tuning, shard: int = 0, shards: int = 1, rounds: Rounds | None = None
    ) -> None:
        super().__init__()
        self._loop = asyncio.get_running_loop()
        self._log, self._rounds = commits, rounds if shards > 1 else None
        self._core = Core(commits, _now_ms(), new_store_id(), tuning, shard=shard, shards=shards)
        # For reading only, and only on the loop.
        self.world = self._core.world
        self._commit = GroupCommit(commits)
        self._syncing: asyncio.Future[None] | None = None
        self._sync_started = 0.0
        self._turn_is_due, self._guarded_turn = False, partial(self._guarded, self._turn)
        self._alarm: tuple[int, asyncio.TimerHandle] | None = None
        self.disk_keeps_up = asyncio.Event()
        self.disk_keeps_up.set()
        # Done once the shell has stopped for good, with the error if that was the cause.
        self.stopped: asyncio.Future[Exception | None] = self._loop.create_future()
        self._spans = None
        if tracer := tracing.tracer():
            from tasuki_controller.spans import Spans

            self._spans = Spans(tracer)
            # As a peer, it hears of a turn when that is durable.
            self._spans_effect: Effect = self.connect(self._spans.durable), SessionResponse()
        self._turn_soon()

    def stop(self, cause: Exception | None = None) -> None:
        """Write and say nothing more."""
        if not self.stopped.done():
            self.stopped.set_result(cause)
            if self._syncing:
                self._syncing.cancel()
            if self._alarm:
                self._alarm[1].cancel()

    async def wait(self) -> None:
        """Returns when it is stopped. If it has failed, raises `DiskError`, `LogError` or `TasukiError`."""
        if error := await asyncio.shield(self.stopped):
            raise error

    def _heard(self, peer: Peer) -> None:
        self._turn_soon()
        if self._rounds:
            self._rounds.heard((self, peer))

    def _turn_soon(self) -> None:
        if not self._turn_is_due:
            self._turn_is_due = True
            (self._rounds.turn_soon if self._rounds else self._loop.call_soon)(self._guarded_turn)

    def _guarded(self, step: Callable[[], T]) -> T | None:
        """After any failure, memory may be ahead of the disk, so the only safe course is to recover from the disk."""
        try:
            return None if self.stopped.done() else step()
        except Exception as error:
            self.stop(_cause(error))
            return None

    def _turn(self) -> None:
        self._turn_is_due = False
        events = self._take_events()
        start = time.perf_counter()
        if self._spans:
            self._spans.before_turn(events)
        turn = self._core.turn(events, _now_ms())
        # A large message is let go before its batch is copied to the disk.
        del events
        if self._spans and self._spans.after_turn(turn.effects):
            turn.effects.insert(0, self._spans_effect)
        ready = self._commit.add(turn)
        self.world.meters.time("turn.duration", (), (time.perf_counter() - start) * 1000)
        self._deliver(ready)
        self._sync()
        for notice in turn.notices:
            log.warning("%s", notice)
        if self._commit.unsynced_turns >= MAX_UNSYNCED_TURNS:
            self.disk_keeps_up.clear()
        if self._alarm is None or turn.wake_at_ms < self._alarm[0]:
            if self._alarm:
                self._alarm[1].cancel()
            self._alarm = turn.wake_at_ms, self._loop.call_later(turn.wake_at_ms / 1000 - time.time(), self._ring)

    def _ring(self) -> None:
        self._alarm = None
        self._turn_soon()

    def _sync(self) -> None:
        if not (self._commit.is_sync_due and self._commit.start_sync()):
            return
        self.disk_keeps_up.set()
        self._sync_started = time.perf_counter()
        if (waiting := self._log.sync()) is None:
            self._finish_sync()
        else:
            self._syncing = asyncio.ensure_future(waiting)
            self._syncing.add_done_callback(self._synced)
            if self._rounds:
                self._rounds.sync_started()

    def _synced(self, syncing: asyncio.Future[None]) -> None:
        released = self._guarded(partial(self._sync_again, syncing)) or []
        if self._rounds:
            self._rounds.sync_ended((self, peer) for peer, _ in released)

    def _sync_again(self, ended: asyncio.Future[None]) -> list[Effect]:
        ended.result()
        released = self._finish_sync()
        self._sync()
        return released

    def _finish_sync(self) -> list[Effect]:
        self.world.meters.time("sync.duration", (), (time.perf_counter() - self._sync_started) * 1000)
        self._deliver(effects := self._commit.finish_sync())
        return effects

    def _deliver(self, effects: list[Effect]) -> None:
        for peer, message in effects:
            if deliver := self._peers.get(peer):
                if isinstance(message, SessionResponse):
                    message.quick_sync = self._log.is_quick
                deliver(message)


def _cause(error: Exception) -> Exception:
    if isinstance(error, DiskError | LogError):
        return error
    log.error("the controller has failed", exc_info=error)
    message = f"the controller stopped: {error}. All that it acknowledged is stored; fix the cause and restart."
    return TasukiError("storage.failed", message)


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
