"""The releases of the app with tasks: two kinds, a flow and a steps relay. They leave all choices to a director."""

from dataclasses import dataclass, field
from functools import cache
from types import new_class
from typing import Any, Protocol

from tasuki import App, Ctx, NonRetryable, Relay, Retry, RunningTask, Task, Tasklet, phase
from tasuki_testkit.simulator.builds import HIGH_FLOOR, OLD, REFUSING, Item
from tasuki_testkit.simulator.scenario import RELAY
from tasuki_testkit.simulator.tasks.plan import STEPS, KindPlan, TaskPlan

TIMEOUT_MS = 300
_RETRY = Retry(3, initial_seconds=0.02, max_seconds=0.06)


@dataclass
class Job:
    # Empty from the schedule.
    uid: str = ""
    # How many more generations there may be.
    depth: int = 0
    migrations: int = 0
    padding: str = ""


@dataclass
class Point:
    # The commit that made it, and how many more phases there may be.
    by: int = 0
    left: int = 3
    children: list[str] = field(default_factory=list)
    padding: str = ""


class Quick(Point): ...


class Careful(Point): ...


class Threaded(Point): ...


class CarefulThreaded(Point): ...


POINTS = Quick, Quick, Careful, Threaded, CarefulThreaded
Running = RunningTask[Job, Point]


class Director(Protocol):
    async def run_async(self, task: Running) -> Any: ...

    def run_threaded(self, task: Running) -> Any: ...

    def run_cell(self, item: Item, ctx: Ctx) -> None: ...


class _Scripted(Task[Job, Quick | Careful | Threaded | CarefulThreaded, Any]):
    def __init__(self, director: Director) -> None:
        self._director = director

    def initial(self, input: Job) -> Any:
        return POINTS[sum(input.uid.encode()) % len(POINTS)]()

    @phase
    async def quick(self, task: RunningTask[Job, Quick]) -> Any:
        return await self._director.run_async(task)

    @phase(retry=_RETRY, timeout_seconds=TIMEOUT_MS / 1000)
    async def careful(self, task: RunningTask[Job, Careful]) -> Any:
        return await self._director.run_async(task)

    @phase
    def threaded(self, task: RunningTask[Job, Threaded]) -> Any:
        return self._director.run_threaded(task)

    @phase(retry=_RETRY, timeout_seconds=TIMEOUT_MS / 1000)
    def careful_threaded(self, task: RunningTask[Job, CarefulThreaded]) -> Any:
        return self._director.run_threaded(task)


class _Alpha(_Scripted):
    @phase(retry=_RETRY, timeout_seconds=TIMEOUT_MS / 1000)
    async def abort(self, task: Running) -> Any:
        return await self._director.run_async(task)


class _Beta(_Scripted):
    def abort(self, task: Running) -> Any:
        return self._director.run_threaded(task)


class _Migrating:
    def migrate(self, input: Any, checkpoint: Any, from_version: int) -> Any:
        return input | {"migrations": input.get("migrations", 0) + 1}, checkpoint


class _Refusing:
    def migrate(self, input: Any, checkpoint: Any, from_version: int) -> Any:
        raise ValueError("this release cannot migrate")


@cache
def task_class(kind: KindPlan, release: str) -> type[_Scripted]:
    options = {
        "name": kind.name,
        "version": 1 if release == OLD else 2,
        "max_running": kind.max_running,
        "max_starts_per_second": kind.max_starts_per_second,
        "retention_seconds": kind.retention_seconds,
    }
    migration = () if release in (OLD, HIGH_FLOOR) else (_Refusing if release == REFUSING else _Migrating,)
    bases = (*migration, _Alpha if kind.name == "alpha" else _Beta)
    return new_class(kind.name, bases, {name: value for name, value in options.items() if value is not None})


class _Bridge(Tasklet, name="bridge", key_by="key", retry=_RETRY, timeout_seconds=TIMEOUT_MS / 1000):
    def __init__(self, director: Director) -> None:
        self._director = director

    def run(self, input: Item, state: None, ctx: Ctx) -> None:
        self._director.run_cell(input, ctx)


class _Echo(Tasklet, name="echo", retry=_RETRY, timeout_seconds=TIMEOUT_MS / 1000):
    def run(self, input: Item, state: None, ctx: Ctx) -> None:
        if input.key == "k0":
            raise NonRetryable("refused")
        ctx.emit({"uid": input.uid})


def build(director: Director, plan: TaskPlan, release: str) -> App:
    flow, steps = Relay.flow(RELAY), Relay.steps(STEPS)
    flow.output("out", flow.add(_Bridge(director)))
    steps.output("out", steps.add(_Echo()), retention_seconds=0)
    return App(flow, steps, *(task_class(kind, release)(director) for kind in plan.kinds.values()))
