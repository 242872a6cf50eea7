"""Appends that share a statement are still judged shard by shard."""

import asyncio
from contextlib import ExitStack, closing

import asyncpg
import pytest

from support.embedded import eventually
from support.postgres import needs_postgres
from tasuki_controller.cluster import registry
from tasuki_controller.cluster.appends import SHARED_BYTES, SharedAppends
from tasuki_controller.cluster.log import Entry, Fenced, Page, Place
from tasuki_controller.cluster.postgres import Link
from tasuki_controller.cluster.postgres_log import PostgresLog
from tasuki_controller.commit import LogError

pytestmark = needs_postgres


@pytest.fixture
async def controller(url):
    """Makes one controller's view of the three shards' logs."""

    def make():
        shared, links = SharedAppends(url, 30), [stack.enter_context(closing(Link(url, 30))) for _ in range(3)]
        stack.callback(shared.link.close)
        return [PostgresLog(shard, "member", link, link, link, shared) for shard, link in enumerate(links)]

    with ExitStack() as stack:
        await registry.found(stack.enter_context(closing(Link(url, 30))), 3)
        yield make


@pytest.fixture
async def logs(controller):
    logs = controller()
    await asyncio.gather(*(log.claim(0) for log in logs))
    return logs


@pytest.fixture
async def sql(url):
    connection = await asyncpg.connect(url)
    yield connection
    connection.terminate()


def append(logs, *data, tail=0):
    return [asyncio.create_task(log.append(1, tail, each)) for log, each in zip(logs, data, strict=True)]


async def outcomes(appends):
    return [error and type(error) for error in await asyncio.gather(*appends, return_exceptions=True)]


async def tails(logs):
    return [(await log.read(0)).tail.position for log in logs]


async def until_one_waits(sql):
    waiting = "SELECT pid FROM pg_locks WHERE NOT granted"
    await eventually(lambda: sql.fetchval(waiting))
    return await sql.fetchval(waiting)


async def test_appends_and_checks_that_come_together_are_one_commit(logs, sql):
    await asyncio.gather(*append(logs, b"a", b"", b"c"))
    assert await sql.fetchval("SELECT count(DISTINCT xmin::text) FROM tasuki.shards") == 1
    pages = [Page([Entry(Place(), Place(1, 1), data)], Place(1, 1)) for data in (b"a", b"c")]
    assert [await log.read(0) for log in logs] == [pages[0], Page([], Place()), pages[1]]

    await asyncio.gather(logs[0].append(1, 1, b"d"), logs[1].append(1, 0, b"e"), logs[2].append(1, 1, bytes(2**20)))
    assert await tails(logs) == [2, 1, 2] and SHARED_BYTES < 2**20
    assert await sql.fetchval("SELECT count(DISTINCT xmin::text) FROM tasuki.shards") == 2


@pytest.mark.parametrize("data", [b"a", b""])
async def test_a_shard_at_the_wrong_epoch_or_tail_is_fenced_alone(logs, controller, data):
    await controller()[0].claim(1)
    await logs[1].append(1, 0, b"a")
    assert await outcomes(append(logs, data, data, b"c")) == [Fenced, Fenced, None]
    assert await tails(logs) == [0, 1, 1]


@pytest.mark.parametrize(("end", "outcome"), [("COMMIT", Fenced), ("ROLLBACK", None)])
async def test_a_locked_shard_waits_alone(logs, sql, end, outcome):
    await sql.execute("BEGIN; UPDATE tasuki.shards SET epoch = 2 WHERE shard = 1")
    first, locked, last = append(logs, b"a", b"b", b"c")
    await asyncio.gather(first, last)
    await until_one_waits(sql)
    await asyncio.gather(*append(logs[::2], b"d", b"e", tail=1))
    # It would deadlock if the one that waits held these.
    await sql.execute(f"UPDATE tasuki.shards SET owner = 'other'; {end}")
    assert await outcomes([locked]) == [outcome]
    assert await tails(logs) == [2, outcome is None, 2]


async def test_an_unknown_outcome_is_unknown_for_all_and_is_not_tried_again(logs, sql):
    await sql.execute("BEGIN; LOCK tasuki.entries")
    appends = append(logs, b"a", b"", b"c")
    await sql.execute("SELECT pg_terminate_backend($1)", await until_one_waits(sql))
    assert await outcomes(appends) == [LogError] * 3
    await sql.execute("ROLLBACK")
    assert await tails(logs) == [0, 0, 0]
    assert await outcomes(append(logs, b"a", b"b", b"c")) == [None] * 3


async def test_a_shard_that_stops_takes_no_other_with_it(logs, sql):
    await sql.execute("BEGIN; LOCK tasuki.entries")
    stopped, other = append(logs[:2], b"a", b"b")
    await until_one_waits(sql)
    [unsent] = append(logs[2:], b"c")
    await asyncio.sleep(0)
    stopped.cancel()
    unsent.cancel()
    await sql.execute("ROLLBACK")
    await other
    assert await tails(logs) == [1, 1, 0]


async def test_shared_appends_that_race_claims_are_in_their_tails_or_are_fenced(logs, controller):
    ours, theirs, ends = logs, controller(), [0, 0, 0]
    for epoch in range(1, 21):
        appends = [log.append(epoch, end, b"a") for log, end in zip(ours, ends, strict=True)]
        raced = await asyncio.gather(*appends, *(log.claim(epoch) for log in theirs), return_exceptions=True)
        assert all(outcome is None or type(outcome) is Fenced for outcome in raced[:3])
        ends = [end + (outcome is None) for end, outcome in zip(ends, raced[:3], strict=True)]
        assert [tail.position for tail in raced[3:]] == ends == await tails(ours)
        ours, theirs = theirs, ours
