"""Small apps for the test kit's tests."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tasuki import App, Ctx, Next, Relay, RunningTask, State, Task, Tasklet, TimerFiring, change, phase

START = datetime(2030, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)


@dataclass
class Ask: ...


@dataclass
class Decide: ...


class Approval(Task[float | None, Ask | Decide, str], name="approval"):
    """Waits for a signal for that many days, or for ever."""

    def initial(self, input):
        return Ask()

    @phase
    def ask(self, task: RunningTask[float | None, Ask]) -> Next:
        return Next.receive(Decide(), "approve", timeout=task.input and task.input * DAY)

    @phase
    async def decide(self, task: RunningTask[float | None, Decide]) -> Next:
        return Next.complete("expired" if task.timed_out else "approved")


class Count(State):
    count: int = 0

    @change
    def add(self, n: int) -> None:
        self.count += n


class Counter(Tasklet, name="counter", key_by="key"):
    def run(self, input: dict, state: Count, ctx: Ctx) -> None:
        state.add(1)
        ctx.emit(state.count)


class Ticker(Tasklet, name="ticker"):
    """Emits the time once in that many seconds, for ever."""

    async def run(self, input: int, state: None, ctx: Ctx) -> None:
        ctx.set_timer("tick", after=timedelta(seconds=input), payload=input)

    async def on_timer(self, firing: TimerFiring[int], state: None, ctx: Ctx) -> None:
        ctx.emit(ctx.now())
        await self.run(firing.payload, state, ctx)


class Typo(Tasklet, name="typo", key_by="key"):
    def run(self, input: dict, state: None, ctx: Ctx) -> None:
        ctx.emitt(input)


app = App(Approval(), Relay.flow("counts", Counter()), Relay.flow("ticks", Ticker()), Relay.flow("typo", Typo()))
