"""Sagas that complete, fail, are cancelled or run out of time, against a gateway that fails. See `orders_app`."""

import asyncio
import random
from collections import Counter
from decimal import Decimal

from chaos import rules
from support import orders_app
from support.gateway import Gateway
from support.orders_app import STOCK

NAME, STEPS_PER_SECOND, PARTS = "orders", 4, orders_app.app.relays
STAGES = ["reserve", "charge", "ship"]
# An order that ends so may or may not have reached the gateway.
DOUBTFUL = "handler.failed", "host.died"


def gateway(seed):
    chance = random.Random(seed)

    async def fault(request):
        await asyncio.sleep(chance.uniform(0, 0.1))
        return chance.choices([None, "before", "after"], [5, 1, 1])[0]

    return Gateway(fault)


async def step(actor, chance):
    serial, carrier = actor.serial(), chance.choice(["post", "post", "courier", "courier", "none"])
    # A SKU is in use for a while, and may sell out.
    sku, price = f"sku{serial // 40}-{chance.randrange(2)}", Decimal(chance.randrange(1, 10_000)) / 100
    id, order = f"order-{serial}", {"sku": sku, "quantity": chance.randint(1, 90), "price": price, "carrier": carrier}
    if chance.random() < 0.6:
        deadline = chance.choice([None, None, None, 0.15])
        await actor.submit(chance, "run", relay=NAME, value=order | {"id": id}, id=id, deadline_seconds=deadline)
    else:
        await actor.submit(chance, "start_run", relay=NAME, value=order | {"id": id}, id=id)
        await asyncio.sleep(chance.uniform(0, 0.2))
        await actor.do("cancel_run", relay=NAME, id=id)
        await actor.do("wait_run", relay=NAME, id=id)


def observe(client, gateway):
    return {
        "runs": {run.id: client.wait_run(NAME, run.id, timeout=10) for run in client.admin.runs(NAME)},
        "shipments": [record.value for record in client.read(NAME)],
        "stock": {cell.key: cell.state for cell in client.cells(NAME, "reserve")},
        "takings": {cell.key: cell.state["total"] for cell in client.cells(NAME, "ship")},
        "charges": list(gateway.charges.values()),
        "requests": [(request["verb"], request["order"], request["key"]) for request in gateway.requests],
    }


def figures(found):
    return Counter(f"sagas {run['status']}" for run in found["runs"].values())


def check(ops, found):
    inputs, runs = rules.inputs_of(ops, lambda order: order["id"]), found["runs"]
    yield from rules.exactly_once("run", list(runs), rules.owed(inputs), inputs)
    orders = {id: inputs[id].value for id in runs if id in inputs}
    asked = rules.grouped((op.args["id"], op) for op in ops)
    for id, order in orders.items():
        yield from check_run(id, order, runs[id], asked[id])
    shipped = {id for id in orders if runs[id]["status"] == "completed"}
    yield from rules.exactly_once("the shipment of", [each["order"] for each in found["shipments"]], shipped)
    yield from check_money(orders, shipped, found)

    # A void has the key of the charge that it undoes.
    yield from rules.stable_keys((f"{verb.replace('void', 'charge')} {id}", key) for verb, id, key in found["requests"])
    sold = Counter()
    for id in shipped:
        sold[orders[id]["sku"]] += orders[id]["quantity"]
    taken = {sku: STOCK - state["left"] for sku, state in found["stock"].items() if state["left"] != STOCK}
    yield from rules.equal_by_key("the stock taken of", taken, sold)
    yield from (f"wrong: {sku} was oversold" for sku, state in found["stock"].items() if state["lowest"] < 0)


def check_run(id, order, run, ops):
    steps = [(step["action"], step["node"]) for step in run["history"]]
    done = STAGES if run["status"] == "completed" else STAGES[: sum(action == "run" for action, _ in steps)]
    undone = [] if run["status"] == "completed" else done[::-1]
    yield from rules.equal(
        f"the history of {id}", steps, [("run", n) for n in done] + [("compensate", n) for n in undone]
    )
    causes = {
        "run.cancelled": any(op.verb == "cancel_run" for op in ops),
        "run.deadline": any(op.args.get("deadline_seconds") for op in ops),
        "ship.no_carrier": order["carrier"] == "none",
        None: order["carrier"] != "none",
    }
    if run["status"] not in ("completed", "compensated"):
        yield f"stuck: {id} is {run['status']}"
    elif not causes.get(run["error"], run["error"] in ("stock.short", *DOUBTFUL)):
        yield f"wrong: {id} is {run['status']} with {run['error']}, which nothing called for"
    for op in ops:
        if op.ok and op.verb in ("run", "wait_run") and op.result != run:
            yield f"changed: {op} got another outcome for {id} than it has now"
        if op.ok and op.verb == "cancel_run" and op.result != (run["status"] == "compensated"):
            yield f"changed: {op} returned {op.result}, and {id} is {run['status']}"


def check_money(orders, shipped, found):
    charges = found["charges"]
    yield from rules.exactly_once("the charge for", [each["order"] for each in charges], shipped, orders)
    kept = {each["order"]: (each["id"], Decimal(each["amount"])) for each in charges if not each["refunded"]}
    due = {id: Decimal(orders[id]["price"]) * orders[id]["quantity"] for id in shipped}
    paid = {each["order"]: (each["charge"], due.get(each["order"])) for each in found["shipments"]}
    yield from rules.equal_by_key("the money kept for", kept, paid)
    yield from rules.equal("the sum of the takings", sum(map(Decimal, found["takings"].values())), sum(due.values()))
