import asyncio
import time
from contextlib import AsyncExitStack

import pytest

from support.cluster import wait_until
from support.embedded import eventually, refused
from support.postgres import needs_postgres
from tasuki import Client
from tasuki_controller import recovery, server
from tasuki_controller.cluster import membership, stand_in, steward
from tasuki_controller.core.tuning import Tuning

pytestmark = needs_postgres


async def join(data, url, shards=None):
    async with membership.join(data, url, shards, Tuning()) as cluster:
        return cluster.count


@pytest.mark.parametrize("value", ["off", "local", "remote_write"])
async def test_a_database_that_does_not_wait_for_its_commits_is_refused(postgres, tmp_path, value):
    postgres.sql(f"ALTER DATABASE {(name := postgres.new_database())} SET synchronous_commit = {value}")
    with refused("cluster.unsafe_database", f"synchronous_commit = {value}"):
        await join(tmp_path, postgres.url(name))


@pytest.mark.parametrize("setting", ["fsync", "full_page_writes"])
async def test_a_server_that_could_lose_its_commits_is_refused(postgres, url, tmp_path, setting):
    def change(statement, to):
        postgres.sql(statement)
        postgres.sql("SELECT pg_reload_conf()")
        while postgres.sql(f"SHOW {setting}") != to:
            pass

    change(f"ALTER SYSTEM SET {setting} = off", "off")
    try:
        with refused("cluster.unsafe_database", f"{setting} = off"):
            await join(tmp_path, url)
    finally:
        change(f"ALTER SYSTEM RESET {setting}", "on")


async def test_the_number_of_shards_is_fixed_when_the_cluster_is_made(url, tmp_path):
    with refused("limit.exceeded", "shards"):
        await join(tmp_path, url, 257)
    assert [await join(tmp_path, url, shards) for shards in (3, None, 3)] == [3, 3, 3]
    with refused("cluster.misconfigured", "--shards 3"):
        await join(tmp_path, url, 4)


async def test_a_cluster_in_a_newer_format_is_refused(postgres, tmp_path):
    await join(tmp_path, url := postgres.url(name := postgres.new_database()))
    postgres.sql("UPDATE tasuki.cluster SET format = 99", name)
    with refused("storage.newer_format", "format 99"):
        await join(tmp_path, url)


async def test_a_directory_serves_alone_or_in_a_cluster_but_never_both(url, tmp_path):
    with recovery.open_disk(tmp_path / "alone"):
        await join(tmp_path / "member", url)
    with refused("cluster.misconfigured", "tasuki cluster import"):
        await join(tmp_path / "alone", url)
    with refused("cluster.misconfigured", "--log"), recovery.open_disk(tmp_path / "member"):
        pass


@pytest.mark.parametrize("rest", ["127.0.0.1:{port}/absent", "127.0.0.1:port/x", "127.0.0.1:{port}/x?sslmode=odd"])
async def test_a_bad_url_is_refused_without_its_password(postgres, tmp_path, rest):
    with pytest.raises(Exception, match=r"^cluster\.") as caught:
        await join(tmp_path, f"postgresql://tasuki:hunter2@{rest.format(port=postgres.port)}")
    assert "hunter2" not in str(caught.value)


async def test_the_log_levels_off_and_a_newcomer_starts_from_the_snapshot(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(steward, "SNAPSHOT_AFTER_BYTES", 200_000)
    monkeypatch.setattr(steward, "TRIM_AFTER_SECONDS", 0.01)
    monkeypatch.setattr(membership, "BEAT_SECONDS", 0.02)
    url = postgres.url(name := postgres.new_database())

    async def is_trimmed():
        entries = "SELECT coalesce(sum(length(data)), 0) < 200000 FROM tasuki.entries"
        snapshots = "SELECT count(DISTINCT snapshot) = 1 FROM tasuki.chunks"
        return await asyncio.to_thread(postgres.sql, f"SELECT ({entries}) AND ({snapshots})", name) == "t"

    async with AsyncExitStack() as stack:
        first = await stack.enter_async_context(server.serve(tmp_path / "a", "127.0.0.1:0", log=url))
        client = await stack.enter_async_context(Client(first.address))
        await client.append("kept", "note", "first")
        for _ in range(5):
            await client.append("scratch", "note", "x" * 300_000)
            await client.admin.delete_conversation("scratch")
            await eventually(is_trimmed)
    async with server.serve(tmp_path / "b", "127.0.0.1:0", log=url) as second, Client(second.address) as client:
        assert [entry.data async for entry in client.entries("kept")] == ["first"]


async def test_a_store_that_is_damaged_at_the_start_is_rebuilt(url, tmp_path, machines, caplog):
    address = machines[0].address
    async with server.serve(tmp_path, address, log=url), Client(address) as client:
        await client.append("kept", "note", "first")
    [table] = tmp_path.rglob("*.sst")
    table.write_bytes(b"damaged")
    async with server.serve(tmp_path, address, log=url), Client(address) as client:
        assert [entry.data async for entry in client.entries("kept")] == ["first"]
    assert "its store is damaged, and will be rebuilt" in caplog.text


async def test_a_controller_beats_during_a_long_turn_until_that_counts_as_a_hang(postgres, tmp_path, monkeypatch):
    def beats():
        return int(postgres.sql("SELECT beats FROM tasuki.members", name))

    def is_silent():
        before = beats()
        time.sleep(10 * membership.BEAT_SECONDS)
        return beats() == before

    monkeypatch.setattr(membership, "BEAT_SECONDS", 0.01)
    async with server.serve(tmp_path, "127.0.0.1:0", log=postgres.url(name := postgres.new_database())) as controller:
        await controller.shards.next_change()
        # Nothing is awaited from here on, so the loop is held.
        first = beats()
        wait_until(lambda: beats() > first + 3)
        monkeypatch.setattr(stand_in, "LONGEST_TURN_SECONDS", 0)
        wait_until(is_silent)
