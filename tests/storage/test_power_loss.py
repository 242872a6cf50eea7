"""Power loss against the real store. `kill -9` alone would leave unsynced writes in the page cache."""

import asyncio
import random
import sys
from contextlib import closing

import pytest

from support import ledger_app
from support.embedded import values_of
from support.payers import Payers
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
    with closing(Payers(client)) as payers:
        cuts = unsynced = 0
        while cuts < len(TAILS) or not unsynced:
            await payers.progress()
            if cuts == 1:
                # This starts a new log, and puts the old one into a table.
                await client.admin.backup(cluster.directory)
                await payers.progress()
            unsynced += await asyncio.to_thread(controller.cut_power, TAILS[cuts % len(TAILS)])
            controller, cuts = await start(cluster), cuts + 1
        await payers.finish()


async def test_a_controller_that_does_not_sync_is_caught_by_the_cut(cluster, embedded, client):
    controller = await start(cluster, program=[sys.executable, "-c", CARELESS])
    await embedded.add_host(ledger_app.app)
    assert await client.call("ledger", {"payer": "a", "payee": "b", "amount": 1})
    assert controller.cut_power() > 0
    await start(cluster)
    await embedded.add_host(ledger_app.app)
    assert await values_of(client, "ledger") == []
