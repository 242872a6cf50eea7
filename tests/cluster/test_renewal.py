"""A cluster whose database was restored to an earlier moment."""

import asyncio
from contextlib import asynccontextmanager, closing

import pytest

from support.embedded import refused
from support.postgres import needs_postgres
from tasuki import App, Client, Relay, Tasklet
from tasuki_controller import server
from tasuki_controller.cluster import membership
from tasuki_controller.cluster.log import Fenced
from tasuki_controller.cluster.postgres import Link
from tasuki_controller.cluster.postgres_log import PostgresLog
from tasuki_controller.cluster.renewal import renew_cluster

pytestmark = needs_postgres


class Keys(Tasklet, name="keys"):
    def run(self, input, state, ctx):
        ctx.emit(ctx.idempotency_key)


@pytest.mark.slow
async def test_after_a_renewal_other_inputs_get_other_keys_and_the_store_then_keeps_its_id(
    postgres, embedded, tmp_path, caplog
):
    @asynccontextmanager
    async def serving(name):
        async with server.serve(tmp_path / "member", embedded.address, log=postgres.url(name), shards=2) as controller:
            embedded.address = controller.address
            await embedded.add_host(App(Relay.flow("keys", Keys())))
            async with Client(controller.address) as client:
                yield client
            await embedded.stop_hosts()

    async with serving(live := postgres.new_database()) as client:
        await client.append("kept", "note", "first")
    for copy in "forgotten", "restored":
        await asyncio.to_thread(postgres.sql, f"CREATE DATABASE {copy} TEMPLATE {live}")
    async with serving(live) as client:
        [lost] = await client.call("keys", "lost")
        for _ in range(20):
            await client.append("kept", "note", "lost")

    async with serving("forgotten") as client:
        assert await client.call("keys", "another") == [lost] and "tasuki cluster renew" in caplog.text

    id, keys = await renew_cluster(postgres.url("restored")), []
    for _ in range(2):
        async with serving("restored") as client:
            keys += await client.call("keys", "another")
            assert [entry.data async for entry in client.entries("kept")] == ["first"]
            assert (await client.admin.cluster()).id == id
    before, after, later = (key.partition("-")[0] for key in (lost, *keys))
    assert before != after == later


async def test_a_renewal_fences_a_controller_that_still_runs_and_then_ends_it(url, tmp_path, monkeypatch):
    monkeypatch.setattr(membership, "BEAT_SECONDS", 0.02)
    async with server.serve(tmp_path, "127.0.0.1:0", log=url) as controller:
        while not controller.shards.owned:
            await controller.shards.next_change()
        await renew_cluster(url)
        with refused("cluster.misconfigured", "another cluster"):
            await controller.wait()
    with closing(Link(url, 30)) as link, pytest.raises(Fenced):
        log = PostgresLog(0, "member", link, link, link)
        await log.append(1, (await log.read(0)).tail.position, b"")


async def test_a_database_with_no_cluster_is_refused_and_left_empty(postgres):
    with refused("cluster.misconfigured", "no cluster"):
        await renew_cluster(postgres.url(name := postgres.new_database()))
    assert postgres.sql("SELECT to_regnamespace('tasuki')", name) == ""
    with refused("cluster.unavailable", "--log"):
        await renew_cluster(postgres.url("absent"))
