"""`tasuki host --processes`, and inputs that kill their hosts."""

import psutil
import pytest

from support.cluster import wait_until
from support.jobs import in_background


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def parent(jobs):
    parent = jobs.start("--processes", 2, "--grace-seconds", 20)
    wait_until(lambda: parent.log.count("is attached") >= 2)
    yield parent
    parent.terminate()
    parent.wait(30)


def batch_with_a_killer():
    mates = [{"key": f"k{n % 50}"} for n in range(100)]
    return [*mates, {"key": "k7", "do": "exit"}, *mates]


def assert_only_the_killer_failed(jobs, relay):
    [letter] = jobs.dead_letters(relay)
    assert (letter.code, letter.input) == ("host.died", {"key": "k7", "do": "exit"})
    assert [output.attempt for output in jobs.outputs(relay)] == [1] * 200
    assert jobs.totals(relay) == {f"k{n}": 4 for n in range(50)}


def test_an_input_that_kills_one_host_after_another_becomes_a_dead_letter(jobs, parent):
    jobs.client.send_many("def", batch_with_a_killer())
    assert_only_the_killer_failed(jobs, "def")
    assert "ended with status 9; starting another" in parent.log


def test_an_input_that_keeps_killing_the_only_host_becomes_a_dead_letter(jobs):
    host = jobs.start()
    jobs.client.send_many("async", batch_with_a_killer())
    drained = in_background(jobs.client.drain, "async")

    def keep_a_host_until_drained():
        nonlocal host
        if host.poll() is not None:
            host = jobs.start_host(wait=False)
        return drained.done()

    wait_until(keep_a_host_until_drained, 90)
    assert_only_the_killer_failed(jobs, "async")


def test_sigterm_reaches_every_child_and_lets_it_finish(jobs, parent):
    children = psutil.Process(parent.pid).children()
    jobs.client.send("def", {"key": "a", "do": "wait"})
    jobs.wait_for("start")
    parent.terminate()
    wait_until(lambda: parent.log.count("draining") == 2)
    jobs.open()
    assert parent.wait(30) == 0
    assert [is_alive(child) for child in children] == [False, False]
    assert len(jobs.outputs("def")) == 1


def test_children_stop_when_their_parent_is_killed(parent):
    children = psutil.Process(parent.pid).children()
    assert len(children) == 2
    parent.kill9()
    wait_until(lambda: not any(map(is_alive, children)))


def test_an_app_that_cannot_load_is_not_started_again_and_again(cluster):
    result = cluster.run("host", cluster.directory / "missing.py", "--processes", 2)
    assert result.returncode == 1
    assert "app.not_found" in result.stderr
    assert "starting another" not in result.stderr
