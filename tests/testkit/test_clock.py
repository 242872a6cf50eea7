"""What `advance_clock` runs."""

from datetime import timedelta

import pytest

from support.embedded import collect, refused, values_of
from support.kit_app import DAY, START, Approval, Counter
from tasuki import App, Relay, Tasklet
from tasuki_controller.core.machine import Core

START_MS = int(START.timestamp() * 1000)


async def test_timers_fire_in_order_each_at_its_time_and_never_early(h):
    await h.send("ticks", 10)
    await h.advance_clock(29.999)
    assert [record.value - START_MS async for record in h.read("ticks")] == [10_000, 20_000]
    await h.advance_clock(timedelta(milliseconds=1))
    assert len(await collect(h.read("ticks"))) == 3
    assert h.now == START + timedelta(seconds=30)


async def test_a_long_advance_takes_few_turns(h, monkeypatch):
    id = await h.start(Approval, 30)
    turns, turn = [], Core.turn
    monkeypatch.setattr(Core, "turn", lambda *arguments: turns.append(1) or turn(*arguments))
    await h.advance_clock(30 * DAY)
    assert (await h.get(id)).outcome.result == "expired"
    assert len(turns) < 30


async def test_a_schedule_ticks_every_time(h):
    await h.admin.add_schedule("daily", "0 9 * * *", relay="counts", input={"key": 1}, missed="skip")
    await h.advance_clock(30 * DAY)
    assert await h.state("counts", "counter", 1) == {"count": 30}


async def test_what_is_old_expires(harness):
    class Forgetful(Counter, idle_ttl_seconds=3600):
        pass

    h = await harness(App(Approval(), Relay.flow("counts", Forgetful())))
    task = await h.execute(Approval, 1)
    await h.send_many("counts", [{"key": key} for key in range(20_000)], ids=map(str, range(20_000)))
    await h.advance_clock(3599)
    assert await h.state("counts", "counter", 19_999) == {"count": 1}
    await h.advance_clock(8 * DAY)
    assert await collect(h.cells("counts", "counter")) == []
    assert await h.get(task.id) is None
    assert await h.call("counts", {"key": 0}, id="19999") == [1]
    assert await values_of(h, "counts") == [1]


async def test_an_idle_watermark_follows_the_clock(harness):
    class Closer(Tasklet, name="closer", watermark_idle_seconds=60, max_lateness_seconds=5):
        def event_time(self, input):
            return input

        def run(self, input, state, ctx):
            ctx.set_event_timer("close", at=input + 3_600_000)

        def on_timer(self, firing, state, ctx):
            ctx.emit("closed")

    h = await harness(App(Relay.flow("windows", Closer())), start=START)
    await h.send("windows", START_MS)
    assert (await anext(h.read("windows", follow=True))).value == "closed"
    assert h.now == START + timedelta(hours=1, seconds=5)


async def test_a_runs_deadline_passes(harness):
    h = await harness(App(Relay.steps("saga", Counter())), start=START)
    await h.admin.pause_relay("saga")
    outcome = await h.run("saga", {"key": 1}, deadline_seconds=600)
    assert (outcome.error.code, h.now) == ("run.deadline", START + timedelta(minutes=10))


@pytest.mark.parametrize("by", [-1, -DAY, "1h", None, float("nan"), float("inf")])
async def test_only_a_duration_will_do(h, by):
    with refused("request.invalid", "timedelta or seconds"):
        await h.advance_clock(by)
