import asyncio
from dataclasses import dataclass
from typing import Any

import pytest

from tasuki import App, Ctx, NonRetryable, Relay, State, Tasklet, change


@dataclass
class Item:
    key: str
    n: int


class Total(State):
    total: int = 0

    @change
    def add(self, n: int) -> None:
        self.total += n


class Sum(Tasklet, name="sum", key_by="key"):
    """Emits each key's running total. It refuses negative numbers until told to accept them."""

    accepts_negatives = False

    def run(self, input: Item, state: Total, ctx: Ctx) -> None:
        if input.n < 0 and not self.accepts_negatives:
            raise NonRetryable("negative")
        state.add(input.n)
        ctx.emit(state.total)


class Echo(Tasklet, name="echo"):
    """Emits its input, once its gate is open."""

    def __init__(self):
        self.gate = asyncio.Event()
        self.gate.set()

    async def run(self, input: Any, state: None, ctx: Ctx) -> None:
        await self.gate.wait()
        ctx.emit(input)


@pytest.fixture
def summer():
    return Sum()


@pytest.fixture
def echo():
    return Echo()


@pytest.fixture
def app(summer, echo):
    return App(Relay.flow("sums", summer), Relay.flow("echo", echo))


@pytest.fixture
def flow(embedded):
    """Serves a chain of tasklets as the relay "r", and returns the client."""
    return lambda *tasklets: embedded.start(App(Relay.flow("r", *tasklets)))
