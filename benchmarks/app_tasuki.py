"""Tasuki handlers: plain `def`, with the state guard on. Settings are at their defaults, but for the cap on keys."""

import time
from datetime import timedelta

import msgspec

from app_tasks import TASKS
from tasuki import App, Ctx, NonRetryable, Relay, State, Tasklet, TimerFiring, change
from tasuki.windows import Tumbling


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


class Reading(Add):
    time: int


class Sums(Tumbling, name="sums", key_by="key", size=timedelta(minutes=1), lateness=timedelta(0)):
    def event_time(self, input: Reading) -> int:
        return input.time

    def value(self, input: Reading) -> int:
        return input.amount


class Forward(Tasklet, name="forward", key_by="key"):
    def run(self, input: Reading, state: None, ctx: Ctx) -> None:
        ctx.emit(input)


class Alarm(Tasklet, name="alarm", key_by="key", max_cells=2_000_000):
    """Sets a timer for the epoch millisecond `amount`, and emits how late it fired."""

    def run(self, input: Add, state: None, ctx: Ctx) -> None:
        ctx.set_timer("ring", at=input.amount)

    def on_timer(self, firing: TimerFiring, state: None, ctx: Ctx) -> None:
        ctx.emit(time.time() * 1000 - firing.scheduled_at)


class Sleeper(Tasklet, name="sleeper", key_by="key"):
    def run(self, input: Add, state: None, ctx: Ctx) -> None:
        if input.amount:
            time.sleep(input.amount / 1000)
        ctx.emit(input.amount)


class Act(Tasklet, name="act"):
    """One step of the saga. Each passes on the run's number with its label."""

    def __init__(self, number: int) -> None:
        self.number = number

    def run(self, input: tuple[int, str], state: None, ctx: Ctx) -> None:
        if self.number == 3 and input[0] % 10 == 9:
            raise NonRetryable("do3")
        ctx.emit((input[0], f"do{self.number}"))

    def compensate(self, outputs: list[tuple[int, str]], state: None, ctx: Ctx) -> None:
        ctx.emit((outputs[0][0], f"undo{self.number}"))


class AsyncAct(Act):
    """Restate's steps are coroutines too."""

    async def run(self, input: tuple[int, str], state: None, ctx: Ctx) -> None:
        super().run(input, state, ctx)

    async def compensate(self, outputs: list[tuple[int, str]], state: None, ctx: Ctx) -> None:
        super().compensate(outputs, state, ctx)


def saga(name: str, act: type[Act]) -> Relay:
    relay, last = Relay.steps(name), None
    for number in 1, 2, 3:
        last = relay.add(act(number), after=last, name=f"act{number}")
    return relay


brief = Relay.flow("brief")
brief.output("out", brief.add(Counter()), retention_seconds=2)

relays = {"counter": Counter(), "routed": Routed(), "sleeper": Sleeper(), "sums": Sums(), "alarm": Alarm()}
app = App(
    *TASKS,
    saga("saga", AsyncAct),
    saga("saga_def", Act),
    brief,
    Relay.flow("reordered", Forward(), Sums()),
    *(Relay.flow(name, tasklet) for name, tasklet in relays.items()),
)
