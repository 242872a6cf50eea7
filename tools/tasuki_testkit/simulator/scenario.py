"""All that a seed fixes before the run starts: bounds, graph, sizes, and the mix of troubles and faults.

Each seed leaves most troubles and faults out, so that those it has come often and meet each other.
"""

from dataclasses import dataclass, fields
from random import Random

from tasuki_controller.core.tuning import Tuning
from tasuki_proto.limits import BATCH_BYTES

RELAY = "relay"
PORTS = ("out", "side")
# A node and a port.
Edge = tuple[str, str]

TROUBLES = {
    "flaky": 0.1,
    "failing": 0.03,
    "refused": 0.04,
    "slow": 0.06,
    "hanging": 0.03,
    "killing": 0.008,
    "keyless": 0.03,
    "undecodable": 0.03,
    "unrestorable": 0.03,
    "deleting": 0.08,
    "unsnapshottable": 0.15,
}
FAULTS = ("drop", "host freeze", "host crash", "host drain", "controller crash", "slow sync")

_BOUNDS = {
    "mailbox_capacity": (1, 2, 5, 20),
    "window_inputs": (1, 2, 4, 8, 30),
    "window_cells": (1, 2, 6),
    "window_bytes": (100, 400, 2000),
    "chunk_inputs": (1, 2, 5),
    "work_inputs": (1, 3, 8, 30),
    "work_bytes": (50, 300, 2000),
    "credit_inputs": (1, 4, 16),
    "credit_bytes": (100, 1000),
    "first_run_inputs": (1, 2, 4),
    "probe_inputs": (1, 3),
    "cached_cells": (0, 0, 2, 8),
    "tail_bytes": (0, 30, 100),
    "page_records": (1, 3, 10),
    "page_bytes": (100, 1000),
    "sweep_ms": (100, 300),
    "silence_ms": (1000,),
    "gather_ms": (0, 2, 40),
}


@dataclass(frozen=True, slots=True)
class NodePlan:
    name: str
    after: list[Edge]
    keyed: bool
    stateful: bool
    holds: bool
    attempts: int
    timeout_ms: int
    # It has `cells_for`.
    routed: bool
    reference: bool
    concurrency: int
    # Each of these is empty or zero if the tasklet does not set it.
    cell_keys: tuple[str, ...]
    max_cells: int
    idle_seconds: int
    compact_after_bytes: int


@dataclass(frozen=True, slots=True)
class Scenario:
    seed: int
    tuning: Tuning
    # Each comes after those that feed it.
    nodes: dict[str, NodePlan]
    outputs: dict[str, list[Edge]]
    retention_seconds: float | None
    max_backlog_bytes: int | None
    # The instance that is used, and its first states by node and key.
    relay: str
    seeds: dict[tuple[str, str], list[int]]
    upgrades: bool
    message_bytes: int
    hosts: int
    host_cache: int
    clients: int
    inputs: int
    keys: int
    latency_ms: float
    sync_ms: float
    # How long inputs and faults keep coming.
    storm_ms: float
    # The chance of each, per input and node.
    troubles: dict[str, float]
    faults: list[str]
    fault_count: int
    shards: int = 1

    def __str__(self) -> str:
        return "\n".join(f"{field.name}: {getattr(self, field.name)}" for field in fields(self))


def choose(seed: int) -> Scenario:
    random = Random(f"{seed} scenario")
    tightness = random.choice((0, 0.3, 0.6, 0.6, 0.9))
    keys, relay = random.choice((1, 3, 8, 40)), random.choice((RELAY, RELAY, "instance"))
    nodes = _graph(random, keys)
    seeded = [node for node in nodes.values() if node.stateful and relay != RELAY]
    edges = [(name, port) for name in nodes for port in PORTS]
    outputs = {"out": [(list(nodes)[-1], "out")], "mixed": random.sample(edges, random.randint(1, len(edges)))}
    troubles = {name: chance * random.uniform(0.3, 2) for name, chance in TROUBLES.items() if random.random() < 0.45}
    if random.random() < 0.35:
        rife = random.choice(("hanging", "hanging", "slow", "flaky", "killing"))
        troubles[rife] = 6 * TROUBLES[rife]
    return Scenario(
        seed=seed,
        tuning=Tuning(**{name: random.choice(sizes) for name, sizes in _BOUNDS.items() if random.random() < tightness}),
        nodes=nodes,
        outputs=outputs,
        retention_seconds=random.choice((None, 0, 0.3)),
        max_backlog_bytes=random.choice((None, None, None, 200, 2000)),
        relay=relay,
        seeds={(node.name, "k0" if node.keyed else ""): [-1, -2] for node in seeded},
        upgrades=random.random() < 0.45,
        message_bytes=random.choice((12, 40, 200, BATCH_BYTES)),
        hosts=random.randint(1, 3),
        host_cache=random.choice((0, 2, 1000)),
        clients=random.randint(1, 3),
        inputs=random.randint(40, 260) // (1 + len(nodes) // 2),
        keys=keys,
        latency_ms=random.choice((0.2, 2, 6)),
        sync_ms=random.choice((0.1, 3, 15)),
        storm_ms=random.choice((100, 500, 2000)),
        troubles=troubles,
        faults=[fault for fault in FAULTS if random.random() < 0.55],
        fault_count=random.randint(1, 14),
    )


def _graph(random: Random, keys: int) -> dict[str, NodePlan]:
    nodes: dict[str, NodePlan] = {}
    for name in "abcde"[: random.choice((1, 2, 2, 3, 3, 4, 5))]:
        edges = [(feeder, port) for feeder in nodes for port in PORTS]
        shape = random.random()
        if not nodes or shape < 0.15:
            after = []
        elif shape < 0.55:
            after = [(list(nodes)[-1], "out")]
        else:
            after = random.sample(edges, random.randint(1, 2))
        keyed, stateful = random.random() < 0.7, random.random() < 0.8
        concurrency = random.choice((2, 3, 5)) if not keyed and random.random() < 0.4 else 1
        stateful &= concurrency == 1
        routed = keyed and random.random() < 0.4
        static = routed and random.random() < 0.35
        dynamic = keyed and not static
        nodes[name] = NodePlan(
            name=name,
            after=after,
            keyed=keyed,
            stateful=stateful,
            holds=concurrency == 1 and random.random() < 0.2,
            attempts=random.randint(1, 4),
            timeout_ms=random.choice((300, 600)),
            routed=routed,
            reference=stateful and random.random() < 0.25,
            concurrency=concurrency,
            cell_keys=tuple(f"k{index}" for index in range(min(keys, 6))) if static else (),
            max_cells=random.choice((0, 0, 0, 2, 5)) if dynamic else 0,
            idle_seconds=int(dynamic and random.random() < 0.3),
            compact_after_bytes=random.choice((0, 1, 40, 150)),
        )
    return nodes
