"""One controller of the cluster: a real replica, and while it owns the shard a real core and group commit.

It claims whenever it is told to, whoever else is alive, since no promise may rest on who is chosen.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import count
from random import Random

import msgspec
from google.protobuf.message import Message

from tasuki_controller.cluster.replica import Replica, Tenure
from tasuki_controller.commit import GroupCommit, LogError
from tasuki_controller.core.machine import Core, Effect, Event
from tasuki_testkit.simulator.disk import FakeDisk
from tasuki_testkit.simulator.network import End
from tasuki_testkit.simulator.system import System
from tasuki_testkit.simulator.takeover.database import Database, Line

SNAPSHOT_AFTER_ENTRIES = 20


class Killed(Exception):
    """Ends the coroutines of a process that has died."""


class FakeLocal(FakeDisk):
    def __init__(self, pause: Callable[[], Awaitable[None]]) -> None:
        super().__init__()
        self.pause = pause

    async def export(self) -> AsyncIterator[bytes]:
        await self.pause()
        data = msgspec.msgpack.encode(self.data)
        for chunk in data[:100], data[100:]:
            await self.pause()
            yield chunk

    async def replace(self, chunks: AsyncIterator[bytes]) -> None:
        data = b"".join([chunk async for chunk in chunks])
        self.crash(0)
        self.durable = msgspec.msgpack.decode(data) if data else {}
        self.data = dict(self.durable)


class Machine:
    def __init__(self, system: System, database: Database, random: Random) -> None:
        self._system, self._database, self._random = system, database, random
        self.local = FakeLocal(self._pause)
        self.should_claim = False
        self.frozen_until_ms = 0.0
        self.tenure: Tenure | None = None
        self._peers: dict[int, End] = {}
        self._numbers = count()
        self._life = 0

    def restart(self, *, loses_disk: bool = False) -> None:
        self._stop_serving()
        self._life += 1
        self.local.crash(self._random.randint(0, self.local.written - self.local.synced))
        self.local = FakeLocal(self._pause) if loses_disk else self.local
        self._spawn(self._follow())

    def _spawn(self, work: Awaitable[None]) -> None:
        async def run() -> None:
            with suppress(Killed):
                await work

        self._system.clock.spawn(run())

    async def _pause(self) -> None:
        clock, life, tenure = self._system.clock, self._life, self.tenure
        await clock.sleep(5 * self._random.random() ** 4 + max(0, self.frozen_until_ms - clock.ms))
        # The shell cancels what a tenure had in flight.
        if life != self._life or (tenure and tenure is not self.tenure):
            raise Killed

    async def _follow(self) -> None:
        counts, life = self._system.history.counts, self._life
        replica = Replica(Line(self._database, self._pause), self.local, lambda _: counts.update(["path: rebuilt"]))
        while life == self._life:
            # An idle owner finds out by looking, which in the storm is left undone, to give it time to do harm.
            if self.tenure and self.tenure.epoch != self._database.primary.epoch and not self._system.stormy:
                self._stop_serving()
            if self.tenure is None:
                with suppress(LogError):
                    await replica.catch_up()
                    if self.should_claim:
                        self._serve(await replica.claim(self._database.primary.epoch))
                        counts["path: claimed"] += 1
            await self._system.clock.sleep(self._random.uniform(5, 60))

    def _serve(self, tenure: Tenure) -> None:
        self.tenure, self.should_claim = tenure, False
        self._core = Core(tenure, self._system.clock.epoch_ms, "store", self._system.scenario.tuning, ticks=False)
        self._commit = GroupCommit(tenure)
        self._events: list[Event] = []
        self._spawn(self._shorten_log(tenure))

    def cut_off(self) -> None:
        """Its peers give it up, and it does not notice for a long time."""
        for end in self._peers.values():
            end.link.cut(self._random.uniform(0, 100), 600)

    def _stop_serving(self) -> None:
        self.tenure = None
        while self._peers:
            _, end = self._peers.popitem()
            end.open = False
            end.link.cut(self._random.uniform(0, 30), 0)

    async def _shorten_log(self, tenure: Tenure) -> None:
        while self.tenure is tenure:
            with suppress(LogError):
                await tenure.trim()
                if len(self._database.primary.entries) > SNAPSHOT_AFTER_ENTRIES:
                    await tenure.snapshot()
            await self._system.clock.sleep(30)

    def accept(self, end: End) -> None:
        if self.tenure is None:
            end.close()
        else:
            self._peers[peer := next(self._numbers)] = end
            end.receiver = partial(self._post, peer)

    def _post(self, peer: int, message: Message | None) -> None:
        if message is None:
            del self._peers[peer]
        self._events.append((peer, message))
        if len(self._events) == 1:
            self._spawn(self._turn())

    async def _turn(self) -> None:
        await self._pause()
        events, self._events = self._events, []
        self._deliver(self._commit.add(self._core.turn(events, self._system.clock.epoch_ms)))
        try:
            while self.tenure and self._commit.start_sync():
                await self.tenure.sync()
                self._deliver(self._commit.finish_sync())
        except LogError:
            self._system.history.counts["path: owner stopped"] += 1
            self._stop_serving()

    def _deliver(self, effects: list[Effect]) -> None:
        for peer, message in effects:
            if end := self._peers.get(peer):
                end.send(message)
