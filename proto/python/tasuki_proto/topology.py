"""What makes a tasklet or a graph valid. The controller checks every host; the SDK checks early, by the same rules."""

import graphlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator

from tasuki_proto import limits, schema
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import topology_pb2 as pb

NAME_CHARACTERS = 200
_YEAR_SECONDS = 365 * 86_400

# Inclusive. Settings that are absent take the controller's defaults.
_RANGES: dict[str, tuple[float, float]] = {
    "schema_version": (1, math.inf),
    "retry_attempts": (1, math.inf),
    "retry_initial_seconds": (0, _YEAR_SECONDS),
    "retry_max_seconds": (0, _YEAR_SECONDS),
    "timeout_seconds": (0.001, _YEAR_SECONDS),
    "mailbox_capacity": (1, limits.MAILBOX_CAPACITY),
    "retention_seconds": (0, math.inf),
}


def raise_all(problems: Iterable[TasukiError]) -> None:
    """Raise one error that has the first problem's code and lists every problem."""
    found = list({str(problem): problem for problem in problems}.values())
    if len(found) == 1:
        raise found[0]
    if found:
        raise TasukiError(found[0].code, "\n- ".join([f"{len(found)} problems:", *map(str, found)]))


def invalid(owner: str, complaint: str) -> TasukiError:
    return TasukiError("topology.invalid_setting", f"{owner}: {complaint}.")


def tasklet_problems(tasklet: pb.Tasklet) -> Iterator[TasukiError]:
    owner = f"tasklet {tasklet.name!r}"
    yield from _name_problems("tasklet", tasklet.name)
    yield from _range_problems(owner, tasklet)
    if tasklet.key_by:
        try:
            schema.key_type(tasklet.input_schema, tasklet.key_by)
        except ValueError as error:
            yield invalid(owner, f"key_by={'.'.join(tasklet.key_by)!r}, but {error}")


def relay_problems(relay: pb.Relay) -> Iterator[TasukiError]:
    owner = f"relay {relay.name!r}"
    yield from _name_problems("relay", relay.name)
    if not relay.nodes:
        yield TasukiError("topology.empty", f"{owner} has no nodes. Add a tasklet to it.")
    for kind, names in ("node", [n.name for n in relay.nodes]), ("output", [o.name for o in relay.outputs]):
        for name, count in Counter(names).items():
            yield from _name_problems(kind, name)
            if count > 1:
                advice = "Give each its own, with add(..., name=)." if kind == "node" else "Give each its own name."
                yield TasukiError(f"topology.duplicate_{kind}", f"{owner} has {count} {kind}s named {name!r}. {advice}")
    for output in relay.outputs:
        yield from _range_problems(f"output {output.name!r} of {owner}", output)
    known = {node.name for node in relay.nodes}
    consumers: list[pb.Node | pb.Output] = [*relay.nodes, *relay.outputs]
    for consumer in consumers:
        for edge in consumer.after:
            if edge.node not in known:
                message = f"in {owner}, {consumer.name!r} comes after {edge.node!r}, which is not one of its nodes."
                yield TasukiError("topology.unknown_node", message)
    if len(known) < len(relay.nodes):
        # Edges are ambiguous until each node has its own name.
        return
    try:
        node_order(relay)
    except graphlib.CycleError as error:
        yield TasukiError("topology.cycle", f"{owner} has the cycle {' -> '.join(error.args[1])}. Remove an edge.")


def node_order(relay: pb.Relay) -> list[str]:
    """Node names, each after those that feed it."""
    feeders = {node.name: [edge.node for edge in node.after] for node in relay.nodes}
    return list(graphlib.TopologicalSorter(feeders).static_order())


def _name_problems(kind: str, name: str) -> Iterator[TasukiError]:
    if not 0 < len(name) <= NAME_CHARACTERS or not name.isprintable() or "/" in name:
        yield invalid(f"{kind} {name[:50]!r}", f"a name is 1 to {NAME_CHARACTERS} printable characters, without '/'")


def _range_problems(owner: str, message: pb.Tasklet | pb.Output | pb.Relay) -> Iterator[TasukiError]:
    for field, value in message.ListFields():
        if field.name in _RANGES:
            low, high = _RANGES[field.name]
            if not low <= value <= high:
                allowed = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
                yield invalid(owner, f"{field.name} is {value:,}; it must be {allowed}")
