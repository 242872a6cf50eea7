"""A handler that blocks keeps its lease, and delays only its own Cell."""

import time

import pytest

from support.jobs import both_kinds

LEASE_SECONDS = 2
CROWD = 200


@pytest.mark.parametrize(("relay", "action"), [("def", "block"), ("async", "block"), ("def", "hold_gil")])
def test_a_handler_that_blocks_for_three_leases_runs_once(jobs, relay, action):
    hosts = [jobs.start_host(wait=False), jobs.start(lease_seconds=LEASE_SECONDS)]
    hosts[0].wait_for_log("is attached")
    jobs.client.send(relay, {"key": "a", "do": action, "seconds": 3 * LEASE_SECONDS})
    [start] = jobs.wait_for("start")
    time.sleep(3 * LEASE_SECONDS)
    [host] = [host for host in hosts if host.pid == start.pid]
    if relay == "async":
        host.wait_for_log(r"Awaiting\.run of tasklet 'jobs' \(.*jobs_app\.py:\d+\) has blocked the event loop")
    jobs.open()

    assert [(output.total, output.attempt, output.pid) for output in jobs.outputs(relay)] == [(1, 1, host.pid)]
    assert jobs.notes("start") == [start]
    assert host.log.count("has blocked the event loop") == (relay == "async")


@both_kinds
def test_200_blocked_cells_run_together_and_let_a_cheap_one_pass(jobs, relay):
    jobs.start()
    jobs.client.send_many(relay, [{"key": f"k{n}", "do": "meet"} for n in range(CROWD)] + [{"key": "cheap"}])
    jobs.wait_for("met", count=CROWD)

    assert [jobs.call(relay, "cheap").total for _ in range(3)] == [2, 3, 4]
    assert jobs.notes("end") == []
    jobs.open()
    assert jobs.totals(relay) == {f"k{n}": 1 for n in range(CROWD)} | {"cheap": 4}
    assert len(jobs.notes("start")) == CROWD


HUNG_SETUP = """
import asyncio, time
from tasuki import App, Ctx, Relay, Tasklet

class Ready(Tasklet, name="ready"):
    def teardown(self):
        print("torn down", flush=True)

    def run(self, input: int, state: None, ctx: Ctx) -> None: ...

class Hung(Tasklet, name="hung"):
    {kind} setup(self):
        print("setting up", flush=True)
        {sleep}(600)

    def run(self, input: int, state: None, ctx: Ctx) -> None: ...

app = App(Relay.flow("r", Ready(), Hung()))
"""


@pytest.mark.parametrize(
    ("kind", "sleep", "status", "said"),
    [
        (
            "async def",
            "await asyncio.sleep",
            0,
            "'hung' has not ended; stopping without it\ntorn down",
        ),
        ("def", "time.sleep", 1, "exiting without draining"),
    ],
)
def test_sigterm_stops_a_host_whose_setup_hangs(cluster, tmp_path, kind, sleep, status, said):
    (app := tmp_path / "hung.py").write_text(HUNG_SETUP.format(kind=kind, sleep=sleep))
    host = cluster.start_host(app, "--grace-seconds", "0.1", wait=False)
    host.wait_for_log("setting up")
    host.terminate()

    assert host.wait(30) == status
    assert said in host.log
    assert "stalls every Cell" not in host.log
