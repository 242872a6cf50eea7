"""A stream alarm that opens an incident task in the same commit, and a task that reports back to a stream.

tasuki run examples/incidents.py --input examples/incidents.csv --relay watch
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from tasuki import App, Ctx, Next, Relay, RunningTask, State, Task, Tasklet, TimerFiring, Tx, change, phase

TOO_HOT = 80
PATIENCE_MS = 5 * 60_000


@dataclass
class Reading:
    pump: str
    at: datetime
    celsius: float


@dataclass
class Alarm:
    pump: str
    at_ms: int


@dataclass
class Outage:
    pump: str
    minutes: int


@dataclass
class Page:
    times: int = 0


@dataclass
class Listen:
    times: int


class Incident(Task[Alarm, Page | Listen, int], name="incident"):
    """Pages every quarter of an hour until the pump has recovered. Its result is how many pages that took."""

    def initial(self, input: Alarm) -> Page:
        return Page()

    @phase
    async def page(self, task: RunningTask[Alarm, Page]) -> None:
        def record(tx: Tx) -> Next[Listen, int]:
            tx.append("paged", f"{task.input.pump} is overheating")
            return Next.receive(Listen(task.checkpoint.times + 1), "recovered", timeout=timedelta(minutes=15))

        await task.commit(record)

    @phase
    async def listen(self, task: RunningTask[Alarm, Listen]) -> None:
        def conclude(tx: Tx) -> Next[Page, int]:
            if task.signal is None:
                return Next.goto(Page(task.checkpoint.times))
            tx.send("downtime", Outage(task.input.pump, (task.signal.payload - task.input.at_ms) // 60_000))
            return Next.complete(task.checkpoint.times)

        await task.commit(conclude)


class Heat(State):
    is_hot: bool = False
    incident: str | None = None

    @change
    def became(self, is_hot: bool, incident: str | None) -> None:
        self.is_hot, self.incident = is_hot, incident


class Watch(Tasklet, name="watch", key_by="pump"):
    """Opens an incident when a pump has been too hot for five minutes, by the readings' own times."""

    def event_time(self, input: Reading) -> datetime:
        return input.at

    def run(self, input: Reading, state: Heat, ctx: Ctx) -> None:
        if (input.celsius >= TOO_HOT) == state.is_hot:
            return
        if not state.is_hot:
            ctx.set_event_timer("still hot", at=ctx.now() + PATIENCE_MS)
        elif state.incident:
            ctx.signal(state.incident, "recovered", ctx.now())
        else:
            ctx.cancel_timer("still hot")
        state.became(not state.is_hot, None)

    def on_timer(self, firing: TimerFiring, state: Heat, ctx: Ctx) -> None:
        # The task, the state that remembers it and the output commit together, or none does.
        alarm = Alarm(ctx.key, ctx.now())
        state.became(True, ctx.start_task(Incident, alarm, conversation=ctx.key))
        ctx.emit(alarm)


class Total(State):
    minutes: int = 0

    @change
    def lost(self, minutes: int) -> None:
        self.minutes += minutes


class Downtime(Tasklet, name="downtime", key_by="pump"):
    def run(self, input: Outage, state: Total, ctx: Ctx) -> None:
        state.lost(input.minutes)
        ctx.emit(Outage(ctx.key, state.minutes))


app = App(Relay.flow("watch", Watch()), Relay.flow("downtime", Downtime()), Incident())
