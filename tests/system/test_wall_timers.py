from pathlib import Path

import pytest

from support.cluster import wait_until
from support.timing import wall_ms
from tasuki import SyncClient

APP = Path(__file__).parents[1] / "support" / "alarms_app.py"


def pending(client):
    return client.admin.describe_relay("alarms").nodes["alarms"].timers


def test_a_timer_fires_once_and_not_early_after_everything_was_down(cluster):
    cluster.start_controller()
    host = cluster.start_host(APP)
    with SyncClient(cluster.address) as client:
        due = wall_ms() + 3000
        client.send_many("alarms", [{"key": "a", "set": ["kept", "gone"], "at": due}, {"key": "a", "cancel": ["gone"]}])
        client.drain("alarms")
        host.kill9()
        cluster.controller.kill9()
        cluster.start_controller()
        cluster.start_host(APP, wait=False)
        cluster.start_host(APP)
        wait_until(lambda: not pending(client))
        [(name, scheduled, fired)] = [record.value for record in client.read("alarms")]
        assert name == "kept" and due == scheduled <= fired


@pytest.mark.slow
def test_of_100_000_timers_due_together_only_the_one_that_blocks_waits(cluster):
    gate = cluster.directory / "gate"
    cluster.start_controller()
    cluster.start_host(APP, ALARMS_GATE=str(gate))
    with SyncClient(cluster.address) as client:
        due, keys = wall_ms() + 2000, [*map(str, range(99_999))]
        keys.insert(50_000, "stuck")
        client.send_many("alarms", ({"key": key, "set": ["a"], "at": due + n // 100} for n, key in enumerate(keys)))
        client.drain("alarms")
        wait_until(lambda: pending(client) == 1, seconds=90)
        gate.touch()
        wait_until(lambda: not pending(client))
        records = list(client.read("alarms"))
    assert records[-1].key == "stuck" and sorted(record.key for record in records) == sorted(keys)
    assert all(scheduled <= fired for _, scheduled, fired in (record.value for record in records))
