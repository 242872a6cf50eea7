import asyncio
import random
from datetime import timedelta

from support.embedded import refused, values_of
from support.kit_app import DAY, START, Approval, Counter, app
from tasuki import App, Ctx, Relay, State, Tasklet, change
from tasuki_controller.core.store import Batch
from tasuki_testkit.harness.disk import IndexedDisk
from tasuki_testkit.simulator.disk import FakeDisk


async def test_state_timers_and_tasks_survive(h):
    await h.call("counts", {"key": 1})
    await h.send("ticks", 86_400)
    id = await h.start(Approval, 2)
    await h.advance_clock(DAY / 2)
    await h.crash()
    assert await h.call("counts", {"key": 1}) == [2]
    assert ((await h.wait(id)).result, h.now) == ("expired", START + 2 * DAY)
    assert len(await values_of(h, "ticks")) == 2


async def test_calls_go_on_and_count_once_wherever_the_crash_falls(h):
    waiting = asyncio.create_task(h.execute(Approval, None, id="a", conversation="c"))
    await h.advance_clock(0)
    idle = asyncio.create_task(h.wait_idle("c"))
    for passes in range(12):
        calling = asyncio.create_task(h.call("counts", {"key": 1}))
        for _ in range(passes):
            await asyncio.sleep(0)
        await h.crash()
        assert await calling == [passes + 1]
    await h.signal("a", "approve")
    assert (await waiting).result == "approved"
    await idle


async def test_memory_and_unsynced_commits_are_lost(harness):
    keys = []

    class Quiet(Tasklet, name="quiet"):
        def init_state(self, key):
            return []

        async def run(self, input, state, ctx):
            state.append(input)
            ctx.set_timer("t", after=timedelta(seconds=1))

        async def on_timer(self, firing, state, ctx):
            keys.append((ctx.idempotency_key, list(state)))

    h = await harness(App(Relay.flow("quiet", Quiet())))
    await h.send("quiet", "scratch")
    await h.advance_clock(1)
    await h.crash()
    await h.advance_clock(0)
    assert keys == [(keys[0][0], ["scratch"]), (keys[0][0], [])]


async def test_new_code_migrates_what_the_old_stored(h):
    class Total(State):
        total: int = 0

        @change
        def added(self, n: int) -> None:
            self.total += n

    class Summer(Tasklet, name="counter", key_by="key", schema_version=2, min_readable_schema_version=1):
        def migrate_change(self, version, change):
            return change | {"name": "added"}

        def run(self, input: dict, state: Total, ctx: Ctx) -> None:
            state.added(10)

    await h.call("counts", {"key": 1})
    await h.crash(app=App(Relay.flow("counts", Summer())))
    await h.call("counts", {"key": 1})
    assert await h.state("counts", "counter", 1) == {"total": 11}


async def test_code_that_is_refused_raises_and_the_old_can_come_back(h):
    await h.call("counts", {"key": 1})

    class Renamed(Counter, name="renamed"):
        pass

    with refused("topology.node_has_data"):
        await h.crash(App(Relay.flow("counts", Renamed())))
    await h.crash(app)
    assert await h.call("counts", {"key": 1}) == [2]


def test_the_indexed_disk_reads_as_the_plain_one_does():
    chance, disks = random.Random(0), (IndexedDisk(), FakeDisk())

    def key(length=2):
        return bytes(chance.choices(b"abcd", k=length))

    for step in range(500):
        batch = Batch([key(1)] * (step % 13 == 0), {key(): chance.choice([None, key()]) for _ in range(3)})
        scan = key(), key(), step % 2
        for disk in disks:
            disk.write(batch)
            if step % 5 == 0:
                disk.sync()
            if step % 7 == 0:
                disk.crash()
        assert list(disks[0].scan(*scan)) == list(disks[1].scan(*scan))
