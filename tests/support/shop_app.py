"""A small shop with something for each page of the console. `broken` holds what is failing for now."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from tasuki import App, Ctx, Next, NonRetryable, Relay, Retry, RunningTask, State, Task, Tasklet, change, phase

broken = set()


@dataclass
class Payment:
    account: str
    cents: int
    note: str = ""


class Screen(Tasklet, name="screen"):
    def run(self, input: Payment, state: None, ctx: Ctx) -> None:
        ctx.emit(input)
        if input.cents >= 50_000:
            ctx.emit(input, port="large")


class Balance(State):
    cents: int = 0
    payments: int = 0
    note: str = ""

    @change
    def paid(self, cents: int, note: str) -> None:
        self.cents += cents
        self.payments += 1
        self.note = note


class Ledger(Tasklet, name="ledger", key_by="account", retry=Retry(attempts=1)):
    def run(self, input: Payment, state: Balance, ctx: Ctx) -> None:
        if input.note in broken:
            raise ValueError(f"cannot book {input.note}")
        state.paid(input.cents, input.note)
        ctx.set_timer("statement", after=timedelta(days=3))
        ctx.emit({"account": ctx.key, "balance": state.cents})

    def on_timer(self, firing, state: Balance, ctx: Ctx) -> None: ...


class Audit(Tasklet, name="audit", key_by="account", on_failure="hold"):
    def run(self, input: Payment, state: None, ctx: Ctx) -> None:
        if ctx.key in broken:
            raise NonRetryable("the account is under review", code="audit.review")
        ctx.emit(input)


@dataclass
class Order:
    sku: str
    quantity: int
    country: str


class Stock(State):
    left: int = 1000

    @change
    def moved(self, quantity: int) -> None:
        self.left += quantity


class Reserve(Tasklet, name="reserve", key_by="sku"):
    def run(self, input: Order, state: Stock, ctx: Ctx) -> None:
        state.moved(-input.quantity)
        ctx.emit(input)

    def compensate(self, outputs: list[Order], state: Stock, ctx: Ctx) -> None:
        if ctx.key in broken:
            raise NonRetryable("the warehouse refused the return", code="stock.refused")
        state.moved(sum(order.quantity for order in outputs))


class Charge(Tasklet, name="charge"):
    def run(self, input: Order, state: None, ctx: Ctx) -> None:
        ctx.emit(input)

    def compensate(self, outputs: list[Order], state: None, ctx: Ctx) -> None:
        ctx.emit({"refunded": outputs[0].sku})


class Ship(Tasklet, name="ship", retry=Retry(attempts=1)):
    def run(self, input: Order, state: None, ctx: Ctx) -> None:
        if input.country == "AQ":
            raise ConnectionError("the carrier's reply was lost")
        ctx.emit({"shipped": input.sku, "to": input.country})


@dataclass
class Begin: ...


@dataclass
class Waiting:
    asked: int


class Approval(Task[Any, Begin | Waiting, Any], name="approval"):
    def initial(self, input: Any) -> Begin:
        return Begin()

    @phase
    async def ask(self, task: RunningTask[Any, Begin]) -> None:
        def record(tx):
            tx.append("asked", task.input)
            return Next.receive(Waiting(1), "decision")

        await task.commit(record)

    @phase
    async def decide(self, task: RunningTask[Any, Waiting]) -> Next:
        return Next.complete(task.signal.payload)


@dataclass
class Refund:
    order: str
    teams: list[str]


class Review(Task[Refund, Begin | Waiting, int], name="review"):
    def initial(self, input: Refund) -> Begin:
        return Begin()

    @phase
    async def spread(self, task: RunningTask[Refund, Begin]) -> None:
        def spawn(tx):
            children = [tx.spawn(Approval, {"team": team}, id=f"{task.id}/{team}") for team in task.input.teams]
            return Next.wait(Waiting(len(children)), children)

        await task.commit(spawn)

    @phase
    async def gather(self, task: RunningTask[Refund, Waiting]) -> Next:
        return Next.complete(len(task.results))


payments = Relay.flow("payments")
screen = payments.add(Screen())
payments.output("out", payments.add(Ledger(), after=screen))
payments.output("audited", payments.add(Audit(), after=screen.port("large")))
app = App(payments, Relay.steps("orders", Reserve(), Charge(), Ship()), Approval(), Review())
