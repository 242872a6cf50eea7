"""What a seed fixes about time, on top of its scenario's bounds, troubles and faults."""

from dataclasses import dataclass, replace
from random import Random

from tasuki_testkit.simulator.scenario import RELAY, NodePlan, Scenario

LOG = "log"
# By node, those that feed it. A capital has event time.
SHAPES: dict[str, dict[str, str]] = {
    "wall timers": {"a": ""},
    "wall timers in a chain": {"a": "", "b": "a"},
    "a first node": {"A": ""},
    "behind a parallel stage": {"a": "", "B": "a"},
    "behind two parallel stages": {"a": "", "b": "a", "C": "b"},
    "two stages": {"A": "", "B": "A"},
    "two stages around a plain one": {"A": "", "b": "A", "C": "b"},
    "three stages": {"a": "", "B": "a", "C": "B", "D": "C"},
    "fan-in": {"A": "", "B": "", "C": "AB"},
    "fan-in with a stage after it": {"A": "", "b": "", "C": "b", "D": "AC", "E": "D"},
    "fan-in with a plain node": {"A": "", "b": "", "C": "Ab"},
    "two readers": {"A": "", "B": "A", "C": "AB"},
}


@dataclass(frozen=True, slots=True)
class TimePlan:
    shape: str
    # Of the nodes with event time.
    lateness_ms: dict[str, int]
    # Event-time nodes that feed a plain one. They emit under their own key, or its order would be down to timing.
    keep_keys: str
    # No wall timer, redrive or idle watermark, so the accepted order decides everything.
    exact: bool
    follows_wall_clock: bool
    max_timers: int
    timer_names: int


def choose(base: Scenario) -> tuple[Scenario, TimePlan]:
    random = Random(f"{base.seed} time")
    shape = random.choice(list(SHAPES))
    graph = SHAPES[shape]
    lateness_ms = {name.lower(): random.choice((0, 0, 20, 100)) for name in graph if name.isupper()}
    exact = bool(lateness_ms) and random.random() < 0.65
    plan = TimePlan(
        shape=shape,
        lateness_ms=lateness_ms,
        keep_keys="".join(
            feeder.lower() for name in graph if name.islower() for feeder in graph[name] if feeder.isupper()
        ),
        exact=exact,
        follows_wall_clock=not exact and random.random() < 0.2,
        max_timers=random.choice((2, 4, 10_000, 10_000)),
        timer_names=random.choice((2, 4, 12)),
    )
    nodes = {name.lower(): _node(random, name.lower(), feeders.lower(), plan) for name, feeders in graph.items()}
    scenario = replace(
        base,
        nodes=nodes,
        outputs={LOG: [(name, LOG) for name in nodes]},
        relay=RELAY,
        seeds={},
        upgrades=False,
        inputs=random.randint(30, 140) // len(nodes),
        keys=min(base.keys, 12),
    )
    return scenario, plan


def _node(random: Random, name: str, feeders: str, plan: TimePlan) -> NodePlan:
    keyed = random.random() < 0.85 or bool(plan.keep_keys)
    return NodePlan(
        name=name,
        after=[(feeder, "out") for feeder in feeders],
        keyed=keyed,
        stateful=True,
        holds=random.random() < 0.15,
        attempts=random.randint(1, 4),
        timeout_ms=random.choice((300, 600)),
        routed=keyed and random.random() < 0.2,
        reference=False,
        concurrency=1,
        cell_keys=(),
        max_cells=0,
        idle_seconds=0,
        compact_after_bytes=random.choice((0, 0, 1, 150)),
    )
