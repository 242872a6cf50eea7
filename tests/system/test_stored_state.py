from pathlib import Path

import pytest

from support.cluster import wait_until
from tasuki import SyncClient

APP = Path(__file__).parents[1] / "support" / "archive_app.py"


class Archive:
    def __init__(self, cluster, client):
        self.cluster, self.client, self.host = cluster, client, None

    def start_host(self, **settings):
        if self.host:
            self.host.kill9()
            wait_until(lambda: not self.status().hosts)
        environment = {f"ARCHIVE_{name.upper()}": str(value) for name, value in settings.items()}
        self.host = self.cluster.start_host(APP, **environment)

    def restart_everything(self, **settings):
        self.host.kill9()
        self.cluster.controller.kill9()
        self.cluster.start_controller()
        self.start_host(**settings)

    def status(self):
        return self.client.admin.describe_relay("archive").nodes["archive"]

    def add(self, *inputs):
        self.client.send_many("archive", inputs)
        self.client.drain("archive")

    def lines(self):
        return self.client.call("archive", None, timeout=100)[0]


@pytest.fixture
def archive(cluster):
    cluster.start_controller()
    with SyncClient(cluster.address) as client:
        yield Archive(cluster, client)


@pytest.mark.slow
def test_a_cell_grown_to_50_mb_in_small_changes_compacts_restores_and_migrates(archive):
    archive.start_host()
    archive.add(*range(50_000))
    wait_until(lambda: archive.status().snapshots >= 2)
    archive.restart_everything()
    assert archive.lines() == list(map(str, range(50_000)))
    assert not archive.status().alerts
    archive.start_host(edition=2)
    assert [line[3:] for line in archive.lines()] == list(map(str, range(50_000)))


def test_a_log_of_mixed_versions_migrates_record_by_record(archive):
    archive.start_host(compact_bytes=1)
    archive.add("a")
    wait_until(lambda: archive.status().snapshots)
    archive.start_host()
    archive.add("b")
    # The snapshot that would follow the migration fails, so the old records stay.
    archive.start_host(edition=2, snapshot_bytes=1)
    archive.add("c")
    assert wait_until(lambda: archive.status().alerts)
    assert archive.status().snapshots == 1
    archive.restart_everything(edition=2)
    assert archive.lines() == ["s1:a", "c1:b", "c"]


def test_a_field_renamed_with_no_new_version_blocks_its_cell_and_says_why(archive):
    archive.start_host(compact_bytes=1)
    archive.add("a")
    wait_until(lambda: archive.status().snapshots)
    archive.start_host(edition="renamed")
    archive.client.send("archive", "b")
    [cell] = wait_until(lambda: archive.status().parked)
    assert (cell.reason, cell.code) == ("blocked", "state.unreadable")
    assert "Rows has no field 'lines'" in cell.error
    archive.cluster.controller.wait_for_log("Rows has no field 'lines'")
    archive.start_host()
    assert archive.lines() == ["a", "b"]
