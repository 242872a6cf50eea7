"""Which workload each seed runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tasuki_testkit.simulator import scenario
from tasuki_testkit.simulator.flows import FlowRun
from tasuki_testkit.simulator.phases import Run
from tasuki_testkit.simulator.sagas import plan as saga_plan
from tasuki_testkit.simulator.sagas.run import SagaRun
from tasuki_testkit.simulator.sagas.tasklets import SagaStage
from tasuki_testkit.simulator.scenario import Scenario
from tasuki_testkit.simulator.shards import plan as shard_plan
from tasuki_testkit.simulator.shards.run import ShardRun
from tasuki_testkit.simulator.shards.stage import ShardStage
from tasuki_testkit.simulator.system import System
from tasuki_testkit.simulator.takeover.run import TakeoverRun
from tasuki_testkit.simulator.tasklets import Stage
from tasuki_testkit.simulator.tasks import plan as task_plan
from tasuki_testkit.simulator.tasks.run import TaskRun
from tasuki_testkit.simulator.tasks.stage import TaskStage
from tasuki_testkit.simulator.timed import plan as time_plan
from tasuki_testkit.simulator.timed.run import TimedRun
from tasuki_testkit.simulator.timed.tasklets import TimedStage

# By name: what adapts a scenario and adds a plan, the user code for that plan, and the phases.
WORKLOADS: dict[
    str, tuple[Callable[[Scenario], tuple[Scenario, Any]], Callable[..., Stage], Callable[[System], Run]]
] = {
    "flows": (lambda base: (base, ""), lambda plan, *rest: Stage(*rest), FlowRun),
    "time": (time_plan.choose, TimedStage, TimedRun),
    "sagas": (saga_plan.choose, SagaStage, SagaRun),
    "tasks": (task_plan.choose, TaskStage, TaskRun),
    "shards": (shard_plan.choose, ShardStage, ShardRun),
    "takeover": (lambda base: (base, ""), lambda plan, *rest: Stage(*rest), TakeoverRun),
}
# Seeds take these in turn.
ROTATION = (
    *("flows", "flows", "time", "sagas", "flows", "tasks", "time", "sagas"),
    *("takeover", "flows", "time", "sagas", "shards", "tasks", "time", "sagas"),
)


def name_of(seed: int) -> str:
    return ROTATION[seed % len(ROTATION)]


def set_up(seed: int) -> tuple[System, Run, str]:
    """With a description of all that the seed has fixed."""
    choose, stage, run = WORKLOADS[name_of(seed)]
    chosen, plan = choose(scenario.choose(seed))
    system = System(chosen, partial(stage, plan))
    return system, run(system), f"{chosen}\n{plan}".strip()
