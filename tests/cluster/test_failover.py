"""Real controllers and a real PostgreSQL, which are killed, frozen and replaced under load."""

import asyncio
import shutil
import signal
from contextlib import ExitStack, closing

import grpc
import pytest

from support import ledger_app
from support.embedded import eventually
from support.payers import Payers
from support.postgres import Postgres, needs_postgres
from tasuki import Client
from tasuki_proto import transport
from tasuki_proto.sharding import SHARD_HEADER
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.v1 import client_pb2_grpc

pytestmark = needs_postgres

SHARD = ((SHARD_HEADER, "0"),)
# Holds the next entry back until the standby has gone. One that was under way as it stopped might be on its disk.
HOLD_ENTRIES = """
CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    WHILE EXISTS (SELECT FROM pg_stat_get_wal_senders()) LOOP PERFORM pg_sleep(0.05); END LOOP;
    RETURN NEW;
END $$;
CREATE TRIGGER hold BEFORE INSERT ON tasuki.entries FOR EACH ROW EXECUTE FUNCTION hold()
"""


async def start(machine, url):
    await asyncio.to_thread(machine.start_controller, "--log", url)


@pytest.fixture
async def serving(machines, embedded):
    """Starts both controllers, of which the first owns the shard, with a host. Gives the load."""
    embedded.address = ",".join(machine.address for machine in machines)

    async def serve(url):
        await start(machines[0], url)
        await asyncio.gather(embedded.add_host(ledger_app.app), start(machines[1], url))
        payers = stack.enter_context(closing(Payers(client)))
        await payers.progress()
        return payers

    async with Client(embedded.address) as client:
        with ExitStack() as stack:
            yield serve
        await embedded.stop_hosts()


async def test_the_owner_is_killed_and_loses_its_disk_and_its_successor_hands_back(url, machines, serving):
    first, second = machines
    payers = await serving(url)
    first.controller.kill9()
    shutil.rmtree(first.directory / "data")
    await asyncio.to_thread(second.controller.wait_for_log, "serving shard 0")
    await asyncio.gather(payers.progress(), start(first, url))

    async def has_a_standby():
        return (await payers.client.admin.cluster()).shards[0].standbys

    await eventually(has_a_standby)

    second.controller.terminate()
    assert await asyncio.to_thread(second.controller.wait, 60) == 0
    # It left only once the other had taken over.
    assert "another controller has claimed it" in second.controller.log
    await payers.finish()
    assert "Traceback" not in first.controller.log + second.controller.log


@pytest.mark.slow
async def test_a_frozen_owner_wakes_to_acknowledge_nothing_and_serve_no_stale_read(url, machines, serving):
    first, second = machines
    payers = await serving(url)
    async with transport.open_channel(first.address) as channel:
        stub = client_pb2_grpc.ClientServiceStub(channel)
        session = stub.Session(metadata=SHARD)
        await session.write(pb.SessionRequest(open=bytes(16)))
        assert (await session.read()).HasField("welcome")

        first.controller.send_signal(signal.SIGSTOP)
        stray = b'{"payer": "stray", "payee": "shop", "amount": 1}'
        submit = pb.Submit(first_ticket=1, verb=pb.VERB_SEND, relay="ledger", bodies=[stray])
        await session.write(pb.SessionRequest(submits=[submit]))
        await asyncio.to_thread(second.controller.wait_for_log, "serving shard 0")
        await payers.progress()

        known = len(payers.read)
        reading = stub.Read(pb.ReadRequest(relay="ledger", output="out"), metadata=SHARD)
        first.controller.send_signal(signal.SIGCONT)
        with pytest.raises(grpc.aio.AioRpcError):
            await session.read()
        assert await reading.code() != grpc.StatusCode.OK or (await reading).end >= known
    await asyncio.to_thread(first.controller.wait_for_log, "no longer serving shard 0")
    # It is a standby now, with nothing of its own in its store.
    second.controller.terminate()
    await payers.finish()


@pytest.mark.slow
async def test_postgres_crashes_and_then_its_standby_is_promoted_while_an_append_waits(serving, machines):
    def sql(statement):
        return asyncio.to_thread(primary.sql, statement)

    with closing(Postgres()) as primary, closing(Postgres(standby_of=primary)) as standby:
        await sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        await sql("SELECT pg_reload_conf()")
        payers = await serving(primary.url("postgres", standby))
        for step in primary.stop, primary.start:
            await asyncio.to_thread(step)
        await payers.progress(200)

        await sql(HOLD_ENTRIES)
        appending = await eventually(lambda: sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        await asyncio.to_thread(standby.stop)
        waiting = f"FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND pid = {appending}"
        await eventually(lambda: sql(f"SELECT pid {waiting}"))
        # PostgreSQL now reports success, with a warning, for an entry that the standby will never have.
        assert await sql(f"SELECT pg_cancel_backend(pid) {waiting}") == "t"

        async def has_stopped_serving():
            return any("PostgreSQL warned" in machine.controller.log for machine in machines)

        await eventually(has_stopped_serving)
        tail = "SELECT tail FROM tasuki.shards"
        doomed = int(await sql(tail))
        for step in primary.stop, standby.start:
            await asyncio.to_thread(step)
        assert int(standby.sql(tail)) < doomed
        await asyncio.to_thread(standby.promote)
        await payers.progress(200)
        await payers.finish()
