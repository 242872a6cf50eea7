"""The alarm follows event time, and the pages follow the clock."""

from datetime import UTC, datetime, timedelta

from incidents import Reading, app

NINE = datetime(2026, 3, 2, 9, tzinfo=UTC)


def north(minute, celsius):
    return Reading("north", NINE + timedelta(minutes=minute), celsius)


async def test_a_short_spike_opens_no_incident(harness):
    h = await harness(app, start=NINE)
    await h.send_many("watch", [north(0, 90), north(4, 60), north(30, 60)])
    await h.advance_clock(0)
    assert [task async for task in h.admin.tasks()] == []


async def test_an_incident_pages_until_the_pump_recovers_and_then_reports_the_downtime(harness):
    h = await harness(app, start=NINE)
    await h.send_many("watch", [north(0, 90), north(6, 90)])
    await h.advance_clock(timedelta(minutes=40))
    await h.crash()
    incident = (await h.state("watch", "watch", "north"))["incident"]
    await h.send("watch", north(45, 60))

    assert (await h.wait(incident)).result == 3
    assert [entry.kind async for entry in h.entries("north")] == ["paged"] * 3
    await h.drain("downtime")
    assert await h.state("downtime", "downtime", "north") == {"minutes": 40}
