"""Copies the metrics out of the core, on its thread, so that any thread can export them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tasuki_controller.core.meters import Spread
from tasuki_controller.core.model import Kind, Node, World
from tasuki_controller.core.run_records import RunStatus
from tasuki_controller.core.task_records import Status
from tasuki_controller.metrics import catalog
from tasuki_controller.shards import Alone, Shards

Labels = tuple[str, ...]

_PARKED = "retrying", "held", "blocked"


@dataclass(slots=True)
class Readings:
    """By metric, and then by the values of its labels."""

    numbers: defaultdict[str, Counter[Labels]] = field(default_factory=lambda: defaultdict(Counter))
    spreads: defaultdict[str, dict[Labels, Spread]] = field(default_factory=lambda: defaultdict(dict))


# Those of each shard that is served here, with the labels that tell it from the others.
ByShard = Sequence[tuple[dict[str, str], Readings]]


def take_all(shards: Shards) -> ByShard:
    """Sums would fall when a shard left, which a rate takes for a restart."""
    is_alone = isinstance(shards, Alone)
    return [({} if is_alone else {"shard": str(index)}, take(it.shell.world)) for index, it in shards.owned.items()]


def take(world: World) -> Readings:
    readings = Readings()
    numbers = readings.numbers
    for (name, labels), count in world.meters.counts.items():
        numbers[name][labels] = count
    for (name, labels), spread in world.meters.spreads.items():
        readings.spreads[name][labels] = replace(spread, counts=list(spread.counts))
    numbers["hosts"][()] = len(world.hosts)
    for relay in world.relays.values():
        for node in relay.nodes.values():
            _read_node(readings, node)
        if relay.wirings:
            numbers["runs.started"][relay.graph.name,] += 0
            for status in RunStatus.RUNNING, RunStatus.UNWINDING, RunStatus.STUCK:
                numbers["runs"][relay.graph.name, status.name.lower()] += relay.counters.runs[status]
    for host in world.hosts.values():
        for lease in host.leases.values():
            numbers["leases.held"][lease.seat.node.labels] += lease.open
    for kind in world.kinds.values():
        _read_kind(readings, kind)
    _start_at_zero(readings, catalog.NODE, list(numbers["cells"]))
    _start_at_zero(readings, catalog.KIND, [(name,) for name in world.kinds])
    _start_at_zero(readings, ("cache",), [("cells",), ("runs",), ("tasks",)])
    return readings


def _read_node(readings: Readings, node: Node) -> None:
    numbers, labels = readings.numbers, node.labels
    numbers["node.hosts"][labels] = max(numbers["node.hosts"][labels], len(node.seats))
    numbers["backlog"][labels] += node.backlog
    numbers["cells"][labels] += node.counters.cells
    numbers["timers.pending"][labels] += node.counters.timers
    numbers["dead_letters.kept"][labels] += node.relay.counters.dead_letters.get(node.name, 0)
    for stage in [node.router, node] if node.router else [node]:
        numbers["backlog.size"][labels] += stage.counters.backlog_bytes + stage.counters.held_bytes
        parked = Counter(cell.status for cell in stage.parked)
        for reason in _PARKED:
            numbers["cells.parked"][*labels, reason] += parked[reason]


def _read_kind(readings: Readings, kind: Kind) -> None:
    tasks = readings.numbers["tasks"]
    for status in Status.PENDING, Status.WAITING, Status.BLOCKED, Status.COMPLETING:
        tasks[kind.name, status.name.lower()] = kind.counters.tasks[status]
    tasks[kind.name, "pending"] -= kind.running
    tasks[kind.name, "running"] = kind.running


def _start_at_zero(readings: Readings, names: Labels, series: list[Labels]) -> None:
    """A rate misses the first event of a series that appears only with it."""
    for name, metric in (catalog.COUNTERS | catalog.GAUGES).items():
        if metric.labels == names:
            for labels in series:
                readings.numbers[name][labels] += 0
