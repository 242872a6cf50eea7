"""What SIGTERM does to a host and to a controller."""

import asyncio

from support import alarms_app
from support.jobs import both_kinds
from tasuki_proto import transport


@both_kinds
def test_a_stopping_host_commits_the_short_handler_and_hands_over_the_long_one(jobs, relay):
    leaving = jobs.start("--grace-seconds", 5)
    jobs.client.send_many(relay, [{"key": key, "do": "wait", "gate": key} for key in ("short", "long")])
    jobs.wait_for("start", count=2)
    staying = jobs.start_host()
    leaving.terminate()
    leaving.wait_for_log("draining")
    jobs.open("short")

    assert leaving.wait(30) == 0
    before, after = jobs.wait_for("start", "long", count=2)
    assert (after.pid, after.attempt, after.id) == (staying.pid, 1, before.id)
    jobs.open("long")
    outputs = [(output.key, output.total, output.pid) for output in jobs.outputs(relay)]
    assert outputs == [("short", 1, leaving.pid), ("long", 1, staying.pid)]
    assert "Traceback" not in leaving.log


def test_idle_processes_stop_cleanly_without_waiting_out_the_grace(jobs, cluster):
    attached = jobs.start("--grace-seconds", 600)
    detached = jobs.start_host("--grace-seconds", 600)
    jobs.call("def", "a")
    for process in attached, cluster.controller, detached:
        process.terminate()
        assert process.wait(30) == 0
        assert "Traceback" not in process.log


def test_a_host_whose_loop_is_blocked_still_stops(jobs):
    host = jobs.start("--grace-seconds", 0)
    jobs.client.send("async", {"key": "a", "do": "block"})
    jobs.wait_for("start")
    host.terminate()
    assert host.wait(30) == 1
    assert "restarting" not in host.log


def test_a_host_that_is_told_to_stop_does_not_restart_for_hung_attempts(jobs):
    host = jobs.start("--max-hung", 1, "--grace-seconds", 600, timeout_seconds=3)
    jobs.client.send("def", {"key": "a", "do": "wait"})
    jobs.wait_for("start")
    host.terminate()
    assert host.wait(30) == 0


async def test_a_controller_that_stops_leaves_no_handler_for_the_end_of_its_loop_to_cancel(embedded, monkeypatch):
    async def slow_to_end(*tasks):
        try:
            await first_to_end(*tasks)
        finally:
            await asyncio.sleep(0.1)

    first_to_end = transport.first_to_end
    monkeypatch.setattr(transport, "first_to_end", slow_to_end)
    client = await embedded.start(alarms_app.app)
    await client.send("alarms", {"key": "a"})

    def handlers():
        return [task for task in asyncio.all_tasks() if task.get_coro().__name__ == "_schedule_rpc_coro"]

    assert handlers()
    await embedded.stop_controller()
    assert not handlers()
