"""Tasuki handlers: plain `def`, with the state guard on. Settings are at their defaults, but for the cap on keys."""

import time

import msgspec

from tasuki import App, Ctx, NonRetryable, Relay, State, Tasklet, change


class Add(msgspec.Struct):
    key: str
    amount: int


class Total(State):
    total: int = 0

    @change
    def added(self, amount: int) -> None:
        self.total += amount


class Counting(Tasklet, name="counter", max_cells=2_000_000):
    def run(self, input: Add, state: Total, ctx: Ctx) -> None:
        state.added(input.amount)
        # After the change, so that a failure has something to roll back.
        if input.amount < 0:
            raise NonRetryable("a negative amount")
        ctx.emit(state.total)


class Counter(Counting, key_by="key"):
    pass


class Routed(Counting):
    def cells_for(self, input: Add) -> str:
        return input.key


class Sleeper(Tasklet, name="sleeper", key_by="key"):
    def run(self, input: Add, state: None, ctx: Ctx) -> None:
        if input.amount:
            time.sleep(input.amount / 1000)
        ctx.emit(input.amount)


brief = Relay.flow("brief")
brief.output("out", brief.add(Counter()), retention_seconds=2)

app = App(Relay.flow("counter", Counter()), Relay.flow("routed", Routed()), Relay.flow("sleeper", Sleeper()), brief)
