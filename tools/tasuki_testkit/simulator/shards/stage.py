"""The user code that every shard's hosts run."""

from collections.abc import Callable
from dataclasses import dataclass
from types import new_class
from typing import Any

from tasuki import App, Ctx, Next, Relay, RunningTask, Task, Tasklet, Tx, phase
from tasuki_host.tasks.served import ServedKind
from tasuki_testkit.simulator.clock import Clock
from tasuki_testkit.simulator.history import History
from tasuki_testkit.simulator.scenario import Scenario
from tasuki_testkit.simulator.shards.plan import ShardPlan
from tasuki_testkit.simulator.tasklets import Stage

# Besides the numbers of signals, what a note can stand for.
START, LAST, ABORT, CALL, CLEANED_UP = range(-5, 0)


@dataclass
class Note:
    uid: str
    number: int


@dataclass
class Listening: ...


@dataclass
class Calling:
    run: str


class _Boss(Tasklet, name="boss", key_by="uid"):
    def __init__(self, stage: "ShardStage") -> None:
        self._stage = stage

    def run(self, input: Note, state: None, ctx: Ctx) -> None:
        job = next(job for job in self._stage.plan.jobs if job.uid == input.uid)
        if input.number == START:
            ctx.start_task(self._stage.plan.kind, job.uid, job.uid, job.conversation or None)
        elif input.number == ABORT:
            ctx.abort_task(job.uid)
        else:
            ctx.signal(job.uid, "note", input.number)
        if input.number == LAST and job.strays:
            ctx.signal(f"no {job.uid}", "note")


class _Echo(Tasklet, name="echo", key_by="uid"):
    def __init__(self, stage: "ShardStage", most_ms: float) -> None:
        self._stage, self._most_ms = stage, most_ms

    def run(self, input: Note, state: None, ctx: Ctx) -> None:
        self._stage.takes_ms = self._stage.duration_ms(self._most_ms)
        ctx.emit(input)


class _Trip(_Echo, name="trip", key_by="uid"):
    def compensate(self, outputs: list[Note], state: None, ctx: Ctx) -> None:
        self._stage.takes_ms = self._stage.duration_ms(self._most_ms)


class _Worker(Task[str, Listening | Calling, Any]):
    def __init__(self, stage: "ShardStage") -> None:
        self._stage, self._plan = stage, stage.plan

    def initial(self, input: str) -> Listening:
        return Listening()

    @phase
    def listening(self, task: RunningTask[str, Listening]) -> Any:
        plan, uid, number = self._plan, task.input, task.signal.payload if task.signal else START
        self._stage.takes_ms = self._stage.duration_ms(20)

        def commit(tx: Tx) -> Next:
            tx.send(plan.tally, Note(uid, number))
            if number != LAST:
                return Next.receive(Listening(), "note")
            if any(job.uid == uid and job.is_aborted for job in plan.jobs):
                tx.send(plan.boss, Note(uid, ABORT))
            calls = [tx.call(relay, Note(uid, CALL)) for relay in (plan.trip, plan.tally)]
            return Next.wait(Calling(calls[0]), on=calls)

        return commit

    @phase
    def calling(self, task: RunningTask[str, Calling]) -> Next:
        return Next.complete([call.result for call in task.results])

    def abort(self, task: RunningTask[str, Any]) -> Any:
        self._stage.on_abort(task.checkpoint.run)

        def commit(tx: Tx) -> Next:
            tx.send(self._plan.tally, Note(task.input, CLEANED_UP))
            return Next.aborted()

        return commit


class ShardStage(Stage):
    def __init__(self, plan: ShardPlan, scenario: Scenario, clock: Clock, history: History) -> None:
        super().__init__(scenario, clock, history)
        self.plan = plan
        # Is given the id of the saga run that the aborted task has called.
        self.on_abort: Callable[[str], None] = lambda run: None
        limits = {"max_running": plan.max_running, "max_starts_per_second": plan.max_starts_per_second}
        worker = new_class(plan.kind, (_Worker,), {"name": plan.kind} | {k: v for k, v in limits.items() if v})
        self._app = App(
            Relay.flow(plan.boss, _Boss(self)),
            Relay.flow(plan.tally, _Echo(self, 2)),
            Relay.steps(plan.trip, _Trip(self, 120)),
            worker(self),
        )
        description = self._app.describe("host")
        self.build = lambda release: description

    def kinds(self, release: str) -> list[ServedKind]:
        return [ServedKind(*pair) for pair in self._app.tasks]

    def duration_ms(self, most_ms: float) -> float:
        return most_ms * self._random.random()
