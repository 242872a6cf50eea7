"""The contract of a `SharedLog`, for PostgreSQL's and the simulator's."""

import asyncio
from contextlib import ExitStack, closing

import pytest

from support.embedded import collect
from support.postgres import needs_postgres
from tasuki_controller.cluster import registry
from tasuki_controller.cluster.log import Entry, Fenced, Page, Place
from tasuki_controller.cluster.postgres import Link
from tasuki_controller.cluster.postgres_log import PAGE_BYTES, PostgresLog
from tasuki_controller.commit import LogError
from tasuki_testkit.simulator.takeover.memory_log import MemoryLog


@pytest.fixture(params=["memory", pytest.param("postgres", marks=needs_postgres)])
def where(request):
    return request.getfixturevalue("url") if request.param == "postgres" else None


@pytest.fixture
async def logs(where):
    """Two controllers' views of one shard's log, and the log of another shard."""
    if where is None:
        yield (log := MemoryLog(2)), log, MemoryLog()
        return
    with ExitStack() as stack:
        links = [stack.enter_context(closing(Link(where, 30))) for _ in range(3)]
        await asyncio.gather(*(registry.found(link, 2) for link in links))
        yield [PostgresLog(shard, "member", link, link, link) for shard, link in zip((0, 0, 1), links, strict=True)]


async def chunks(*values):
    for value in values:
        yield value


async def test_entries_are_read_in_order_with_their_epochs(logs):
    one, two, other = logs
    assert await one.claim(0) == Place(0, 0)
    await one.append(1, 0, b"a")
    await one.append(1, 1, b"")
    assert await two.claim(1) == Place(1, 1)
    await two.append(2, 1, b"b")
    entries = [Entry(Place(0, 0), Place(1, 1), b"a"), Entry(Place(1, 1), Place(2, 2), b"b")]
    for after in 0, 1, 2, 3:
        assert await one.read(after) == Page(entries[after:], Place(2, 2))
    assert await other.read(0) == Page([], Place())


async def test_only_the_last_claim_can_append_or_confirm_and_only_at_the_tail(logs):
    one, two, _ = logs
    await one.claim(0)
    await two.claim(1)
    await two.append(2, 0, b"a")
    for epoch, tail in (1, 0), (1, 1), (2, 0), (2, 2), (3, 1):
        for data in b"b", b"":
            with pytest.raises(Fenced):
                await one.append(epoch, tail, data)
    assert (await one.read(0)).tail == Place(1, 2)


async def test_of_two_claims_from_one_epoch_one_wins(logs):
    for epoch in range(10):
        outcomes = await asyncio.gather(logs[0].claim(epoch), logs[1].claim(epoch), return_exceptions=True)
        assert sorted(type(outcome).__name__ for outcome in outcomes) == ["Fenced", "Place"]


async def test_an_append_that_races_a_claim_is_in_its_tail_or_is_fenced(logs):
    one, two, _ = logs
    for epoch in range(0, 40, 2):
        tail = (await one.claim(epoch)).position
        racing = one.append(epoch + 1, tail, b"a"), two.claim(epoch + 1)
        appended, claimed = await asyncio.gather(*racing, return_exceptions=True)
        assert claimed.position == tail + (appended is None) == (await one.read(0)).tail.position


async def test_pages_are_bounded_and_never_empty_before_the_tail(logs):
    log = logs[0]
    await log.claim(0)
    for tail in range(3):
        await log.append(1, tail, bytes(PAGE_BYTES + 1))
    assert 1 <= len((await log.read(0)).entries) < 3


async def test_a_trim_takes_only_what_a_snapshot_covers(logs):
    one, two, _ = logs
    await one.claim(0)
    for tail in range(3):
        await one.append(1, tail, b"a")
    await one.trim()
    assert (await two.read(0)).entries and await collect(two.load_snapshot()) == []
    await one.save_snapshot(1, 2, chunks(b"x", b"y"))
    await one.trim()
    assert await collect(two.load_snapshot()) == [b"x", b"y"]
    assert [len((await two.read(after)).entries) for after in range(4)] == [0, 0, 1, 0]


async def test_a_snapshot_that_is_fenced_or_cut_short_replaces_nothing(logs):
    async def broken():
        yield b"z"
        raise OSError

    one, two, _ = logs
    await one.claim(0)
    await one.append(1, 0, b"a")
    await one.save_snapshot(1, 0, chunks(b"x"))
    with pytest.raises(OSError):
        await one.save_snapshot(1, 1, broken())
    await two.claim(1)
    with pytest.raises(Fenced):
        await one.save_snapshot(1, 1, chunks(b"y"))
    await two.trim()
    assert await collect(two.load_snapshot()) == [b"x"] and (await two.read(0)).entries


async def test_a_snapshot_that_is_trimmed_as_it_is_read_does_not_pass_for_whole(logs):
    one, two, _ = logs
    await one.claim(0)
    await one.save_snapshot(1, 0, chunks(b"x", b"y"))
    reading = two.load_snapshot()
    assert await anext(reading) == b"x"
    await one.save_snapshot(1, 0, chunks(b"v", b"w"))
    await one.trim()
    with pytest.raises(LogError):
        await anext(reading)
