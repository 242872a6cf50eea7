"""A saga that reserves, charges and ships: tasuki run examples/orders.py --input examples/orders.csv

Two orders in that file cannot be filled. They are undone and shown, and the command exits with 1.
"""

import os
import random
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal

from tasuki import App, Ctx, NonRetryable, Relay, State, Tasklet, change


@dataclass
class Order:
    sku: str
    quantity: int
    price: Decimal
    country: str


@dataclass
class Paid:
    order: Order
    charge_id: int


class Gateway:
    """Stands in for a payment service. Its books are a file that all hosts share, and it loses one reply in five."""

    def __init__(self, path: str) -> None:
        self.path = path

    def charge(self, key: str, amount: Decimal) -> int:
        """A key is charged once, however often it is sent."""
        sql = "INSERT INTO charges VALUES (?, ?, 0) ON CONFLICT DO UPDATE SET key = key RETURNING rowid"
        return int(self._ask(sql, key, str(amount))[0][0])

    def refund(self, charge_id: int) -> None:
        self._ask("UPDATE charges SET refunded = 1 WHERE rowid = ?", charge_id)

    def void(self, key: str) -> None:
        """Refund this key's charge if there is one, and let none be made later."""
        self._ask("INSERT INTO charges VALUES (?, '0', 1) ON CONFLICT DO UPDATE SET refunded = 1", key)

    def _ask(self, sql: str, *arguments: object) -> list[tuple[int]]:
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as books:
            books.execute("CREATE TABLE IF NOT EXISTS charges (key TEXT PRIMARY KEY, amount TEXT, refunded INT)")
            rows = books.execute(sql, arguments).fetchall()
        if random.random() < 0.2:
            raise ConnectionError("the gateway's reply was lost")
        return rows


class Stock(State):
    left: int = 10

    @change
    def moved(self, quantity: int) -> None:
        self.left += quantity


class Reserve(Tasklet, name="reserve", key_by="sku"):
    def run(self, input: Order, state: Stock, ctx: Ctx) -> None:
        if input.quantity > state.left:
            raise NonRetryable(f"only {state.left} of {input.sku} left", code="stock.short")
        state.moved(-input.quantity)
        ctx.emit(input)

    def compensate(self, outputs: list[Order], state: Stock, ctx: Ctx) -> None:
        state.moved(sum(order.quantity for order in outputs))


class Charge(Tasklet, name="charge", concurrency=8):
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway

    def run(self, input: Order, state: None, ctx: Ctx) -> None:
        ctx.emit(Paid(input, self.gateway.charge(ctx.idempotency_key, input.price * input.quantity)))

    def compensate(self, outputs: list[Paid], state: None, ctx: Ctx) -> None:
        for paid in outputs:
            self.gateway.refund(paid.charge_id)

    def reconcile(self, input: Order, state: None, ctx: Ctx) -> None:
        """Every reply was lost, so there may be a charge whose id nobody knows."""
        self.gateway.void(ctx.idempotency_key)


class Ship(Tasklet, name="ship"):
    def run(self, input: Paid, state: None, ctx: Ctx) -> None:
        order = input.order
        if order.country == "AQ":
            raise NonRetryable("no carrier goes there", code="ship.no_carrier")
        ctx.emit({"shipped": order.sku, "to": order.country, "total": order.price * order.quantity})


books = os.environ.get("ORDERS_GATEWAY", os.path.join(tempfile.gettempdir(), "tasuki-orders-gateway.db"))
app = App(Relay.steps("orders", Reserve(), Charge(Gateway(books)), Ship()))
