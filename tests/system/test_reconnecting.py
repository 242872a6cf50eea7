"""Hosts and clients come back by themselves."""

from itertools import islice

import pytest

from support.cluster import wait_until
from support.jobs import in_background
from tasuki import SyncClient
from tasuki_proto import transport


@pytest.mark.slow
def test_hosts_and_clients_outlast_ten_controller_restarts(jobs, cluster):
    host = jobs.start()
    followed = in_background(lambda: list(islice(jobs.client.read("def", follow=True), 10)))
    for round in range(1, 11):
        cluster.controller.kill() if round % 2 else cluster.controller.terminate()
        cluster.controller.wait()
        answer = in_background(jobs.call, "def", "a")
        cluster.start_controller()
        assert answer.result(60).total == round
    assert [record.value["total"] for record in followed.result(60)] == list(range(1, 11))
    assert "Traceback" not in host.log


def test_resetting_connections_loses_and_repeats_nothing(jobs, proxy):
    host = jobs.start(address=proxy.address)
    with SyncClient(proxy.address) as client:
        for round in range(1, 11):
            client.send_many("def", [{"key": f"k{n}"} for n in range(500)])
            answer = in_background(client.call, "def", {"key": "k0"})
            proxy.reset()
            assert answer.result(60)[0]["total"] == 2 * round
    assert jobs.totals("def") == {f"k{n}": 10 for n in range(500)} | {"k0": 20}
    assert "Traceback" not in host.log


def test_connections_whose_traffic_is_swallowed_are_replaced(jobs, proxy):
    host = jobs.start(address=proxy.address, lease_seconds=2)
    with SyncClient(proxy.address) as client:
        client.call("def", {"key": "a"})
        proxy.swallow()
        drained = in_background(client.drain, "def")
        assert client.call("def", {"key": "a"}, timeout=60)[0]["total"] == 2
        drained.result(60)
    wait_until(lambda: host.log.count("is attached") >= 2)


def test_peers_do_not_return_in_step():
    schedules = [tuple(islice(transport.reconnect_delays(), 20)) for _ in range(10)]
    assert all(len(set(delays)) == 10 and max(delays) <= 1 for delays in zip(*schedules, strict=True))
