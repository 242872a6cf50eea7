"""A Cell that starts tasks, which spawn children, share a counter, sleep, take a signal and call a relay."""

import asyncio
import os
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from tasuki import App, Ctx, Next, Relay, RunningTask, State, Task, Tasklet, change, phase

CREW = 3


@dataclass
class Job:
    team: str
    n: int


@dataclass
class Begin: ...


@dataclass
class Rested: ...


@dataclass
class Told: ...


@dataclass
class Done:
    word: int


class Hand(Task[int, Begin | Rested, int], name="hand"):
    def initial(self, input):
        return Begin()

    @phase
    def begin(self, task: RunningTask[int, Begin]):
        return Next.sleep(Rested(), after=timedelta(milliseconds=task.input % 50))

    @phase
    async def work(self, task: RunningTask[int, Rested]):
        async def record(tx):
            tx.set("count", (await tx.get("count", int) or 0) + 1)
            tx.append("worked", task.input)
            return Next.complete(task.input)

        await task.commit(record)


class Crew(Task[Job, Begin | Told | Done, int], name="crew"):
    def initial(self, input):
        return Begin()

    @phase
    async def begin(self, task: RunningTask[Job, Begin]):
        return Next.receive(Told(), "word")

    @phase
    async def told(self, task: RunningTask[Job, Told]):
        def spread(tx):
            hands = [tx.spawn(Hand, CREW * task.input.n + i) for i in range(CREW)]
            return Next.wait(Done(task.signal.payload), [*hands, tx.call("tally", task.input)])

        return spread

    @phase
    async def done(self, task: RunningTask[Job, Done]):
        *hands, call = [outcome.unwrap() for outcome in task.results]
        return Next.complete(task.checkpoint.word + sum(hands) + sum(call))


class Count(State):
    count: int = 0

    @change
    def added(self) -> None:
        self.count += 1


class Hire(Tasklet, name="hire", key_by="team"):
    def run(self, input: Job, state: Count, ctx: Ctx) -> None:
        state.added()
        ctx.signal(ctx.start_task(Crew, input, id=f"crew-{input.n}", conversation=input.team), "word", 7)


class Tally(Tasklet, name="tally", key_by="team"):
    def run(self, input: Job, state: Count, ctx: Ctx) -> None:
        state.added()
        ctx.emit(input.n)


class Gated(Task[str, Begin, int], name="gated"):
    """Notes each attempt in a directory, and ends with its host's process id once that has a file named `go`."""

    def initial(self, input):
        return Begin()

    @phase
    async def begin(self, task: RunningTask[str, Begin]):
        directory = Path(task.input)
        (directory / f"{os.getpid()} {task.idempotency_key}").touch()
        while not (directory / "go").exists():
            await asyncio.sleep(0.01)
        await task.commit(lambda tx: tx.append("ended", os.getpid()) or Next.complete(os.getpid()))


app = App(Relay.flow("hire", Hire()), Relay.flow("tally", Tally()), Crew(), Hand(), Gated())
