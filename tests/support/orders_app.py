"""Reserve, charge and ship. Each outside act is a request to the `Gateway` on the port GATEWAY_PORT."""

import asyncio
import json
import os
from dataclasses import dataclass
from decimal import Decimal

from tasuki import App, Ctx, NonRetryable, Relay, Retry, State, Tasklet, change

STOCK = 400
RETRIES = {"retry": Retry(4, 0.01, 0.1), "compensate_retry": Retry(30, 0.01, 0.1)}

idle_connections = []


async def ask(verb, ctx, **fields):
    if idle_connections:
        reader, writer = idle_connections.pop()
    else:
        reader, writer = await asyncio.open_connection("127.0.0.1", int(os.environ["GATEWAY_PORT"]))
    writer.write(json.dumps({"verb": verb, "key": ctx.idempotency_key, "order": ctx.run_id} | fields).encode() + b"\n")
    answer = json.loads(await reader.readline())
    idle_connections.append((reader, writer))
    if answer["failed"]:
        raise ConnectionError(f"{verb} failed")
    return answer["result"]


@dataclass
class Order:
    sku: str
    quantity: int
    price: Decimal
    carrier: str = "post"


@dataclass
class Paid:
    order: Order
    charge: str


class Stock(State):
    left: int = STOCK
    lowest: int = STOCK
    releases: int = 0

    @change
    def reserved(self, quantity: int) -> None:
        self.left -= quantity
        self.lowest = min(self.lowest, self.left)

    @change
    def released(self, quantity: int) -> None:
        self.left += quantity
        self.releases += 1


class Takings(State):
    total: Decimal = Decimal(0)

    @change
    def booked(self, amount: Decimal) -> None:
        self.total += amount


class Reserve(Tasklet, name="reserve", key_by="sku"):
    def run(self, input: Order, state: Stock, ctx: Ctx) -> None:
        if input.quantity > state.left:
            raise NonRetryable(code="stock.short")
        state.reserved(input.quantity)
        ctx.emit(input)

    def compensate(self, outputs: list[Order], state: Stock, ctx: Ctx) -> None:
        state.released(sum(order.quantity for order in outputs))


class Charge(Tasklet, name="charge", **RETRIES):
    async def run(self, input: Order, state: None, ctx: Ctx) -> None:
        ctx.emit(Paid(input, await ask("charge", ctx, amount=str(input.price * input.quantity))))

    async def compensate(self, outputs: list[Paid], state: None, ctx: Ctx) -> None:
        for paid in outputs:
            await ask("refund", ctx, charge=paid.charge)
            ctx.emit({"refunded": paid.charge})

    async def reconcile(self, input: Order, state: None, ctx: Ctx) -> None:
        await ask("void", ctx)


class Ship(Tasklet, name="ship", key_by="order.carrier"):
    async def run(self, input: Paid, state: Takings, ctx: Ctx) -> None:
        if ctx.key == "none":
            raise NonRetryable(code="ship.no_carrier")
        if ctx.key == "courier":
            await ask("book", ctx)
        state.booked(input.order.price * input.order.quantity)
        ctx.emit({"order": ctx.run_id, "charge": input.charge})

    def compensate(self, outputs: list[dict], state: Takings, ctx: Ctx) -> None:
        for paid in ctx.inputs:
            state.booked(-paid.order.price * paid.order.quantity)


app = App(Relay.steps("orders", Reserve(), Charge(), Ship()))
