"""Only the holder of the current lease can commit."""

import signal

import pytest

from support.cluster import wait_until


@pytest.mark.parametrize("names", [("a", "b"), ("twin", "twin")], ids="-".join)
def test_a_host_that_thaws_after_a_takeover_cannot_commit(jobs, names):
    first = jobs.start("--name", names[0], lease_seconds=2)
    jobs.client.send("def", {"key": "a", "do": "wait"})
    jobs.wait_for("start")
    second = jobs.start_host("--name", names[1])
    first.send_signal(signal.SIGSTOP)
    before, after = jobs.wait_for("start", count=2)
    assert (before.pid, after.pid) == (first.pid, second.pid)
    assert before.id == after.id

    jobs.open()
    jobs.client.drain("def")
    first.send_signal(signal.SIGCONT)
    wait_until(lambda: first.pid in [note.pid for note in jobs.notes("end") + jobs.notes("cancelled")])
    first.wait_for_log("(?s)is attached.*is attached")
    second.kill9()

    assert jobs.call("def", "a").total == 2
    assert [(output.total, output.pid) for output in jobs.outputs("def")] == [(1, second.pid), (2, first.pid)]
