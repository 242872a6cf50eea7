from pathlib import Path

from support.batch_windows import expected, observed, shuffled_events
from support.windows_app import UNIT_MS
from tasuki import SyncClient

APP = Path(__file__).parents[1] / "support" / "windows_app.py"


def test_windows_equal_a_batch_computation_through_kills(cluster):
    events = shuffled_events(7, 4000)
    cluster.start_controller()
    hosts = [cluster.start_host(APP, wait=index == 2) for index in range(3)]
    with SyncClient(cluster.address) as client:
        for part, victim in enumerate([0, "controller", 2, "controller"]):
            client.send_many("late-2", events[part * 1000 : (part + 1) * 1000])
            if part == 3:
                client.advance("late-2", 10**9)
            if victim == "controller":
                cluster.controller.kill9()
                cluster.start_controller()
            else:
                hosts[victim].kill9()
                cluster.start_host(APP)
        assert observed(client, "late-2") == expected(events, 2, UNIT_MS)
