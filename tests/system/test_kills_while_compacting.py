import threading
from collections import defaultdict
from pathlib import Path

import pytest

from support.cluster import wait_until
from support.jobs import in_background
from tasuki import SyncClient

APP = Path(__file__).parents[1] / "support" / "purses_app.py"
SEEDS = {"all": [-1, -2], "3": [-3], "never used": [-4]}


def send_until(client, done):
    sent = 0
    while not done.wait(0.01):
        client.send_many("eu", range(sent, sent + 50))
        sent += 50
    return sent


@pytest.mark.slow
def test_totals_are_exact_through_kills_with_routing_snapshots_deletions_and_seeds(cluster):
    cluster.start_controller()
    hosts = [cluster.start_host(APP, wait=False), cluster.start_host(APP)]
    with SyncClient(cluster.address) as client:

        def nodes():
            return client.admin.describe_relay("eu").nodes

        def wait_for_snapshots():
            before = nodes()["bank"].snapshots
            wait_until(lambda: (now := nodes()["bank"]).snapshots > before + 5 and now.hosts == 2)

        seeds = {key: {"coins": coins} for key, coins in SEEDS.items()}
        client.create_relay("purses", instance="eu", init_values={"purses": seeds})
        done = threading.Event()
        sending = in_background(send_until, client, done)
        try:
            for victim in 0, "controller", 1, "controller":
                wait_for_snapshots()
                if victim == "controller":
                    cluster.controller.kill9()
                    cluster.start_controller()
                else:
                    hosts[victim].kill9()
                    hosts[victim] = cluster.start_host(APP)
            wait_for_snapshots()
        finally:
            done.set()

        coins = defaultdict(list, {key: list(seed) for key, seed in SEEDS.items()})
        for coin in range(sending.result(60)):
            for key in (str(coin % 23), "all") if coin % 10 else ():
                coins[key].append(coin)
        paid = {key: each[: len(each) // 7 * 7] for key, each in coins.items() if len(each) >= 7}
        client.drain("eu")

        payouts = defaultdict(list)
        for record in client.read("eu"):
            payouts[record.key] += record.value
        assert payouts == paid
        left = {key: {"coins": each[len(each) // 7 * 7 :]} for key, each in coins.items() if len(each) % 7}
        assert {cell.key: cell.state for cell in client.cells("eu", "purses")} == left
        banked = {key: {"payouts": len(each) // 7, "total": sum(each)} for key, each in paid.items()}
        assert {cell.key: cell.state for cell in client.cells("eu", "bank")} == banked
        assert nodes()["purses"].cells == len(left)
        assert not [*client.dead_letters("eu"), *client.cells("purses", "purses"), *nodes()["bank"].alerts]
