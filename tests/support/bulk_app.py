"""Attempts and commits of any size. An input is how many texts of 10 MiB to make."""

import base64
import random
from dataclasses import dataclass

from tasuki import App, Ctx, Next, Relay, RunningTask, State, Task, Tasklet, change, phase
from tasuki_proto.limits import MIB

# RocksDB and PostgreSQL cannot compress it.
_NOISE = base64.b64encode(random.Random(0).randbytes(10 * MIB * 3 // 4)).decode()


def text(number):
    return f"{number:04}{_NOISE[4:]}"


class Emits(Tasklet, name="emits"):
    def run(self, input: int, state: None, ctx: Ctx) -> None:
        for number in range(input):
            ctx.emit(text(number))


class Counts(Tasklet, name="counts"):
    """Its input is how many numbers to emit."""

    def run(self, input: int, state: None, ctx: Ctx) -> None:
        for number in range(input):
            ctx.emit(number, port="side")


class Starts(Tasklet, name="starts"):
    def run(self, input: str, state: None, ctx: Ctx) -> None:
        ctx.emit(int(input[:4]))


class Seen(State):
    numbers: list[int] = []

    @change
    def saw(self, text: str) -> None:
        self.numbers.append(int(text[:4]))


class Records(Tasklet, name="records", compact_after_bytes=2**30):
    def run(self, input: int, state: Seen, ctx: Ctx) -> None:
        for number in range(input):
            state.saw(text(number))


@dataclass
class Begin: ...


class Appends(Task[int, Begin, None], name="appends", version=1):
    def initial(self, input: int) -> Begin:
        return Begin()

    @phase
    def begin(self, task: RunningTask[int, Begin]):
        def append(tx):
            for number in range(task.input):
                tx.append("text", text(number))
            return Next.complete(None)

        return append


@dataclass
class Answered: ...


class Calls(Task[int, Begin | Answered, list[int]], name="calls", version=1):
    def initial(self, input: int) -> Begin:
        return Begin()

    @phase
    def begin(self, task: RunningTask[int, Begin]):
        return lambda tx: Next.wait(Answered(), on=[tx.call("emits", task.input)])

    @phase
    def answered(self, task: RunningTask[int, Answered]):
        return Next.complete([int(text[:4]) for text in task.results[0].result])


emits = Emits()
app = App(
    Relay.flow("emits", emits),
    Relay.flow("chain", emits, Starts()),
    Relay.flow("counts", Counts()),
    Relay.flow("records", Records()),
    Appends(),
    Calls(),
)
