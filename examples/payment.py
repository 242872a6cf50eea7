"""A payment that waits for approval, charges a flaky gateway, and is refunded if it is aborted.

tasuki dev examples/payment.py
tasuki task start payment '{"order": "A-1", "amount": "2500.00"}' --id A-1
tasuki task signal A-1 decision true
tasuki task wait A-1
"""

import random
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal

from tasuki import App, Next, Retry, RunningTask, Task, phase

NEEDS_APPROVAL = Decimal(1000)
CHARGE_ATTEMPTS = 20


@dataclass
class Gateway:
    """Stands for a payment service. It charges once for each key, and loses some of its replies."""

    loss: float = 0.3
    charges: dict[str, Decimal] = field(default_factory=dict)

    async def charge(self, amount: Decimal, key: str) -> str:
        self.charges.setdefault(key, amount)
        if random.random() < self.loss:
            raise ConnectionError("the gateway's reply was lost")
        return f"receipt-{key}"

    async def refund(self, key: str) -> None:
        """Does nothing if no charge was made with the key."""
        self.charges.pop(key, None)


@dataclass
class Order:
    order: str
    amount: Decimal


@dataclass
class Ask: ...


@dataclass
class Decide: ...


@dataclass
class Charge: ...


Checkpoint = Ask | Decide | Charge


class Payment(Task[Order, Checkpoint, str], name="payment"):
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway

    def initial(self, input: Order) -> Checkpoint:
        return Ask() if input.amount >= NEEDS_APPROVAL else Charge()

    @phase
    def ask(self, task: RunningTask[Order, Ask]) -> Next[Checkpoint, str]:
        return Next.receive(Decide(), "decision", timeout=timedelta(days=3))

    @phase
    def decide(self, task: RunningTask[Order, Decide]) -> Next[Checkpoint, str]:
        if task.signal is None:
            return Next.fail("nobody decided in three days")
        return Next.goto(Charge()) if task.signal.payload is True else Next.fail("the payment was declined")

    @phase(retry=Retry(attempts=2 * CHARGE_ATTEMPTS, max_seconds=60), timeout_seconds=30)
    async def charge(self, task: RunningTask[Order, Charge]) -> Next[Checkpoint, str]:
        if task.attempt > CHARGE_ATTEMPTS:
            # A task that runs out of retries faults with no abort handler, so the later attempts clean up.
            await self.gateway.refund(task.idempotency_key)
            return Next.fail("the gateway never answered")
        return Next.complete(await self.gateway.charge(task.input.amount, key=task.idempotency_key))

    @phase(retry=Retry(attempts=20))
    async def abort(self, task: RunningTask[Order, Checkpoint]) -> Next[Checkpoint, str]:
        # The charge may have been made, though no reply said so.
        if isinstance(task.checkpoint, Charge) and task.interrupted_key:
            await self.gateway.refund(task.interrupted_key)
        return Next.aborted()


app = App(Payment(Gateway()))
