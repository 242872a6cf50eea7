"""What a seed fixes about tasks, on top of its scenario's bounds, troubles and faults."""

from dataclasses import dataclass, replace
from random import Random

from tasuki_testkit.simulator.scenario import RELAY, Scenario

KINDS = "alpha", "beta"
CONVERSATIONS = "talk", "chat"
SIGNALS = "left", "right"
# The steps relay. The flow is the scenario's.
STEPS = "steps"
SCHEDULE = "ticker"

_BOUNDS = {
    "cached_tasks": (0, 0, 3, 12),
    "line_tasks": (1, 1, 2, 5),
    "work_inputs": (1, 2, 3),
    "turn_ms": (2, 20),
    "cancel_ms": (3, 30, 300),
}
# The chance of each in a handler or a commit, when a seed has it at all.
_HABITS = {
    "spawn": 0.6,
    "unowned": 0.25,
    "state": 0.5,
    "entries": 0.3,
    "memo": 0.3,
    "signal": 0.25,
    "abort": 0.06,
    "bridge": 0.2,
    "strangers": 0.3,
    "cycle": 0.03,
    "fail": 0.2,
    "idle": 0.02,
    "stubborn": 0.5,
    "padding": 0.2,
    "client aborts": 0.25,
    "reuse": 0.3,
    "provoke": 0.15,
}


@dataclass(frozen=True, slots=True)
class KindPlan:
    name: str
    max_running: int | None
    max_starts_per_second: float | None
    retention_seconds: float | None
    slots: int | None


@dataclass(frozen=True, slots=True)
class TaskPlan:
    kinds: dict[str, KindPlan]
    habits: dict[str, float]
    # How many tasks may be started by other tasks, and by Cells.
    offspring: int
    # The chance that a client names a conversation.
    named: float
    has_schedule: bool

    @property
    def keeps_all(self) -> bool:
        return all(kind.retention_seconds is None for kind in self.kinds.values())


def choose(base: Scenario) -> tuple[Scenario, TaskPlan]:
    random = Random(f"{base.seed} tasks")
    retentions = random.choice(((None,), (0, 0, 0.2, None)))
    kinds = {
        name: KindPlan(
            name,
            max_running=random.choice((None, None, 1, 3)),
            max_starts_per_second=random.choice((None, None, None, 40)),
            retention_seconds=random.choice(retentions),
            slots=random.choice((None, None, 1, 4)),
        )
        for name in KINDS
    }
    plan = TaskPlan(
        kinds=kinds,
        habits={name: chance for name, chance in _HABITS.items() if name == "spawn" or random.random() < 0.65},
        offspring=random.randint(15, 70),
        named=random.choice((0, 0.5, 1)),
        has_schedule=random.random() < 0.4,
    )
    bounds = {name: random.choice(sizes) for name, sizes in _BOUNDS.items() if random.random() < 0.6}
    if not plan.keeps_all:
        bounds["sweep_ms"] = random.choice((20, 100))
    scenario = replace(
        base,
        tuning=replace(base.tuning, **{"stage_concurrency": 4, "reconnect_ms": 300} | bounds),
        nodes={},
        outputs={"out": []},
        retention_seconds=None,
        relay=RELAY,
        seeds={},
        inputs=random.randint(10, 36),
        storm_ms=min(base.storm_ms, 1200),
    )
    return scenario, plan
