"""Tasuki handlers: plain `def`, with the state guard on and every setting at its default."""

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


class Counter(Tasklet, name="counter", key_by="key"):
    def run(self, input: Add, state: Total, ctx: Ctx) -> None:
        state.added(input.amount)
        # After the change, so that a failure has something to roll back.
        if input.amount < 0:
            raise NonRetryable("a negative amount")
        ctx.emit(state.total)


class Sleeper(Tasklet, name="sleeper", key_by="key"):
    def run(self, input: Add, state: None, ctx: Ctx) -> None:
        if input.amount:
            time.sleep(input.amount / 1000)
        ctx.emit(input.amount)


app = App(Relay.flow("counter", Counter()), Relay.flow("sleeper", Sleeper()))
