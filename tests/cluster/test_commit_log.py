"""The contract of a `CommitLog`, for the embedded one, PostgreSQL's and the simulator's."""

import asyncio
import random
import shutil
from contextlib import ExitStack, closing

import pytest

from support.postgres import needs_postgres
from tasuki_controller import recovery
from tasuki_controller.cluster import registry, replica
from tasuki_controller.cluster.local import RocksLocal
from tasuki_controller.cluster.postgres import Link
from tasuki_controller.cluster.postgres_log import PostgresLog
from tasuki_controller.core.store import Batch
from tasuki_controller.embedded_log import EmbeddedLog
from tasuki_testkit.simulator.disk import FakeDisk

KEYS = [bytes([table, number]) for table in b"abc" for number in range(6)]


class Lives:
    """Each `restart` gives the log as the next controller finds it, with nothing closed first."""

    def __init__(self, stack, directory, url):
        self.stack, self.directory, self.url, self.count = stack, directory, url, 0
        self.fake = FakeDisk()

    async def simulated(self):
        self.fake.crash(0)
        return self.fake

    async def embedded(self):
        old, new = self.directory / str(self.count), self.directory / str(self.count + 1)
        self.count += 1
        if old.exists():
            shutil.copytree(old, new)
        return self.stack.enter_context(closing(EmbeddedLog(self.stack.enter_context(recovery.open_disk(new)))))

    async def postgres(self):
        """On a new disk, and every other time from a snapshot."""
        link = self.stack.enter_context(closing(Link(self.url, 30)))
        await registry.found(link, 1)
        if self.count % 2:
            await self.tenure.snapshot()
            await self.tenure.trim()
        local = self.stack.enter_context(closing(RocksLocal(self.directory / str(self.count))))
        self.tenure = await replica.Replica(PostgresLog(0, "member", link, link, link), local, print).claim(self.count)
        self.count += 1
        return self.tenure


@pytest.fixture(params=["simulated", "embedded", pytest.param("postgres", marks=needs_postgres)])
def where(request):
    return request.param, request.getfixturevalue("url") if request.param == "postgres" else None


@pytest.fixture
async def restart(where, tmp_path, monkeypatch):
    monkeypatch.setattr(replica, "ENTRY_BYTES", 40)
    with ExitStack() as stack:
        yield getattr(Lives(stack, tmp_path, where[1]), where[0])


def random_batch(choose):
    wipes = [bytes([choose.choice(b"abc")])] if choose.random() < 0.15 else []
    return Batch(wipes, {key: choose.choice([None, b"", choose.randbytes(9)]) for key in choose.sample(KEYS, 4)})


def after(data, batch):
    kept = {key: value for key, value in data.items() if not key.startswith(tuple(batch.wipes))}
    return {key: value for key, value in (kept | batch.writes).items() if value is not None}


def assert_reads(log, data, choose):
    assert log.get_many(KEYS) == [data.get(key) for key in KEYS]
    start, end = sorted(choose.sample(KEYS, 2))
    within = sorted(pair for pair in data.items() if start <= pair[0] < end)
    assert list(log.scan(start, end)) == within == list(log.scan(start, end, True))[::-1]


async def test_reads_see_every_write_and_a_restart_keeps_a_prefix_with_all_that_was_synced(restart):
    choose, states = random.Random(0), [{}]
    for _ in range(6):
        log = await restart()
        found = dict(log.scan(b"a", b"d"))
        assert found in states
        # From the last that is known to be durable.
        states = [found]
        for _ in range(40):
            log.write(batch := random_batch(choose))
            states.append(after(states[-1], batch))
            assert_reads(log, states[-1], choose)
            if choose.random() < 0.3:
                await (log.sync() or asyncio.sleep(0))
                del states[:-1]
                assert_reads(log, states[-1], choose)


async def test_writes_go_on_during_a_sync(restart):
    choose, log, data = random.Random(1), await restart(), {}
    for _ in range(30):
        syncing = asyncio.ensure_future(log.sync() or asyncio.sleep(0))
        await asyncio.sleep(0)
        log.write(batch := random_batch(choose))
        assert_reads(log, data := after(data, batch), choose)
        await syncing
        assert_reads(log, data, choose)
    await (log.sync() or asyncio.sleep(0))
    assert_reads(await restart(), data, choose)
