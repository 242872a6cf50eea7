"""Event time moves with the inputs, and with `advance`. The clock plays no part."""

from datetime import UTC, datetime, timedelta

import pytest

from sensors import Reading, app

NINE = datetime(2026, 3, 2, 9, tzinfo=UTC)


def kiln(minute, celsius):
    return Reading("kiln", NINE + timedelta(minutes=minute), celsius)


async def values(h, output):
    await h.drain("sensors")
    return [record.value async for record in h.read("sensors", output)]


@pytest.fixture
async def h(harness):
    return await harness(app, start=NINE)


async def test_a_window_closes_once_its_lateness_has_passed(h):
    await h.send_many("sensors", [kiln(1, 600), kiln(6, 700), kiln(4, 650)])
    assert await values(h, "peaks") == []
    await h.crash()
    await h.send("sensors", kiln(7, 710))
    assert await values(h, "peaks") == [{"sensor": "kiln", "from": "09:00", "peak": 650}]


async def test_a_reading_for_a_closed_window_is_late(h):
    await h.send_many("sensors", [kiln(9, 700), kiln(1, 600)])
    assert [reading["celsius"] for reading in await values(h, "late")] == [600]


async def test_ten_silent_minutes_ring_the_alarm(h):
    await h.send("sensors", kiln(0, 600))
    await h.advance("sensors", NINE + timedelta(minutes=9))
    assert await values(h, "alarms") == []
    await h.advance("sensors", NINE + timedelta(minutes=10))
    assert await values(h, "alarms") == [{"sensor": "kiln", "silent_since": "09:00"}]
