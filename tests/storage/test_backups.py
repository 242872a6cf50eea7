import asyncio
import gzip
import io
import json
import random
import tarfile
from itertools import count

import pytest

from support import ledger_app
from support.embedded import Embedded, dead_letters_of, eventually, refused, states_of, values_of
from tasuki import App, Client, Ctx, NonRetryable, Relay, SyncClient, Tasklet
from tasuki_controller import backups, restoring
from tasuki_proto.v1 import admin_pb2


class Keys(Tasklet, name="keys"):
    def __init__(self, refuse=False):
        self.refuse = refuse

    def run(self, input: str, state: None, ctx: Ctx) -> None:
        if self.refuse:
            raise NonRetryable(f"<{ctx.idempotency_key}>")
        ctx.emit(ctx.idempotency_key)


def keys_app(**options):
    return App(Relay.flow("keys", Keys(**options)))


def payment(number):
    return {"payer": str(number % 7), "payee": str(number % 3), "amount": number}


@pytest.fixture
async def copy(tmp_path):
    system = Embedded(tmp_path / "copy")
    yield system
    await system.close()


@pytest.fixture
async def backup(embedded, tmp_path):
    client = await embedded.start(ledger_app.app)
    await client.send_many("ledger", map(payment, range(500)))
    return (await client.admin.backup(tmp_path / "backup.tar")).path


async def test_a_backup_under_load_is_one_moment_with_all_that_was_acknowledged(embedded, copy, tmp_path):
    client = await embedded.start(ledger_app.app)
    acknowledged = 0

    async def load():
        nonlocal acknowledged
        for start in count(0, 50):
            await client.send_many("ledger", map(payment, range(start, start + 50)))
            acknowledged = start + 50

    async def is_under_way():
        return acknowledged >= 500

    loading = asyncio.create_task(load())
    await eventually(is_under_way)
    before = acknowledged
    saved = await client.admin.backup(tmp_path)
    loading.cancel()

    assert saved.path.parent == tmp_path and saved.path.stat().st_mode & 0o077 == 0
    assert {path.name for path in embedded.directory.iterdir()} == {"lock", "shard-0"}
    assert restoring.restore(saved.path, copy.directory).source_store_id == saved.store_id
    restored = await copy.start(ledger_app.app)
    amounts = sorted(output[1] for output in await values_of(restored, "ledger"))
    assert amounts == list(range(len(amounts))) and len(amounts) >= before
    for node in "payers", "payees":
        assert sum(state["total"] for state in (await states_of(restored, "ledger", node)).values()) == sum(amounts)


async def test_a_restored_store_has_new_keys_but_keeps_ids_and_the_keys_of_dead_letters(embedded, copy, tmp_path):
    client = await embedded.start(keys_app(refuse=True))
    await client.send("keys", "doomed")
    [letter] = await dead_letters_of(client, "keys")
    await embedded.restart(keys_app())
    first = await client.call("keys", "first", id="first")
    saved = await client.admin.backup(tmp_path / "backup.tar")
    [later] = await client.call("keys", "later")

    made = restoring.restore(saved.path, copy.directory)
    restored = await copy.start(keys_app())
    assert (await restored.admin.status()).store_id == made.store_id != saved.store_id
    # It has the seq that "later" had.
    assert await restored.call("keys", "other") == [later.replace(saved.store_id, made.store_id)]
    assert await restored.call("keys", "first", id="first") == first
    await restored.redrive("keys")
    assert f"<{(await values_of(restored, 'keys'))[-1]}>" in letter.error


async def test_a_client_that_outlives_a_restore_learns_what_is_in_doubt_and_goes_on(embedded, tmp_path):
    client = await embedded.start(keys_app())
    await client.call("keys", "kept")
    saved = await client.admin.backup(tmp_path / "backup.tar")
    await client.call("keys", "lost")
    await client.admin.pause_relay("keys")
    waiting = asyncio.ensure_future(client.call("keys", "in doubt"))
    await client.send("keys", "lost too")
    await embedded.stop_hosts()
    await embedded.stop_controller()

    embedded.directory = tmp_path / "new"
    restoring.restore(saved.path, embedded.directory)
    await embedded.start_controller()
    await embedded.add_host(keys_app())
    with refused("session.expired"):
        await waiting
    assert await client.call("keys", "new") == (await values_of(client, "keys"))[1:]


async def test_a_backup_that_a_restart_cuts_short_starts_again(embedded, backup, tmp_path, monkeypatch):
    reached = asyncio.Event()

    async def stall(self, shard):
        yield admin_pb2.BackupResponse(data=bytes(1_000_000))
        reached.set()
        await asyncio.Future()

    with monkeypatch.context() as patch:
        patch.setattr(backups.Archives, "stream", stall)
        saving = asyncio.create_task(embedded.client.admin.backup(tmp_path / "again.tar"))
        await reached.wait()
    assert not (tmp_path / "again.tar").exists()
    (embedded.directory / "checkpoint-left").mkdir()
    await embedded.restart()
    assert restoring.restore((await saving).path, tmp_path / "new").records > 0
    assert not list(tmp_path.glob(".*")) and not list(embedded.directory.glob("checkpoint*"))


async def test_a_backup_replaces_nothing_and_leaves_nothing_when_it_fails(embedded, backup, tmp_path):
    with refused("backup.failed", "exists"):
        await embedded.client.admin.backup(backup)
    with refused("backup.failed", "No such file"):
        await embedded.client.admin.backup(tmp_path / "absent" / "backup.tar")
    with refused("backup.failed", "No such file"):
        await embedded.client.admin.backup(f"{tmp_path}/absent/")
    await embedded.stop_controller()
    async with Client(embedded.address, connect_seconds=0.05) as client:
        with refused("controller.unavailable"):
            await client.admin.backup(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"data", "backup.tar"}


async def test_a_restore_leaves_a_cluster_members_directory_alone(backup, tmp_path):
    (tmp_path / "member/replicas").mkdir(parents=True)
    with refused("storage.not_empty", "cluster"):
        restoring.restore(backup, tmp_path / "member")
    assert not (tmp_path / "member/shard-0").exists()


async def test_a_restore_replaces_nothing(embedded, backup):
    with refused("storage.locked"):
        restoring.restore(backup, embedded.directory)
    await embedded.stop_controller()
    with refused("storage.not_empty"):
        restoring.restore(backup, embedded.directory)


def tar_of(name):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo(name))
    return file.getvalue()


async def test_what_is_not_a_whole_backup_is_refused_and_leaves_no_store(backup, tmp_path):
    whole, bad, new = backup.read_bytes(), tmp_path / "bad.tar", tmp_path / "new"
    with tarfile.open(backup) as archive:
        members = archive.getmembers()
    table = max(members, key=lambda member: member.size * member.name.endswith(".sst"))
    contents = [b"", b"a,b\n1,2\n", random.Random(0).randbytes(5000), tar_of("../x"), tar_of("shard-0/../../x")]
    contents += [whole[:at] for member in members for at in (member.offset, member.offset_data + member.size // 2)]
    for at in table.offset + 10, table.offset_data + 10, table.offset_data + table.size // 2:
        contents.append(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    for content in [*contents, gzip.compress(whole)[:1000]]:
        bad.write_bytes(content)
        with refused("backup.invalid", "bad.tar"):
            restoring.restore(bad, new)
        assert [path.name for path in new.iterdir()] == ["lock"]
    for path, cause in (tmp_path / "absent", "No such file"), (tmp_path, "a directory"):
        with refused("backup.invalid", cause):
            restoring.restore(path, new)
    bad.write_bytes(gzip.compress(whole))
    assert restoring.restore(bad, new).records > 0


def test_the_commands_take_a_backup_across_kill_9(cluster):
    cluster.start_controller()
    cluster.start_host(ledger_app.__file__)
    with SyncClient(cluster.address) as client:
        client.send_many("ledger", map(payment, range(30)))
        saved = json.loads(cluster.run("backup", cluster.directory, "--json").stdout)
        client.send("ledger", payment(30))
        cluster.controller.kill9()
        (cluster.directory / "data").rename(cluster.directory / "old")
        done = cluster.run("restore", saved["path"], "--data", cluster.directory / "data")
        assert f"of store {saved['store_id']}" in done.stdout
        cluster.start_controller()
        client.drain("ledger")
        assert sorted(record.value[1] for record in client.read("ledger")) == list(range(30))
