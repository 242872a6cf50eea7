"""Orders and their money add up, while the controller and the hosts are killed.

KILLS_SEED repeats a run's orders, victims and pauses.
"""

import asyncio
import os
import random
import time
from collections import Counter
from decimal import Decimal

import pytest

from support import orders_app
from support.embedded import collect, states_of
from support.gateway import Gateway
from support.orders_app import STOCK, Order
from support.stages import steps_of
from tasuki import Client

APP = orders_app.__file__
ORDERS = 10_000
KILLS = 12
# An order that ends so may or may not have reached the gateway.
DOUBTFUL = "handler.failed", "host.died"


async def test_a_cancelled_order_is_refunded_and_then_released_though_its_host_dies(cluster):
    shipping, cancelled, refunding = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def refunds():
        return [request for request in gateway.requests if request["verb"] == "refund"]

    async def fault(request):
        if request["verb"] == "book":
            shipping.set()
            await cancelled.wait()
        elif request["verb"] == "refund" and len(refunds()) <= 2:
            return "before"
        elif request["verb"] == "refund" and len(refunds()) == 3:
            refunding.set()
            await asyncio.Future()
        return None

    gateway = Gateway(fault)
    cluster.start_controller()
    async with gateway.serving() as port, Client(cluster.address) as client:
        host = cluster.start_host(APP, GATEWAY_PORT=str(port))
        id = await client.start_run("orders", Order("tea", 3, Decimal("4.10"), "courier"))
        await shipping.wait()
        assert await client.cancel_run("orders", id)
        cancelled.set()
        await refunding.wait()
        assert (await client.state("orders", "reserve", "tea"))["left"] == STOCK - 3
        host.kill9()
        cluster.start_host(APP, GATEWAY_PORT=str(port))

        outcome, [charge] = await client.wait_run("orders", id), gateway.charges.values()
        assert (outcome.status, outcome.error.code) == ("compensated", "run.cancelled")
        done = ["reserve:tea", "charge", "ship:courier"]
        assert steps_of(outcome) == done + [f"compensate {step}" for step in reversed(done)]
        assert outcome.history[4].outputs == [{"refunded": charge.id}]
        assert (charge.amount, charge.refunded, refunds()) == (Decimal("12.30"), True, [refunds()[0]] * 4)
        assert await client.state("orders", "reserve", "tea") == {"left": STOCK, "lowest": STOCK - 3, "releases": 1}
        assert Decimal((await client.state("orders", "ship", "courier"))["total"]) == 0


def make_orders(chance):
    """Some SKUs sell out, and some orders have no carrier."""

    def order():
        sku, price = f"sku{int(chance.triangular(0, 100, 0))}", Decimal(chance.randrange(1, 10_000)) / 100
        return Order(sku, chance.randint(1, 5), price, "none" if chance.random() < 0.1 else f"c{chance.randrange(8)}")

    return {f"order-{n}": order() for n in range(ORDERS)}


async def flaky(request):
    """One order in a hundred never hears that it was charged."""
    if request["verb"] == "charge" and request["order"].endswith("00"):
        return "after"
    return random.choices([None, "before", "after"], [8, 1, 1])[0]


async def place_through_kills(cluster, client, port, orders, chance):
    """Each kill falls a moment after a share of the orders is sent. Returns how many runs were open before each."""
    ids = list(orders) + chance.sample(list(orders), ORDERS // 20)
    chance.shuffle(ids)
    victims = [0, 1, "controller"] * (KILLS // 3)
    chance.shuffle(victims)
    hosts, open_runs = [cluster.start_host(APP, GATEWAY_PORT=port) for _ in range(2)], []
    for turn, victim in enumerate(victims):
        for host in hosts:
            await asyncio.to_thread(host.wait_for_log, "is attached")
        share = ids[turn::KILLS]
        sending = asyncio.create_task(client.send_many("orders", [orders[id] for id in share], ids=share))
        await asyncio.sleep(chance.uniform(0.01, 0.25))
        runs = (await client.admin.describe_relay("orders")).runs
        open_runs.append(runs["running"] + runs["unwinding"])
        if victim == "controller":
            cluster.controller.kill9()
            await asyncio.to_thread(cluster.start_controller)
        else:
            hosts[victim].kill9()
            hosts[victim] = cluster.start_host(APP, wait=False, GATEWAY_PORT=port)
        await sending
    return open_runs


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_every_order_is_charged_once_and_then_shipped_or_refunded(cluster):
    seed, started = int(os.environ.get("KILLS_SEED", random.randrange(2**32))), time.monotonic()
    print(f"KILLS_SEED={seed}")
    chance, gateway = random.Random(seed), Gateway(flaky)
    orders = make_orders(chance)
    cluster.start_controller()
    async with gateway.serving() as port, Client(cluster.address) as client:
        open_runs = await place_through_kills(cluster, client, str(port), orders, chance)
        await client.drain("orders")
        # Once this is answered, a host is there to read the states.
        await client.run("orders", Order("sku0", STOCK + 1, Decimal(1)), id="last")
        runs = {run.id: run async for run in client.admin.runs("orders") if run.id != "last"}
        shipments = [record.value async for record in client.read("orders")]
        stock, takings = [await states_of(client, "orders", node) for node in ("reserve", "ship")]
        assert await collect(client.dead_letters("orders")) == []

    assert runs.keys() == orders.keys()
    assert {run.status for run in runs.values()} == {"completed", "compensated"}
    shipped = {id for id, run in runs.items() if run.status == "completed"}
    assert sorted(shipment["order"] for shipment in shipments) == sorted(shipped)

    charges = {charge.order: charge for charge in gateway.charges.values()}
    assert len(charges) == len(gateway.charges)
    assert all(charges[shipment["order"]].id == shipment["charge"] for shipment in shipments)
    assert {id for id, charge in charges.items() if not charge.refunded} == shipped
    assert all(charge.amount == orders[id].price * orders[id].quantity for id, charge in charges.items())
    endings = {id: run.error.code if run.error else "shipped" for id, run in runs.items()}
    assert all((id in charges) == (end != "stock.short") for id, end in endings.items() if end not in DOUBTFUL)
    total = sum(charges[id].amount for id in shipped)
    assert sum(Decimal(state["total"]) for state in takings.values()) == total

    sold = Counter()
    for id in shipped:
        sold[orders[id].sku] += orders[id].quantity
    assert sold.keys() <= stock.keys()
    assert all(state["left"] == STOCK - sold[sku] and state["lowest"] >= 0 for sku, state in stock.items())

    refunded = [charge.amount for charge in charges.values() if charge.refunded]
    print(f"{time.monotonic() - started:.1f} s; open at each kill: {open_runs}; {Counter(endings.values())}")
    print(f"{len(gateway.requests):,} requests; kept {total}; refunded {sum(refunded)} in {len(refunded):,} charges")
