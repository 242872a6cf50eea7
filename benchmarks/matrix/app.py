"""Handlers that pass their input on, so that a large value travels both ways. Only `max_cells` is not the default."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any, TypedDict

import msgspec
import pydantic

from app_tasks import Begin, End
from app_tasuki import Sums, Total
from tasuki import (
    App,
    Ctx,
    Next,
    NonRetryable,
    Relay,
    RunningTask,
    State,
    Task,
    Tasklet,
    TimerFiring,
    change,
    phase,
)

FIELDS = {"key": str, "amount": int, "time": int, "text": str}


class Value(msgspec.Struct):
    key: str
    amount: int
    time: int
    text: str


class Sale(Value):
    """Has the kinds of field that a table's reader must convert."""

    price: float
    day: date
    at: datetime
    paid: bool


def counter(name: str, kind: type, amount: Callable[[Any], int] = attrgetter("amount")) -> Tasklet:
    class Counter(Tasklet, name=name, key_by="key", max_cells=2_000_000):
        def run(self, input: kind, state: Total, ctx: Ctx) -> None:
            state.added(amount(input))
            ctx.emit(input)

    return Counter()


class Routed(Tasklet, name="routed"):
    def cells_for(self, input: Value) -> str:
        return input.key

    def run(self, input: Value, state: Total, ctx: Ctx) -> None:
        state.added(input.amount)
        ctx.emit(input)


class Forward(Tasklet, name="forward", key_by="key"):
    def run(self, input: Value, state: None, ctx: Ctx) -> None:
        ctx.emit(input)


class Delayed(Tasklet, name="delayed", key_by="key"):
    def run(self, input: Value, state: Total, ctx: Ctx) -> None:
        ctx.set_timer(str(input.time), after=timedelta(milliseconds=1), payload=input.amount)

    def on_timer(self, firing: TimerFiring[int], state: Total, ctx: Ctx) -> None:
        state.added(firing.payload)


class Flaky(Tasklet, name="flaky", key_by="key"):
    """Fails each input every other time that it sees it."""

    def __init__(self) -> None:
        self.failed: set[int] = set()

    def run(self, input: Value, state: Total, ctx: Ctx) -> None:
        self.failed ^= {input.time}
        if input.time in self.failed:
            raise NonRetryable("not this time")
        state.added(input.amount)


class Broken(Tasklet, name="broken", key_by="key"):
    def run(self, input: Value, state: None, ctx: Ctx) -> None:
        raise NonRetryable("never")


@dataclass
class Entry:
    total: int = 0


class Entries(State):
    entries: dict[str, Entry] = {}

    @change
    def added(self, key: str, amount: int) -> None:
        self.entries.setdefault(key, Entry()).total += amount


class Table(Tasklet, name="table"):
    """One Cell, with every key's total in a dict."""

    def run(self, input: Value, state: Entries, ctx: Ctx) -> None:
        state.added(input.key, input.amount)
        if state.entries[input.key].total:
            ctx.emit(input)


class Stage(Tasklet, name="stage"):
    async def run(self, input: Value, state: None, ctx: Ctx) -> None:
        ctx.emit(input)


class Echo(Task[Value, Begin | End, Value], name="echo"):
    def initial(self, input: Value) -> Begin:
        return Begin()

    @phase
    async def begin(self, task: RunningTask[Value, Begin]) -> Next:
        return Next.goto(End())

    @phase
    async def end(self, task: RunningTask[Value, End]) -> Next:
        return Next.complete(task.input)


class Listener(Task[None, Begin | End, Any], name="listener"):
    def initial(self, input: None) -> Begin:
        return Begin()

    @phase
    async def listen(self, task: RunningTask[None, Begin]) -> Next:
        return Next.receive(End(), "go")

    @phase
    async def hear(self, task: RunningTask[None, End]) -> Next:
        return Next.complete(task.signal.payload)


class Asker(Task[Value, Begin | End, Any], name="asker"):
    def initial(self, input: Value) -> Begin:
        return Begin()

    @phase
    async def ask(self, task: RunningTask[Value, Begin]) -> None:
        await task.commit(lambda tx: Next.wait(End(), [tx.call("counter", task.input)]))

    @phase
    async def answer(self, task: RunningTask[Value, End]) -> Next:
        return Next.complete(task.results[0].unwrap()[0])


class Starter(Tasklet, name="starter", key_by="key"):
    def run(self, input: Value, state: None, ctx: Ctx) -> None:
        ctx.emit(ctx.start_task(Echo, input))


# Seconds, as for a request to another service.
wait = partial(random.Random(0).uniform, 0.005, 0.04)


class Awaiting(Tasklet, name="awaiting", key_by="key"):
    async def run(self, input: Value, state: Total, ctx: Ctx) -> None:
        await asyncio.sleep(wait())
        state.added(input.amount)
        ctx.emit(input)


class Blocking(Tasklet, name="blocking", key_by="key"):
    def run(self, input: Value, state: Total, ctx: Ctx) -> None:
        time.sleep(wait())
        state.added(input.amount)
        ctx.emit(input)


class AwaitingStage(Tasklet, name="awaiting_stage"):
    async def run(self, input: Value, state: None, ctx: Ctx) -> None:
        await asyncio.sleep(wait())
        ctx.emit(input)


class BlockingStage(Tasklet, name="blocking_stage"):
    def run(self, input: Value, state: None, ctx: Ctx) -> None:
        time.sleep(wait())
        ctx.emit(input)


class AwaitingTask(Echo, name="awaiting_task"):
    @phase
    async def begin(self, task: RunningTask[Value, Begin]) -> Next:
        await asyncio.sleep(wait())
        return Next.goto(End())


class BlockingTask(Echo, name="blocking_task"):
    @phase
    def begin(self, task: RunningTask[Value, Begin]) -> Next:
        time.sleep(wait())
        return Next.goto(End())


def chain(relay: Relay, *tasklets: Tasklet) -> Relay:
    """The last node is named `last`, which is where results are checked."""
    node = None
    for number, tasklet in enumerate(tasklets, 1):
        node = relay.add(tasklet, after=node, name="last" if number == len(tasklets) else f"node{number}")
    relay.output("out", node)
    return relay


plain, forward = counter("counter", Value), Forward()
stages = {"saga": Stage(), "awaiting_saga": AwaitingStage(), "blocking_saga": BlockingStage()}
flows = {
    "counter": [plain],
    "dataclass": [counter("dataclass", dataclass(type("Data", (), {"__annotations__": FIELDS})))],
    "typeddict": [counter("typeddict", TypedDict("Typed", FIELDS), itemgetter("amount"))],
    "pydantic": [counter("pydantic", pydantic.create_model("Model", **FIELDS))],
    "sales": [counter("sales", Sale)],
    "graph": [forward, forward, plain],
    "routed": [Routed()],
    "windows": [Sums()],
    "timers": [Delayed()],
    "flaky": [Flaky()],
    "broken": [Broken()],
    "table": [Table()],
    "starter": [Starter()],
    "awaiting": [Awaiting()],
    "blocking": [Blocking()],
}
app = App(
    Echo(),
    Listener(),
    Asker(),
    AwaitingTask(),
    BlockingTask(),
    *(chain(Relay.steps(name), stage, stage, stage) for name, stage in stages.items()),
    *(chain(Relay.flow(name), *tasklets) for name, tasklets in flows.items()),
)
