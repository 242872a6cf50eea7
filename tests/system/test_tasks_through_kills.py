"""What becomes of a running task when its host is frozen, killed or stopped."""

import signal

import pytest

from support.cluster import ROOT, wait_until
from tasuki import SyncClient

APP = ROOT / "tests/support/crews_app.py"


def test_a_host_that_thaws_after_a_takeover_cannot_commit(cluster, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    cluster.start_controller("--lease-seconds", 2)
    first = cluster.start_host(APP)
    with SyncClient(cluster.address) as client:
        id = client.start("gated", str(notes), conversation="gate")
        wait_until(lambda: any(notes.iterdir()))
        second = cluster.start_host(APP)
        wait_until(lambda: len(list(notes.iterdir())) == 2)
        pids, keys = zip(*(note.name.split() for note in notes.iterdir()), strict=True)
        assert (set(pids), len(set(keys))) == ({str(first.pid), str(second.pid)}, 1)

        # The task is still open, so only the lease stands between the late commit and the store.
        first.send_signal(signal.SIGCONT)
        first.wait_for_log("the commit did not go through")
        first.wait_for_log("(?s)is attached.*is attached")
        assert (client.get(id).outcome, list(client.entries("gate"))) == (None, [])

        (notes / "go").touch()
        assert client.wait(id).result == second.pid
        assert [entry.data for entry in client.entries("gate")] == [second.pid]


def test_a_task_that_kills_five_hosts_is_blocked_until_it_is_retried_and_its_neighbours_finish(cluster, tmp_path):
    cluster.start_controller()
    # With the kinds known and no host, all the tasks go to the next host together.
    cluster.start_host(APP).kill9()
    with SyncClient(cluster.address) as client:
        wait_until(lambda: not client.admin.hosts())
        neighbours = [client.start("neighbour", n, conversation="street") for n in range(10)]
        id = client.start("deadly", str(tmp_path / "cure"), conversation="ward")
        for _ in range(5):
            assert client.get(id).blocked is None
            assert cluster.start_host(APP, wait=False).wait(30) == -signal.SIGKILL
        assert wait_until(lambda: client.get(id).blocked).code == "host.died"

        cluster.start_host(APP)
        assert [client.wait(each, timeout=30).result for each in neighbours] == list(range(10))
        assert sorted(entry.data for entry in client.entries("street")) == list(range(10))
        assert client.get(id).status == "blocked"

        (tmp_path / "cure").touch()
        client.admin.retry_task(id)
        assert client.wait(id).result == 1
        assert [entry.kind for entry in client.entries("ward")] == ["survived"]


@pytest.mark.parametrize("kind", ["patient_async", "patient_def"])
def test_stopping_hosts_move_a_running_task_and_count_neither_attempts_nor_deaths(cluster, tmp_path, kind):
    def attempts():
        return [line.split() for line in notes.read_text().split("\n")[:-1]]

    (notes := tmp_path / "notes").touch()
    cluster.start_controller()
    hosts = {host.pid: host for host in [cluster.start_host(APP, "--grace-seconds", 0, wait=False) for _ in range(6)]}
    for host in hosts.values():
        host.wait_for_log("is attached")
    with SyncClient(cluster.address) as client:
        id = client.start(kind, str(notes))
        # As many deaths would block it.
        for turn in range(5):
            [(pid, _, _)] = wait_until(lambda turn=turn: attempts()[turn:])
            leaving = hosts.pop(int(pid))
            leaving.terminate()
            assert (leaving.wait(30), "Traceback" in leaving.log) == (0, False)
        (tmp_path / "go").touch()
        assert [client.wait(id, timeout=30).result] == list(hosts)
    _, numbers, keys = zip(*attempts(), strict=True)
    assert (numbers, len(set(keys))) == (("1",) * 6, 1)
