"""Power loss against the real store. `kill -9` alone would leave unsynced writes in the page cache."""

import asyncio
import random
import sys

import pytest

from support import ledger_app
from support.embedded import eventually, states_of, values_of
from support.traced import TracedController, needs_strace
from tasuki import Client

pytestmark = needs_strace

# Slow syncs keep something unsynced nearly all the time.
SLOW = "-e", "inject=fdatasync:delay_enter=10ms"
TAILS = [
    lambda unsynced: b"",
    lambda unsynced: unsynced[: len(unsynced) // 2].ljust(len(unsynced), b"\0"),
    lambda unsynced: random.Random(0).randbytes(len(unsynced)),
]
CARELESS = """
from tasuki_cli.main import main
from tasuki_controller.rocks import RocksDisk
RocksDisk.sync = lambda disk: None
main()
"""


async def start(cluster, **options):
    controller = TracedController(cluster, cluster.directory / "new" / "data", *SLOW, **options)
    await asyncio.to_thread(controller.wait_for_log, "listening on")
    return controller


@pytest.fixture
async def client(cluster, embedded):
    embedded.address = cluster.address
    async with Client(cluster.address, connect_seconds=60) as client:
        yield client
        await embedded.stop_hosts()


async def test_all_that_was_acknowledged_or_read_survives(cluster, embedded, client):
    controller = await start(cluster)
    await embedded.add_host(ledger_app.app)
    answers, read, going = {}, [], True

    async def pay(payer):
        await asyncio.sleep(payer * 0.004)
        amount = 0
        while going:
            amount += 1
            payment = {"payer": str(payer), "payee": "shop", "amount": amount}
            answers[payer, amount] = await (client.call if payer % 2 else client.send)("ledger", payment)
        return amount

    async def follow():
        async for record in client.read("ledger", follow=True):
            read.append(record.value)

    async def progress():
        enough = len(read) + 40

        async def probe():
            return len(read) >= enough

        await eventually(probe, 60)

    paying, following = asyncio.gather(*map(pay, range(8))), asyncio.create_task(follow())
    cuts = unsynced = 0
    while cuts < len(TAILS) or not unsynced:
        await progress()
        if cuts == 1:
            # This starts a new log, and puts the old one into a table.
            await client.admin.backup(cluster.directory)
            await progress()
        unsynced += await asyncio.to_thread(controller.cut_power, TAILS[cuts % len(TAILS)])
        controller, cuts = await start(cluster), cuts + 1
    await progress()
    going = False
    sent = await paying
    outputs = await values_of(client, "ledger")
    following.cancel()

    assert outputs[: len(read)] == read
    assert [output[3] for output in outputs] == list(range(1, sum(sent) + 1))
    for payer, last in enumerate(sent):
        own = [output for output in outputs if output[0] == str(payer)]
        assert [output[1:3] for output in own] == [[amount, amount] for amount in range(1, last + 1)]
        assert payer % 2 == 0 or [answers[payer, amount][0] for amount in range(1, last + 1)] == own
    assert (await states_of(client, "ledger", "payees"))["shop"]["count"] == sum(sent)


async def test_a_controller_that_does_not_sync_is_caught_by_the_cut(cluster, embedded, client):
    controller = await start(cluster, program=[sys.executable, "-c", CARELESS])
    await embedded.add_host(ledger_app.app)
    assert await client.call("ledger", {"payer": "a", "payee": "b", "amount": 1})
    assert controller.cut_power() > 0
    await start(cluster)
    await embedded.add_host(ledger_app.app)
    assert await values_of(client, "ledger") == []
