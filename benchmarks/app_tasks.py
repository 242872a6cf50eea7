"""Tasuki's tasks for the benchmark. Phases are coroutines, as Restate's steps are."""

from dataclasses import dataclass
from datetime import timedelta

from tasuki import Next, RunningTask, Task, Tx, phase


@dataclass
class Count:
    value: int
    done: int


class Task3(Task[int, Count, int], name="task3"):
    """Three steps, each on disk before the next begins."""

    def initial(self, input: int) -> Count:
        return Count(input, 0)

    @phase
    async def increment(self, task: RunningTask[int, Count]) -> Next:
        value, done = task.checkpoint.value + 1, task.checkpoint.done + 1
        return Next.complete(value) if done == 3 else Next.goto(Count(value, done))


@dataclass
class Begin: ...


@dataclass
class End: ...


class Child(Task[int, Begin, int], name="child"):
    def initial(self, input: int) -> Begin:
        return Begin()

    @phase
    async def double(self, task: RunningTask[int, Begin]) -> Next:
        return Next.complete(2 * task.input)


class Fanout(Task[int, Begin | End, int], name="fanout"):
    child = "child"

    def initial(self, input: int) -> Begin:
        return Begin()

    @phase
    async def spread(self, task: RunningTask[int, Begin]) -> None:
        await task.commit(lambda tx: Next.wait(End(), [tx.spawn(self.child, i) for i in range(task.input)]))

    @phase
    async def gather(self, task: RunningTask[int, End]) -> Next:
        return Next.complete(sum(outcome.unwrap() for outcome in task.results))


class Nap(Task[int, Begin | End, int], name="nap"):
    def initial(self, input: int) -> Begin:
        return Begin()

    @phase
    async def doze(self, task: RunningTask[int, Begin]) -> Next:
        return Next.sleep(End(), after=timedelta(days=1))

    @phase
    async def wake(self, task: RunningTask[int, End]) -> Next:
        return Next.complete(0)


class Dormitory(Fanout, name="dormitory"):
    child = "nap"


class Chain(Task[tuple[int, str], Begin | End, int], name="chain"):
    """Owns a chain of that many more, and then one task of the named kind. Its result is its depth."""

    def initial(self, input: tuple[int, str]) -> Begin:
        return Begin()

    @phase
    async def extend(self, task: RunningTask[tuple[int, str], Begin]) -> None:
        left, last = task.input

        def link(tx: Tx) -> Next:
            return Next.wait(End(), [tx.spawn(Chain, (left - 1, last)) if left > 1 else tx.spawn(last, 0)])

        await task.commit(link)

    @phase
    async def count(self, task: RunningTask[tuple[int, str], End]) -> Next:
        return Next.complete(task.results[0].unwrap() + 1)


class Task3OnThreads(Task3, name="task3_def"):
    @phase
    def increment(self, task: RunningTask[int, Count]) -> Next:  # type: ignore[override]
        value, done = task.checkpoint.value + 1, task.checkpoint.done + 1
        return Next.complete(value) if done == 3 else Next.goto(Count(value, done))


TASKS = Task3(), Task3OnThreads(), Child(), Fanout(), Nap(), Dormitory(), Chain()
