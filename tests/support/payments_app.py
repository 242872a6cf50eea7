"""A payment and its receipt, written with full types."""

from dataclasses import dataclass

from tasuki import App, Next, Retry, RunningTask, Task, Tx, phase


@dataclass
class Order:
    card: str
    email: str


class Gateway:
    async def charge(self, card: str, key: str) -> str:
        return f"receipt for {card}"


@dataclass
class Send: ...


class Email(Task[str, Send, int], name="app.email"):
    def initial(self, input: str) -> Send:
        return Send()

    @phase
    def send(self, task: RunningTask[str, Send]) -> Next[Send, int]:
        return Next.complete(len(task.input))


@dataclass
class Charge: ...


@dataclass
class Notify:
    receipt: str
    child: str


class Payment(Task[Order, Charge | Notify, str], name="app.payment", version=1):
    gateway = Gateway()

    def initial(self, input: Order) -> Charge:
        return Charge()

    @phase(retry=Retry(attempts=5))
    async def charge(self, task: RunningTask[Order, Charge]) -> None:
        receipt = await self.gateway.charge(task.input.card, key=task.idempotency_key)

        def record(tx: Tx) -> Next:
            tx.append("charged", {"receipt": receipt})
            child = tx.spawn(Email, task.input.email)
            return Next.wait(Notify(receipt, child), on=[child])

        await task.commit(record)

    @phase
    def notify(self, task: RunningTask[Order, Notify]) -> Next:
        return Next.complete(task.checkpoint.receipt)


app = App(Payment(), Email())
