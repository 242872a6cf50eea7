"""Exactly once and in order, while the controller and the hosts are killed at random.

For a longer run, set KILLS; KILLS_SEED repeats a run's choice of victims and pauses.
"""

import asyncio
import os
import random
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from tasuki import Client

APP = Path(__file__).parents[1] / "support" / "ledger_app.py"
KILLS = int(os.environ.get("KILLS", 12))


def kill_at_random(cluster, hosts, chance):
    victims = [0, 1, "controller"] * (KILLS // 3)
    chance.shuffle(victims)
    for victim in victims:
        time.sleep(chance.uniform(0, 0.7))
        if victim == "controller":
            cluster.controller.kill9()
            cluster.start_controller()
        else:
            hosts[victim].wait_for_log("is attached")
            hosts[victim].kill9()
            hosts[victim] = cluster.start_host(APP, wait=False)


class Load:
    """Each payer has one sender, and pays 1, 2, 3 and so on, so an amount is also its place in line."""

    def __init__(self, client, killing):
        self.client, self.killing = client, killing
        self.payments = []
        self._counts = Counter()

    def payment(self, payer):
        self._counts[payer] += 1
        self.payments.append({"payer": payer, "payee": f"p{len(self.payments) % 37}", "amount": self._counts[payer]})
        return self.payments[-1]

    async def send_many(self):
        while not self.killing.done():
            await self.client.send_many("ledger", [self.payment(f"many{n % 200}") for n in range(1000)])
            await asyncio.sleep(0.05)

    async def send(self, payer):
        while not self.killing.done():
            await self.client.send("ledger", self.payment(payer))
            await asyncio.sleep(0.005)

    async def call(self, payer):
        while not self.killing.done():
            payment = self.payment(payer)
            [answer] = await self.client.call("ledger", payment, timeout=None)
            assert answer[:3] == [payer, payment["amount"], payment["amount"]]


def accounts(payments, role):
    result = defaultdict(lambda: {"count": 0, "total": 0})
    for payment in payments:
        result[payment[role]]["count"] += 1
        result[payment[role]]["total"] += payment["amount"]
    return result


@pytest.mark.timeout(120 + 3 * KILLS)
async def test_nothing_is_lost_repeated_or_reordered(cluster):
    seed = int(os.environ.get("KILLS_SEED", random.randrange(2**32)))
    print(f"KILLS_SEED={seed}")
    cluster.start_controller()
    hosts = [cluster.start_host(APP), cluster.start_host(APP)]
    async with Client(cluster.address) as client:
        load = Load(client, asyncio.create_task(asyncio.to_thread(kill_at_random, cluster, hosts, random.Random(seed))))
        senders = [load.send(f"send{n}") for n in range(4)] + [load.call(f"call{n}") for n in range(4)]
        try:
            await asyncio.gather(load.send_many(), *senders)
        finally:
            await load.killing
        # Once this is answered, a host is there to read the states.
        await client.call("ledger", load.payment("last"), timeout=None)
        await client.drain("ledger")
        print(f"{len(load.payments):,} payments")

        assert [letter async for letter in client.dead_letters("ledger")] == []
        for role in "payer", "payee":
            states = {cell.key: cell.state async for cell in client.cells("ledger", f"{role}s")}
            assert states == accounts(load.payments, role)

        expected, seen, counts = defaultdict(list), defaultdict(list), Counter()
        for payment in load.payments:
            expected[payment["payer"], payment["payee"]].append(payment["amount"])
        async for record in client.read("ledger"):
            payer, amount, payer_count, payee_count = record.value
            counts[record.key] += 1
            assert (payer_count, payee_count) == (amount, counts[record.key])
            seen[payer, record.key].append(amount)
        assert seen == expected
