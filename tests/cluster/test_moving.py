"""`tasuki cluster import`, on the sample that holds every kind of record."""

import asyncio
import json
import shutil
import signal
import sys
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, closing
from datetime import timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from formats import inventory
from formats.stage import harness_on
from formats.v1 import app, story
from support.embedded import refused
from support.postgres import needs_postgres
from tasuki import Client
from tasuki_controller import recovery, restoring, server
from tasuki_controller.cluster import membership, registry
from tasuki_controller.cluster.local import RocksLocal
from tasuki_controller.cluster.postgres import Link
from tasuki_controller.cluster.postgres_log import PostgresLog
from tasuki_controller.cluster.replica import PLACE, Replica
from tasuki_controller.core import keys, records
from tasuki_controller.core.machine import Core
from tasuki_controller.core.store import Batch
from tasuki_controller.core.task_records import KindCounters, TaskRecord
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.moving import importing, offers, snapshots, splitting
from tasuki_proto.sharding import shard_of
from tasuki_testkit.harness import controller

pytestmark = needs_postgres

SAMPLE = Path(story.__file__).parent
KEYS = json.loads((SAMPLE / "expected.json").read_bytes())["keys"]
# With three, the sample's one call between a task and a relay stays within a shard. With four it does not.
SHARDS = 3


@pytest.fixture
def data(tmp_path):
    return shutil.copytree(SAMPLE / "data", tmp_path / "data")


async def sql(url, statement):
    with closing(Link(url, 30)) as link:
        return [tuple(row) for row in await link.fetch(statement)]


async def fetched(url, shard, directory):
    """A data directory with what a new member would make of the shard."""
    with closing(Link(url, 30)) as link, closing(RocksLocal(directory)) as local:
        await Replica(PostgresLog(shard, "member", link, link, link), local, pytest.fail).catch_up()
    (directory / "store").rename(directory / recovery.SHARD)
    return directory


async def all_fetched(url, tmp_path):
    return [await fetched(url, shard, tmp_path / f"member-{shard}") for shard in range(SHARDS)]


def contents(directory):
    return {key: value for key, value in inventory.contents(directory).items() if key != PLACE}


def table(held, letter, kind):
    return {key: records.decode(kind, value) for key, value in held.items() if key[:1] == letter}


def is_served_alone(data):
    with recovery.open_disk(data) as disk:
        return disk.get_many([keys.META]) != [None]


async def join(data, url):
    async with membership.join(data, url, None, Tuning()):
        pass


async def test_one_shard_is_the_same_store_and_its_work_ends_under_the_same_keys(data, url, tmp_path):
    before, outside = contents(data), app.Outside()
    await importing.run(data, url, None)
    shard = await fetched(url, 0, tmp_path / "member")
    assert contents(shard) == before
    async with harness_on(shard, app.build(outside, doubles=False), story.END) as h:
        await story.finish(h, outside)
    assert {purpose: sorted(used) for purpose, used in outside.keys.items()} == KEYS


class Routed:
    """Takes each call to the shard of what it names, and nowhere else."""

    def __init__(self, shards):
        self.shards = shards
        self.admin, self.operations = self, self.of("sums").operations

    async def kinds(self):
        counts = [Counter((await shard.admin.kinds())["double"].tasks) for shard in self.shards]
        return {"double": SimpleNamespace(tasks=sum(counts, Counter()))}

    def of(self, name):
        return self.shards[shard_of("talk" if name in (*story.JOBS, "slow") else name, SHARDS)]

    def __getattr__(self, method):
        return lambda name, *arguments, **options: getattr(self.of(name), method)(name, *arguments, **options)


@asynccontextmanager
async def serving(directories, outside):
    async with AsyncExitStack() as stack:
        shards = []
        for shard, directory in enumerate(directories):
            with patch.object(controller, "Core", partial(Core, shard=shard, shards=SHARDS)):
                shards.append(await stack.enter_async_context(harness_on(directory, app.build(outside), story.END)))
        for h in shards:
            h._rig._activity.disregard(asyncio.all_tasks() - {asyncio.current_task()})
        yield Routed(shards)


async def test_split_work_ends_under_the_same_keys_and_new_work_shares_none(data, url, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "_BATCH_BYTES", 5000)
    await importing.run(data, url, SHARDS)
    outside = app.Outside()
    outside.is_up = True
    async with serving(await all_fetched(url, tmp_path), outside) as h:
        for relay in "seeded", "sessions":
            await h.of(relay).admin.resume_relay(relay)
        await h.of("strict").admin.release_cell("strict", "strict", "held")
        await h.of("orders").admin.retry_run("orders", "stuck")
        for shard in h.shards:
            await shard.advance_clock(timedelta(hours=3))
        for check in (
            story.values_are_whole,
            story.inputs_count_once,
            story.timers_fire,
            story.runs_end,
            story.tasks_end,
        ):
            await check(h)
        assert {purpose: sorted(used) for purpose, used in outside.keys.items()} == KEYS

        for shard in range(SHARDS):
            name = next(name for n in range(99) if shard_of(name := f"new-{n}", SHARDS) == shard)
            await h.of(name).create_relay("sums", name)
            await h.call(name, {"key": "a", "n": 9000 + shard})
            await h.of(name).start("job", {}, id=name)
            await h.wait(name)
    used = [key for each in outside.keys.values() for key in each]
    assert len(set(used)) == len(used) == len(KEYS) + 2 * SHARDS


async def test_each_record_is_on_one_shard_but_for_those_that_all_need(data, url, tmp_path):
    before = contents(data)
    await importing.run(data, url, SHARDS)
    shards = list(map(contents, await all_fetched(url, tmp_path)))
    copies = Counter(key for held in shards for key in held)
    relays = table(before, keys.RELAY, records.RelayRecord)
    for key, value in before.items():
        if key[:1] in (keys.META, keys.KIND, keys.KIND_COUNTERS, keys.RELAY):
            assert copies[key] == (1 if key in relays and relays[key].name == "seeded" else SHARDS)
        elif key[:1] in (keys.SESSION, keys.REPLY):
            assert not copies[key]
        elif key[:1] != keys.EXPIRY:
            assert [held[key] for held in shards if key in held] == [value], key

    def expiring(held):
        return [key for expiry in table(held, keys.EXPIRY, records.Expiry).values() for key in expiry.keys]

    assert sorted(key for held in shards for key in expiring(held)) == sorted(expiring(before))
    for held in shards:
        assert set(expiring(held)) <= held.keys()
        targets = {keys.wakeup_in(key)[1] for key in held if key[:1] == keys.WAKEUP}
        assert {keys.TASK + key[1:] if key[:1] == keys.CHORE else key for key in targets} <= held.keys()
        counted = {
            (keys.owner_in(key), status): count
            for key, counters in table(held, keys.KIND_COUNTERS, KindCounters).items()
            for status, count in enumerate(counters.tasks)
            if count
        }
        assert counted == Counter((task.kind, task.status) for task in table(held, keys.TASK, TaskRecord).values())
    metas = [records.decode(records.Meta, held[keys.META]) for held in [before, *shards]]
    assert metas[0].epoch == metas[1].epoch and metas[0].last_id == metas[1].last_id
    for one, next in pairwise(metas[1:]):
        assert min(next.epoch - one.epoch, next.last_id - one.last_id) > 5_000_000
    assert [keys.CALL_PART in {key[:1] for key in held} for held in shards].index(True) == shard_of("forked", SHARDS)


def test_every_table_has_a_rule():
    tables = {getattr(keys, name) for name in inventory.layout()["tables"].keys() & inventory.storable()}
    assert tables == splitting.RULES.keys(), "say in moving/splitting.py which shard gets the new table's records"


async def test_what_cannot_be_split_is_refused_before_anything_is_stored(data, url):
    with refused("import.cannot_split", "task 'caller' is calling relay 'forked'", "abort"):
        await importing.run(data, url, 4)
    with recovery.open_disk(data) as disk:
        disk.write(Batch([], {b"%new": b""}))
        disk.sync()
    with refused("import.cannot_split", "b'%'"):
        await importing.run(data, url, SHARDS)
    assert await sql(url, "SELECT 1 FROM tasuki.cluster UNION SELECT 1 FROM tasuki.chunks") == []
    assert sorted(path.name for path in data.iterdir()) == ["lock", recovery.SHARD]


async def test_the_directory_then_serves_the_cluster_only_and_the_old_store_can_be_restored(data, url, tmp_path):
    before = contents(data)
    made = await importing.run(data, url, SHARDS)
    with refused("cluster.misconfigured", "--log"):
        is_served_alone(data)
    async with server.serve(data, "127.0.0.1:0", log=url) as member, Client(member.address) as client:
        assert sorted([relay.name async for relay in client.admin.relays()]) == sorted(story.NODES)
        for relay in story.NODES:
            await client.admin.pause_relay(relay)
    assert await sql(url, "SELECT min(position) FROM tasuki.entries GROUP BY shard") == [(2,)] * SHARDS
    assert await importing.run(data, url, None) == made
    assert contents(made.kept) == before
    assert restoring.salvage(made.kept, tmp_path / "alone").lost_batches == 0


async def test_a_directory_that_is_missing_in_use_damaged_or_moved_is_refused(data, url, postgres, tmp_path):
    with refused("import.invalid", "no store"):
        await importing.run(tmp_path / "nothing", url, None)
    assert not (tmp_path / "nothing").exists()
    with recovery.owning(data), refused("storage.locked"):
        await importing.run(data, url, None)
    with refused("limit.exceeded"):
        await importing.run(data, url, 257)
    damaged = shutil.copytree(data, tmp_path / "damaged")
    next(damaged.rglob("*.log")).write_bytes(b"")
    with refused("storage.corrupt"):
        await importing.run(damaged, url, None)

    part = shutil.copytree(data, tmp_path / "part")
    with recovery.open_disk(part) as disk:
        disk.write(Batch([], {keys.META: records.encode(records.Meta(keys.FORMAT_VERSION, "id", shards=2))}))
        disk.sync()
    with refused("import.invalid", "one shard"):
        await importing.run(part, url, None)

    second = shutil.copytree(data, tmp_path / "second")
    made = await importing.run(data, url, None)
    with refused("import.cluster_exists", made.cluster_id):
        await importing.run(second, url, None)
    assert is_served_alone(second)
    with refused("import.invalid", "another cluster"):
        await importing.run(data, postgres.url(postgres.new_database()), None)


async def test_a_controller_that_starts_meanwhile_wins_and_the_directory_is_as_it_was(data, url, tmp_path, monkeypatch):
    publish = offers.Offer.publish

    async def publish_late(offer, place):
        await join(tmp_path / "other", url)
        return await publish(offer, place)

    monkeypatch.setattr(offers.Offer, "publish", publish_late)
    with refused("import.cluster_exists"):
        await importing.run(data, url, SHARDS)
    assert await sql(url, "SELECT shard, tail, snapshot FROM tasuki.shards") == [(0, 0, 0)]
    assert await sql(url, "SELECT 1 FROM tasuki.chunks") == []
    assert is_served_alone(data)


KILLED = """
import os, signal, sys
from tasuki_cli.main import main
from tasuki_controller.moving import offers

owner, name = sys.argv.pop(1).rpartition(".")[::2]
setattr(getattr(offers, owner) if owner else offers, name, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
main()
"""


async def test_a_killed_import_leaves_no_fork_and_can_be_run_again(data, url, postgres, cluster):
    before, command = contents(data), ["cluster", "import", "--data", data, "--log", url, "--shards", SHARDS]

    async def kill_at(step):
        process = cluster.spawn(step, *command, program=[sys.executable, "-c", KILLED])
        assert process.wait(60) == -signal.SIGKILL, process.log
        with refused("cluster.misconfigured"):
            is_served_alone(data)
        with refused("cluster.misconfigured", "tasuki cluster import"):
            await join(data, url)
        with refused("import.invalid", "another database"):
            await importing.run(data, elsewhere, None)
        return await sql(url, "SELECT count(*) FROM tasuki.shards WHERE snapshot_chunks > 0")

    elsewhere = postgres.url(postgres.new_database())
    assert await kill_at("Offer.publish") == [(0,)]
    assert await kill_at("clear") == [(SHARDS,)]
    done = cluster.run(*command, "--json")
    with closing(Link(url, 30)) as link:
        charter = await registry.read(link)
    assert json.loads(done.stdout) == {"cluster_id": charter.id, "shards": SHARDS, "kept": str(data / "imported")}
    assert await sql(url, "SELECT count(DISTINCT snapshot) FROM tasuki.chunks") == [(1,)]
    assert contents(data / "imported") == before
    await join(data, url)
