"""What a seed fixes about sagas, on top of its scenario's bounds, troubles and faults."""

from dataclasses import dataclass, field, replace
from random import Random

from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit.simulator.scenario import PORTS, RELAY, Edge, NodePlan, Scenario

RUN, COMPENSATE, RECONCILE = "run", "compensate", "reconcile"
VERBS = pb.VERB_SEND, pb.VERB_SEND_MANY, pb.VERB_CALL, pb.VERB_START_RUN, pb.VERB_RUN, pb.VERB_WAIT_RUN

_BOUNDS = {
    "cached_runs": (0, 1, 4),
    "cached_run_bytes": (0, 500, 3000),
    "stage_concurrency": (1, 2, 3, 8),
    "mailbox_capacity": (1, 1, 2),
}


@dataclass(frozen=True, slots=True)
class Graph:
    # Each comes after those that feed it.
    stages: dict[str, list[Edge]]
    outputs: dict[str, list[Edge]]


@dataclass(frozen=True, slots=True)
class SagaPlan:
    # By version. A later one is rolled out while runs are open.
    graphs: list[Graph]
    # By node.
    hooks: dict[str, list[str]]
    hook_attempts: int = 2
    deadline_seconds: float | None = None
    retention_seconds: float | None = None
    verbs: list[pb.Verb.ValueType] = field(default_factory=lambda: [pb.VERB_RUN])
    # The chances that a run is cancelled or has a deadline of its own, that a stage emits nothing, and a hook fails.
    cancels: float = 0
    deadlines: float = 0
    silence: float = 0
    bad_hooks: float = 0
    # How long a run may be left stuck.
    neglect_ms: float = 100
    # In place of chance: the trouble of each node and action, and how many values each node emits.
    troubles: dict[tuple[str, str], str] | None = None
    fan_out: dict[str, int] = field(default_factory=dict)

    @property
    def is_fixed(self) -> bool:
        return self.troubles is not None


def choose(base: Scenario) -> tuple[Scenario, SagaPlan]:
    random = Random(f"{base.seed} sagas")
    names = list("abcde"[: random.choice((1, 2, 3, 3, 4, 4, 5))])
    graphs = [_graph(random, names)]
    if random.random() < 0.3:
        names = [*names, "f"]
        graphs.append(_graph(random, random.choice((names, names[::-1], random.sample(names, len(names))))))
    keys = min(base.keys, 8)
    nodes = {name: _node(random, name, graphs, keys) for name in names}
    plan = SagaPlan(
        graphs=graphs,
        hooks={name: [hook for hook in (COMPENSATE, RECONCILE) if random.random() < 0.8] for name in names},
        hook_attempts=random.randint(1, 3),
        deadline_seconds=random.choice((None, None, None, 0.3, 2)),
        retention_seconds=random.choice((None, None, None, 0, 0.5)),
        verbs=random.choices(VERBS, k=6),
        cancels=random.choice((0, 0.1, 0.5)),
        deadlines=random.choice((0, 0, 0.3)),
        silence=random.choice((0, 0.05, 0.2)),
        bad_hooks=random.choice((0, 0.05, 0.2)),
        neglect_ms=random.choice((100, 400, 3000)),
    )
    bounds = {name: random.choice(sizes) for name, sizes in _BOUNDS.items() if random.random() < 0.5}
    scenario = replace(
        base,
        tuning=replace(base.tuning, **{"stage_concurrency": 16} | bounds),
        nodes=nodes,
        outputs=graphs[0].outputs,
        relay=RELAY,
        seeds={},
        upgrades=False,
        inputs=random.randint(24, 100) // (1 + len(nodes) // 2),
        keys=keys,
    )
    return scenario, plan


def _graph(random: Random, names: list[str]) -> Graph:
    stages: dict[str, list[Edge]] = {}
    for name in names:
        shape, earlier = random.random(), list(stages)
        if not stages or shape < 0.15:
            stages[name] = []
        elif shape < 0.65:
            stages[name] = [(earlier[-1] if shape < 0.45 else random.choice(earlier), "out")]
        else:
            edges = [(feeder, port) for feeder in stages for port in PORTS]
            stages[name] = random.sample(edges, random.randint(1, min(3, len(edges))))
    edges = [(name, port) for name in stages for port in PORTS]
    return Graph(stages, {"out": [(names[-1], "out")], "mixed": random.sample(edges, random.randint(1, len(edges)))})


def _node(random: Random, name: str, graphs: list[Graph], keys: int) -> NodePlan:
    # What a join takes has no key field.
    joins = any(len({feeder for feeder, _ in graph.stages.get(name, [])}) > 1 for graph in graphs)
    keyed = random.random() < 0.6
    routed = keyed and (joins or random.random() < 0.35)
    static = routed and random.random() < 0.25
    return stage(
        name,
        keyed=keyed,
        stateful=random.random() < (0.85 if keyed else 0.4),
        routed=routed,
        attempts=random.randint(1, 4),
        cell_keys=tuple(f"k{index}" for index in range(min(keys, 7))) if static else (),
        idle_seconds=int(keyed and not static and random.random() < 0.35),
        compact_after_bytes=random.choice((0, 0, 1, 150)),
    )


def stage(
    name: str,
    *,
    keyed: bool = False,
    stateful: bool = True,
    routed: bool = False,
    attempts: int = 2,
    cell_keys: tuple[str, ...] = (),
    idle_seconds: int = 0,
    compact_after_bytes: int = 0,
) -> NodePlan:
    """Its edges are in the graphs."""
    return NodePlan(
        name=name,
        after=[],
        keyed=keyed,
        stateful=stateful,
        holds=False,
        attempts=attempts,
        timeout_ms=300,
        routed=routed,
        reference=False,
        concurrency=1,
        cell_keys=cell_keys,
        max_cells=0,
        idle_seconds=idle_seconds,
        compact_after_bytes=compact_after_bytes,
    )
