"""A store's files, damaged after a crash. It opens with all that was acknowledged, or is refused and left alone."""

import json
import random
import shutil
import stat

import pytest

from support import ledger_app
from support.embedded import refused, states_of
from tasuki import TasukiError
from tasuki_controller import receipt, restoring
from tasuki_controller.commit import DiskError
from tasuki_controller.core import keys, records
from tasuki_controller.core.store import Batch
from tasuki_controller.recovery import open_disk
from tasuki_controller.rocks import RocksDisk

LOG_BLOCK = 32768


class Crashed:
    """The files of a store that has batches in a table, synced batches in its log, and unsynced ones after those."""

    def __init__(self, directory, unsynced=(300, 300)):
        self.data, self._image = directory / "data", directory / "image"
        self.acknowledged, self.later, self.ends = {}, {}, []
        randbytes = random.Random(0).randbytes
        with open_disk(self.data) as disk:
            for number, size in enumerate([40] * 9 + list(unsynced)):
                writes = {b"k%02d" % number: randbytes(size)}
                if number == 0:
                    writes[keys.META] = records.encode(records.Meta(keys.FORMAT_VERSION, "original"))
                disk.write(Batch([], writes))
                (self.acknowledged if number < 9 else self.later).update(writes)
                if number < 9:
                    disk.sync()
                if number == 4:
                    disk.flush()
                self.log = max(disk.directory.glob("*.log"))
                self.ends.append(self.log.stat().st_size)
            shutil.copytree(self.data, self._image)
        self.synced_end = self.ends[8]
        self.reset()

    def reset(self):
        shutil.rmtree(self.data)
        shutil.copytree(self._image, self.data)

    def edit(self, path, change):
        self.reset()
        path.write_bytes(change(path.read_bytes()))

    def files(self):
        return {path: path.read_bytes() for path in self.log.parent.iterdir() if path.suffix != ".json"}

    def read(self):
        with open_disk(self.data) as disk:
            try:
                return dict(disk.scan(b"", b"\xff"))
            except DiskError as error:
                raise error.reason from None

    def prefixes(self):
        later = list(self.later.items())
        return [self.acknowledged | dict(later[:kept]) for kept in range(len(later) + 1)]


@pytest.fixture
def crashed(tmp_path):
    return Crashed(tmp_path)


def flipped(at, bit=0x10):
    return lambda data: data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :]


@pytest.mark.parametrize("rest", [lambda size: b"", bytes, random.Random(1).randbytes], ids=["cut", "zeros", "noise"])
def test_a_torn_tail_recovers(crashed, rest):
    start, middle, end = crashed.ends[8:]
    for at in start, start + 3, start + 100, middle, middle + 6, end - 2, end:
        crashed.edit(crashed.log, lambda data, at=at: data[:at] + rest(end - at + 50))
        assert crashed.read() == crashed.prefixes()[(at >= middle) + (at >= end)]


def test_a_torn_tail_is_logged(crashed, caplog):
    crashed.edit(crashed.log, lambda data: data[:-1])
    crashed.read()
    assert "torn write after batch 10" in caplog.text


def test_each_flipped_byte_of_acknowledged_log_is_reported_and_nothing_is_cut_off(crashed):
    for at in [*range(crashed.ends[5] + 10), *range(crashed.ends[7], crashed.synced_end)]:
        crashed.edit(crashed.log, flipped(at))
        before = crashed.files()
        with refused("storage.corrupt", "9 batches were acknowledged"):
            crashed.read()
        assert crashed.files() == before


@pytest.mark.parametrize("rest", [b"", bytes(500)])
def test_a_log_that_ends_cleanly_before_what_was_acknowledged_is_reported(crashed, rest):
    crashed.edit(crashed.log, lambda data: data[: crashed.ends[7]] + rest)
    with refused("storage.corrupt", "only 8 can be read"):
        crashed.read()


def test_a_gap_that_rocksdb_passes_over_is_reported(tmp_path):
    # RocksDB takes zeros for the padding of a block, and goes on if a record starts the next block.
    overhead = Crashed(tmp_path / "probe", [20_000]).ends[-1] - 20_000
    crashed = Crashed(tmp_path, [LOG_BLOCK - overhead, 300])
    assert crashed.ends[9] == LOG_BLOCK
    crashed.edit(crashed.log, lambda data: data[: crashed.ends[6]].ljust(LOG_BLOCK, b"\0") + data[LOG_BLOCK:])
    with refused("storage.corrupt", "gap after batch 7"):
        crashed.read()


def test_damage_to_any_other_file_is_reported_or_harmless(crashed):
    reported, choose = set(), random.Random(2)
    for path, data in crashed.files().items():
        changes = [flipped(choose.randrange(len(data))) for _ in range(6) if data]
        for change in [*changes, lambda data: data[: len(data) // 2], None]:
            crashed.edit(path, change or bytes)
            if change is None:
                path.unlink()
            try:
                assert crashed.read() in crashed.prefixes(), path
            except TasukiError as error:
                assert error.code == "storage.corrupt", path
                reported.add(path.suffix or path.name.partition("-")[0])
    assert reported == {".log", ".sst", "CURRENT", "MANIFEST"}


def test_without_a_receipt_even_a_torn_tail_is_reported(crashed):
    crashed.edit(crashed.log, lambda data: data[:-1])
    (crashed.log.parent / receipt.NAME).unlink()
    with refused("storage.corrupt"):
        crashed.read()


def test_a_salvage_keeps_what_comes_before_the_damage_under_a_new_identity(crashed, cluster):
    crashed.edit(crashed.log, flipped(crashed.ends[6] + 20))
    before, new = crashed.files(), cluster.directory / "new"
    done = cluster.run("restore", crashed.data, "--salvage", "--data", new, "--json")
    made = json.loads(done.stdout)
    assert (made["lost_batches"], made["source_store_id"]) == (2, "original")
    with open_disk(new) as disk:
        found = dict(disk.scan(b"", b"\xff"))
    assert records.decode(records.Meta, found.pop(keys.META)).store_id == made["store_id"] != "original"
    assert found == {key: value for key, value in crashed.acknowledged.items() if b"k" < key < b"k07"}
    assert crashed.files() == before
    with refused("backup.invalid", "not a data directory"):
        restoring.salvage(cluster.directory / "absent", cluster.directory / "other")


async def test_a_damaged_table_stops_a_running_controller_when_it_is_read(embedded):
    client = await embedded.start(ledger_app.app)
    randbytes = random.Random(3).randbytes
    await client.send_many("ledger", [{"payer": randbytes(300).hex(), "payee": "b", "amount": 1} for _ in range(200)])
    await states_of(client, "ledger", "payers")
    await embedded.stop_hosts()
    await embedded.stop_controller()
    [table] = embedded.directory.glob("*/*.sst")
    table.write_bytes(flipped(table.stat().st_size // 10)(table.read_bytes()))
    await embedded.start_controller()
    reading = client.operations.connection.spawn(anext(client.read("ledger")))
    with refused("storage.corrupt", table.name):
        await embedded.controller.wait()
    assert not reading.done()


@pytest.mark.parametrize("where", ["receipt", "record"])
def test_a_newer_format_is_refused_by_name_and_left_as_it_is(crashed, monkeypatch, where):
    newer = keys.FORMAT_VERSION + 1
    with monkeypatch.context() as patch:
        if where == "receipt":
            patch.setattr(keys, "FORMAT_VERSION", newer)
            (crashed.log.parent / receipt.NAME).write_bytes(receipt.encode(9))
            (crashed.log.parent / "CURRENT").write_text("something new")
        else:
            with open_disk(crashed.data) as disk:
                disk.write(Batch([], {keys.META: records.encode([newer, {"something": "new"}])}))
    before = crashed.files()
    with refused("storage.newer_format", f"in format {newer}", f"up to format {newer - 1}"):
        crashed.read()
    assert crashed.files() == before


def test_the_data_is_private_to_its_owner_even_in_a_directory_that_is_not(tmp_path, crashed):
    crashed.data.chmod(0o755)
    crashed.log.parent.chmod(0o755)
    with open_disk(crashed.data), open_disk(new := tmp_path / "new"):
        for path in new, *new.iterdir(), *crashed.data.iterdir():
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_a_store_that_was_found_damaged_is_not_left_locked(crashed):
    crashed.read()
    tables = {path: path.read_bytes() for path in crashed.log.parent.glob("*.sst")}
    for path, data in tables.items():
        path.write_bytes(flipped(10)(data))
    with pytest.raises(DiskError) as kept:
        RocksDisk(crashed.log.parent)
    for path, data in tables.items():
        path.write_bytes(data)
    assert kept.value.evidence and crashed.read() == crashed.prefixes()[-1]


def test_a_store_is_not_taken_for_a_data_directory(crashed):
    with refused("storage.failed", "the directory it is in"), open_disk(crashed.log.parent):
        pass
