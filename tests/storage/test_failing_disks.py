"""A disk that fills, or fails to sync, under a real controller."""

import asyncio
from itertools import count

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from support import ledger_app
from support.embedded import refused, states_of
from support.traced import TracedController, needs_strace
from tasuki import Client

pytestmark = needs_strace

FAULTS = {
    "No space left on device": "inject=write:error=ENOSPC:when=30+",
    "Input/output error": "inject=fdatasync:error=EIO:when=20+",
}


def payment(amount):
    return {"payer": "a", "payee": "b", "amount": amount}


@pytest.mark.parametrize("cause", FAULTS)
async def test_the_controller_stops_and_says_why_and_a_restart_has_all_that_it_acknowledged(cluster, embedded, cause):
    data = cluster.directory / "data"
    # The fault is in the first log, and in the table that closing would write.
    files = [f"-P{data}/shard-0/{name}" for name in ("000004.log", "000009.sst")]
    controller = TracedController(cluster, data, "-e", FAULTS[cause], *files)
    await asyncio.to_thread(controller.wait_for_log, "listening on")
    embedded.address = cluster.address
    await embedded.add_host(ledger_app.app)

    async with (
        Client(cluster.address, reconnect_seconds=0.3) as client,
        grpc.aio.insecure_channel(cluster.address) as c,
    ):
        check, request = health_pb2_grpc.HealthStub(c).Check, health_pb2.HealthCheckRequest()
        assert (await check(request)).status == health_pb2.HealthCheckResponse.SERVING
        with refused("controller.unavailable"):
            for amount in count(1):
                await client.send("ledger", payment(amount), id=str(amount))
        assert await asyncio.to_thread(controller.wait, 30) == 1
        with pytest.raises(grpc.aio.AioRpcError):
            await check(request)
    last = controller.log.splitlines()[-1]
    assert last.startswith("error: storage.failed: ") and cause in last and "Traceback" not in controller.log
    assert amount > 1

    await asyncio.to_thread(cluster.start_controller)
    await embedded.add_host(ledger_app.app)
    async with Client(cluster.address) as client:
        # Only the last was in doubt.
        await client.send("ledger", payment(amount), id=str(amount))
        assert await states_of(client, "ledger", "payees") == {"b": {"count": amount, "total": sum(range(amount + 1))}}
    await embedded.stop_hosts()
