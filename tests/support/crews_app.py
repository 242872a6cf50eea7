"""A Cell that starts tasks, which spawn children, share a counter, sleep, take a signal, and call and feed relays."""

import asyncio
import os
import signal
import time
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
        total = task.checkpoint.word + sum(hands) + sum(call)
        return lambda tx: tx.send("paid", task.input) or Next.complete(total)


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


class Paid(Tally, name="paid"):
    pass


class Gated(Task[str, Begin, int], name="gated"):
    """Notes each attempt in a directory, and ends with its host's process id.

    The first freezes its host just before it commits. The others wait for a file named `go`.
    """

    def initial(self, input):
        return Begin()

    @phase
    async def begin(self, task: RunningTask[str, Begin]):
        directory, pid = Path(task.input), os.getpid()
        is_first = not any(directory.iterdir())
        (directory / f"{pid} {task.idempotency_key}").touch()
        while not (is_first or (directory / "go").exists()):
            await asyncio.sleep(0.01)

        def end(tx):
            tx.append("ended", pid)
            if is_first:
                signal.raise_signal(signal.SIGSTOP)
            return Next.complete(pid)

        try:
            await task.commit(end)
        except BaseException:
            print("the commit did not go through", flush=True)
            raise


class Deadly(Task[str, Begin, int], name="deadly"):
    """Kills its host unless the file exists."""

    def initial(self, input):
        return Begin()

    @phase
    async def begin(self, task: RunningTask[str, Begin]):
        if not Path(task.input).exists():
            signal.raise_signal(signal.SIGKILL)
        return lambda tx: tx.append("survived") or Next.complete(1)


class Neighbour(Task[int, Begin, int], name="neighbour"):
    """Is still in its phase when a `Deadly` that came with it strikes."""

    def initial(self, input):
        return Begin()

    @phase
    async def begin(self, task: RunningTask[int, Begin]):
        await asyncio.sleep(0.05)
        return lambda tx: tx.append("finished", task.input) or Next.complete(task.input)


class Patient(Task[str, Begin, int], name="patient_async"):
    """Notes each attempt in a file, and ends with its host's process id once there is a `go` beside that."""

    def initial(self, input):
        return Begin()

    def note(self, task):
        with open(task.input, "a") as notes:
            notes.write(f"{os.getpid()} {task.attempt} {task.idempotency_key}\n")
        return Path(task.input).with_name("go")

    @phase
    async def begin(self, task: RunningTask[str, Begin]):
        go = self.note(task)
        while not go.exists():
            await asyncio.sleep(0.01)
        return Next.complete(os.getpid())


class PatientOnAThread(Patient, name="patient_def"):
    @phase
    def begin(self, task: RunningTask[str, Begin]):
        go = self.note(task)
        while not go.exists():
            time.sleep(0.01)
        return Next.complete(os.getpid())


relays = Relay.flow("hire", Hire()), Relay.flow("tally", Tally()), Relay.flow("paid", Paid())
app = App(*relays, Crew(), Hand(), Gated(), Deadly(), Neighbour(), Patient(), PatientOnAThread())
