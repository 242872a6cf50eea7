"""A primary and its synchronous standby, and a controller's faulty line to them."""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from copy import copy
from random import Random
from typing import TypeVar

from tasuki_controller.cluster.log import Page, Place
from tasuki_controller.commit import LogError
from tasuki_testkit.simulator.clock import Clock
from tasuki_testkit.simulator.takeover.memory_log import MemoryLog

T = TypeVar("T")

_FATES = "is lost", "lands late", "lands", "lands on the primary alone"


class Database:
    def __init__(self, clock: Clock, random: Random, counts: Counter[str]) -> None:
        self.clock, self.random, self.counts = clock, random, counts
        self.primary = MemoryLog(random.choice([1, 3, 1000]))
        self.replicate()
        # Of each statement.
        self.fault_chance = 0.0
        # The standby is out of reach, and is about to be promoted.
        self.is_split = False

    def replicate(self) -> None:
        self._standby = _copy(self.primary)

    def fail_over(self) -> None:
        self.counts["path: unreplicated entry lost"] += self.primary.tail != self._standby.tail
        self.primary, self.is_split = _copy(self._standby), False

    def split(self) -> None:
        if not self.is_split:
            self.is_split = True
            self.clock.after(self.random.uniform(0, 100), self.fail_over)


def _copy(log: MemoryLog) -> MemoryLog:
    twin = copy(log)
    twin.entries, twin.snapshots = dict(log.entries), list(log.snapshots)
    return twin


class Line:
    """A `SharedLog`. `pause` waits for some time, and for longer if the caller's process is frozen."""

    def __init__(self, database: Database, pause: Callable[[], Awaitable[None]]) -> None:
        self._database, self._pause = database, pause

    async def _write(self, name: str, statement: Callable[[MemoryLog], Awaitable[T]]) -> T:
        database = self._database
        await self._pause()
        if database.random.random() < database.fault_chance / 3:
            database.split()
        if database.is_split or database.random.random() < database.fault_chance:
            fate = _FATES[-1] if database.is_split else database.random.choice(_FATES)
            database.counts[f"fault: {name} {fate}"] += 1
            if fate == "lands late":
                database.clock.spawn(self._land_late(statement))
            elif fate != "is lost":
                await statement(database.primary)
                if fate == "lands":
                    database.replicate()
            raise LogError("the outcome is unknown")
        result = await statement(database.primary)
        database.replicate()
        await self._pause()
        return result

    async def _land_late(self, statement: Callable[[MemoryLog], Awaitable[T]]) -> None:
        await self._database.clock.sleep(self._database.random.uniform(0, 100))
        with suppress(LogError):
            await statement(self._database.primary)

    async def claim(self, epoch: int) -> Place:
        return await self._write("claim", lambda log: log.claim(epoch))

    async def append(self, epoch: int, tail: int, data: bytes) -> None:
        await self._write("append", lambda log: log.append(epoch, tail, data))

    async def save_snapshot(self, epoch: int, position: int, chunks: AsyncIterator[bytes]) -> None:
        async def uploaded() -> AsyncIterator[bytes]:
            for chunk in whole:
                yield chunk

        whole = [chunk async for chunk in chunks]
        await self._write("snapshot", lambda log: log.save_snapshot(epoch, position, uploaded()))

    async def trim(self) -> None:
        await self._write("trim", lambda log: log.trim())

    async def read(self, after: int) -> Page:
        await self._pause()
        page = await self._database.primary.read(after)
        await self._pause()
        return page

    async def load_snapshot(self) -> AsyncIterator[bytes]:
        async for chunk in self._database.primary.load_snapshot():
            await self._pause()
            yield chunk
