"""The Python half of a shop. It lays out a saga whose middle step is in shop.ts, and has a task with a child there.

tasuki controller --data data &
tasuki host examples/polyglot/shop.py &
npx tsx host/typescript/main.ts examples/polyglot/shop.ts &
npx tsx examples/polyglot/checkout.ts
"""

from dataclasses import dataclass
from typing import Any

from tasuki import App, Ctx, Next, NonRetryable, Relay, Remote, RunningTask, State, Task, Tasklet, Tx, change, phase


@dataclass
class Order:
    sku: str
    customer: str
    cents: int
    country: str


class Stock(State):
    left: int = 10

    @change
    def moved(self, count: int) -> None:
        self.left += count


class Reserve(Tasklet, name="reserve", key_by="sku"):
    def run(self, input: Order, state: Stock, ctx: Ctx) -> None:
        state.moved(-1)
        ctx.emit(input)

    def compensate(self, outputs: list[Order], state: Stock, ctx: Ctx) -> None:
        state.moved(len(outputs))


class Ship(Tasklet, name="ship"):
    def run(self, input: Order, state: None, ctx: Ctx) -> None:
        if input.country == "AQ":
            raise NonRetryable("no carrier goes there", code="ship.no_carrier")
        ctx.emit(input)


@dataclass
class Begin: ...


@dataclass
class Placed: ...


@dataclass
class Mailed: ...


class Checkout(Task[Order, Begin | Placed | Mailed, Any], name="checkout"):
    """Runs the saga, and then has a TypeScript child tell the customer how it went."""

    def initial(self, input: Order) -> Begin:
        return Begin()

    @phase
    async def place(self, task: RunningTask[Order, Begin]) -> None:
        def call(tx: Tx) -> Next:
            return Next.wait(Placed(), on=[tx.call("purchases", task.input)])

        await task.commit(call)

    @phase
    async def mail(self, task: RunningTask[Order, Placed]) -> None:
        error = task.results[0].error
        letter = {"customer": task.input.customer, "problem": error.code if error else None}

        def spawn(tx: Tx) -> Next:
            return Next.wait(Mailed(), on=[tx.spawn("letter", letter)])

        await task.commit(spawn)

    @phase
    def finish(self, task: RunningTask[Order, Mailed]) -> Next:
        return Next.complete(task.results[0].unwrap())


app = App(Relay.steps("purchases", Reserve(), Remote("charge"), Ship()), Checkout())
