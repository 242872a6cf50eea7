"""An id has one effect and one answer, however it is repeated."""

import threading

import pytest

from support.cluster import wait_until
from support.jobs import in_background
from tasuki import SyncClient


@pytest.mark.parametrize("verb", ["send", "call"])
def test_one_id_from_50_threads_after_a_lost_reply_and_after_a_restart(jobs, cluster, proxy, verb):
    jobs.start()
    together = threading.Barrier(50)

    def submit(client):
        together.wait()
        return getattr(client, verb)("def", {"key": "a", "do": "note"}, id="once")

    def from_50_threads(*clients):
        return [in_background(submit, clients[n % len(clients)]) for n in range(50)]

    with SyncClient(proxy.address) as unlucky:
        unlucky.call("def", {"key": "warm"})
        proxy.lose_replies()
        futures = from_50_threads(unlucky, jobs.client)
        wait_until(lambda: sum(future.done() for future in futures) >= 25)
        proxy.reset()
        answers = [future.result(60) for future in futures]
        answers += [future.result(60) for future in from_50_threads(unlucky)]

    assert jobs.totals("def")["a"] == 1
    jobs.restart_controller()
    with SyncClient(cluster.address) as fresh:
        answers += [future.result(60) for future in from_50_threads(fresh, jobs.client)]

    assert answers == [answers[0]] * 150
    assert jobs.totals("def")["a"] == 1
    assert len(jobs.notes("start")) == 1


def test_a_lost_reply_is_replayed_without_an_id_even_across_a_restart(jobs, proxy):
    jobs.start()
    with SyncClient(proxy.address) as unlucky:
        unlucky.call("def", {"key": "a"})
        proxy.lose_replies()
        answer = in_background(unlucky.call, "def", {"key": "a"}, timeout=60)
        wait_until(lambda: jobs.totals("def") == {"a": 2})
        jobs.restart_controller()
        proxy.reset()
        assert answer.result(60)[0]["total"] == 2
    assert jobs.totals("def") == {"a": 2}
