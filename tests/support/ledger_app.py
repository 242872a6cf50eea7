"""Two counting stages with a re-key between them. Any loss, repeat or reordering shows in the counts."""

from dataclasses import dataclass

from tasuki import App, Ctx, Relay, State, Tasklet, change


@dataclass
class Payment:
    payer: str
    payee: str
    amount: int


@dataclass
class Paid(Payment):
    payer_count: int


class Account(State):
    count: int = 0
    total: int = 0

    @change
    def book(self, amount: int) -> None:
        self.count += 1
        self.total += amount


class Payers(Tasklet, name="payers", key_by="payer"):
    def run(self, input: Payment, state: Account, ctx: Ctx) -> None:
        state.book(input.amount)
        ctx.emit(Paid(input.payer, input.payee, input.amount, state.count))


class Payees(Tasklet, name="payees", key_by="payee"):
    async def run(self, input: Paid, state: Account, ctx: Ctx) -> None:
        state.book(input.amount)
        ctx.emit([input.payer, input.amount, input.payer_count, state.count])


app = App(Relay.flow("ledger", Payers(), Payees()))
