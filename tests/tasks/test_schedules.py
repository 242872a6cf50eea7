"""Schedules on the real clock. Those that need days are in the controller's tests."""

import asyncio
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from support.embedded import eventually, refused, values_of
from support.payments_app import Email
from support.scripted_tasks import entries_of, noting, scripted
from tasuki import App, Next, Relay, SyncClient, Tasklet


class Copy(Tasklet, name="copy"):
    def run(self, input, state, ctx):
        ctx.emit(input)


async def test_each_tick_starts_a_task_or_sends_an_input_once_across_a_restart(embedded):
    app = App(scripted(noting("tick", Next.complete())), Relay.flow("f", Copy()), Relay.steps("s", Copy()))
    client, every_second = await embedded.start(app), "* * * * * *"
    for relay in "f", "s":
        await client.admin.add_schedule(relay, every_second, relay=relay, input=relay, missed="all")
    await client.admin.add_schedule("t", every_second, kind="job", conversation="c", missed="all")
    before = await eventually(lambda: entries_of(client, "c"))
    await embedded.restart(app)
    await anext(following := client.entries("c", start=len(before), follow=True))
    await following.aclose()
    for name in "f", "s", "t":
        await client.admin.remove_schedule(name)
    await client.wait_idle("c")
    ticks = sorted(datetime.fromisoformat(id.removeprefix("t@")) for _, id in await entries_of(client, "c"))
    assert ticks == [ticks[0] + timedelta(seconds=n) for n in range(len(ticks))]
    for relay in "f", "s":
        assert set(await values_of(client, relay)) == {relay}
    assert await client.admin.schedules() == []


async def test_a_schedule_is_listed_replaced_and_previewed_in_its_zone(embedded):
    await embedded.start(App(Email()))

    def use():
        with SyncClient(embedded.address) as client:
            client.admin.add_schedule("yearly", "0 0 1 1 *", kind=Email, input="old")
            client.admin.add_schedule("yearly", "30 9 1 7 *", kind=Email, input="new", timezone="Asia/Tokyo")
            return client.admin.schedules(), client.admin.next_ticks("yearly", 3)

    [schedule], ticks = await asyncio.to_thread(use)
    assert (schedule.kind, schedule.input, schedule.missed, schedule.last_tick) == ("app.email", "new", "latest", None)
    assert schedule.next_tick == ticks[0] > datetime.now(UTC)
    assert [f"{tick.astimezone(ZoneInfo('Asia/Tokyo')):%m-%d %H:%M}" for tick in ticks] == ["07-01 09:30"] * 3


@pytest.mark.parametrize(
    ("mistake", "code", "words"),
    [
        ({"cron": "daily"}, "schedule.invalid", "five fields"),
        ({"cron": "0 0 30 2 *"}, "schedule.invalid", "30 2"),
        ({"timezone": "Mars/Base"}, "schedule.invalid", "IANA"),
        ({"timezone": "America"}, "schedule.invalid", "IANA"),
        ({"missed": "some"}, "schedule.invalid", "'latest', 'all' or 'skip'"),
        ({"name": ""}, "schedule.invalid", "name"),
        ({"relay": "r"}, "schedule.invalid", "either"),
        ({"conversation": "task:x"}, "schedule.invalid", "expires"),
        ({"kind": "nothing"}, "task.unknown_kind", "'nothing'"),
        ({"kind": None, "relay": "nowhere"}, "relay.not_found", "'nowhere'"),
        ({"input": 5}, "input.invalid", "'app.email'"),
    ],
)
async def test_a_bad_schedule_is_refused(embedded, mistake, code, words):
    client = await embedded.start(App(Email()))
    with refused(code, words):
        await client.admin.add_schedule(**{"name": "s", "cron": "0 0 1 1 *", "kind": Email, "input": "to"} | mistake)
    with refused("schedule.not_found"):
        await client.admin.next_ticks("s")
