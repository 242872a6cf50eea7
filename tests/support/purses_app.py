"""Purses that pay out and are deleted every seventh coin, and a reference-form bank that sums the payouts."""

from collections import Counter

from tasuki import App, Ctx, Relay, State, Tasklet, change


class Purse(State):
    coins: list[int] = []

    @change
    def added(self, coin: int) -> None:
        self.coins.append(coin)


class Purses(Tasklet, name="purses", compact_after_bytes=60):
    def cells_for(self, input: int) -> list[int | str]:
        return [input % 23, "all"] if input % 10 else []

    def run(self, input: int, state: Purse, ctx: Ctx) -> None:
        state.added(input)
        if len(state.coins) == 7:
            ctx.emit({"purse": ctx.key, "coins": state.coins})
            ctx.delete_cell()


class Bank:
    name = "bank"
    key_by = "purse"
    compact_after_bytes = 60

    def init_state(self, key):
        return Counter()

    def apply_change(self, state, change):
        state.update(payouts=1, total=sum(change))
        return state

    def run(self, input, state, ctx):
        ctx.apply(tuple(input["coins"]))
        ctx.emit(input["coins"])


app = App(Relay.flow("purses", Purses(), Bank()))
