"""Tasks, their conversations and both bridges, with real processes killed and frozen."""

import asyncio
import os
import random
import signal
from collections import Counter

import pytest

from support.cluster import ROOT, wait_until
from support.crews_app import CREW, Job
from support.embedded import collect, states_of
from tasuki import Client, SyncClient

APP = ROOT / "tests/support/crews_app.py"
JOBS = int(os.environ.get("KILLS_JOBS", 900))
KILLS = int(os.environ.get("KILLS_COUNT", 6))
TEAMS = 20


async def hire_through_kills(cluster, client, jobs, chance):
    """Returns how many tasks were live before each kill."""
    victims = [0, 1, "controller"] * (KILLS // 3)
    chance.shuffle(victims)
    hosts, live = [cluster.start_host(APP, wait=False) for _ in range(2)], []
    for turn, victim in enumerate(victims):
        for host in hosts:
            await asyncio.to_thread(host.wait_for_log, "is attached")
        await client.send_many("hire", jobs[turn :: len(victims)])
        await asyncio.sleep(chance.uniform(0, 0.08))
        kinds = (await client.admin.kinds()).values()
        live.append(sum(kind.tasks[status] for kind in kinds for status in ("pending", "running", "waiting")))
        if victim == "controller":
            cluster.controller.kill9()
            await asyncio.to_thread(cluster.start_controller)
        else:
            hosts[victim].kill9()
            hosts[victim] = cluster.start_host(APP, wait=False)
    return live


@pytest.mark.timeout(300)
async def test_every_task_ends_once_and_nothing_that_it_commits_is_doubled(cluster):
    seed = int(os.environ.get("KILLS_SEED", random.randrange(2**32)))
    print(f"KILLS_SEED={seed}")
    jobs = [Job(f"team{n % TEAMS}", n) for n in range(JOBS)]
    cluster.start_controller()
    async with Client(cluster.address) as client:
        live = await hire_through_kills(cluster, client, jobs, random.Random(seed))
        async for task in client.admin.tasks(status="blocked"):
            await client.admin.retry_task(task.id)
        await client.drain("hire")
        outcomes = await asyncio.gather(*(client.wait(f"crew-{job.n}") for job in jobs))
        hands = {job.n: range(CREW * job.n, CREW * (job.n + 1)) for job in jobs}
        assert [outcome.unwrap() for outcome in outcomes] == [7 + sum(hands[job.n]) + job.n for job in jobs]

        sizes = Counter(job.team for job in jobs)
        for team, size in sizes.items():
            worked = sorted(entry.data for entry in await collect(client.entries(team)))
            assert worked == [hand for job in jobs if job.team == team for hand in hands[job.n]]
            assert await client.conversation_state(team, "count") == CREW * size
        for relay in "hire", "tally", "paid":
            await client.drain(relay)
            assert await states_of(client, relay, relay) == {team: {"count": size} for team, size in sizes.items()}
        kinds = await client.admin.kinds()
        totals = {name: sum(kinds[name].tasks.values()) for name in ("crew", "hand", "tasuki.call")}
        assert totals == {"crew": JOBS, "hand": CREW * JOBS, "tasuki.call": JOBS}
    print(f"{sum(totals.values()):,} tasks; live at each kill: {live}")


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
