"""What makes a tasklet or a graph valid. The controller checks every host; the SDK checks early, by the same rules."""

import graphlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from google.protobuf.message import Message

from tasuki_proto import limits, payloads, schema
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2, task_pb2
from tasuki_proto.v1 import topology_pb2 as pb

NAME_CHARACTERS = 200
_MOST_PROBLEMS = 200
# JSON would write these as escapes, and the reader of keys matches names as they are written.
_ESCAPED = re.compile(r'["\\\x00-\x1f]')
_YEAR_SECONDS = 365 * 86_400
LONGEST_SECONDS = 100 * _YEAR_SECONDS

# Inclusive. Settings that are absent take the controller's defaults.
_RANGES: dict[str, tuple[float, float]] = {
    "schema_version": (1, math.inf),
    "retry_attempts": (1, math.inf),
    "retry_initial_seconds": (0, _YEAR_SECONDS),
    "retry_max_seconds": (0, _YEAR_SECONDS),
    "compensate_retry_attempts": (1, math.inf),
    "compensate_retry_initial_seconds": (0, _YEAR_SECONDS),
    "compensate_retry_max_seconds": (0, _YEAR_SECONDS),
    "deadline_seconds": (0.001, LONGEST_SECONDS),
    "timeout_seconds": (0.001, _YEAR_SECONDS),
    "mailbox_capacity": (1, limits.MAILBOX_CAPACITY),
    "concurrency": (1, limits.CONCURRENCY),
    "max_cells": (1, math.inf),
    "idle_ttl_seconds": (1, LONGEST_SECONDS),
    "compact_after_bytes": (1, math.inf),
    "min_readable_schema_version": (1, math.inf),
    "max_timers_per_cell": (1, math.inf),
    "max_lateness_seconds": (0, LONGEST_SECONDS),
    "watermark_idle_seconds": (0.001, _YEAR_SECONDS),
    "max_running": (1, math.inf),
    "max_starts_per_second": (1e-6, 1e9),
    "slots": (1, math.inf),
    "max_backlog_bytes": (1, math.inf),
    "retention_seconds": (0, math.inf),
}


def raise_all(problems: Iterable[TasukiError]) -> None:
    """Raise one error that has the first problem's code and lists them all, unless they are hundreds."""
    found = list({str(problem): problem for problem in islice(problems, _MOST_PROBLEMS)}.values())
    if len(found) == 1:
        raise found[0]
    if found:
        raise TasukiError(found[0].code, "\n- ".join([f"{len(found)} problems:", *map(str, found)]))


def invalid(owner: str, complaint: str) -> TasukiError:
    return TasukiError("topology.invalid_setting", f"{owner}: {complaint}.")


def size_problems(hello: host_pb2.Hello) -> Iterator[TasukiError]:
    """Comes before the other checks, whose cost it bounds."""
    sizes = [
        ("bytes", hello.ByteSize(), limits.VALUE_BYTES),
        ("bytes in its name", len(hello.name.encode()), limits.KEY_BYTES),
        ("relays", len(hello.relays), limits.DEFINITIONS),
        ("nodes", sum(len(relay.nodes) for relay in hello.relays), limits.DEFINITIONS),
        ("tasklets", len(hello.tasklets), limits.DEFINITIONS),
        ("kinds of task", len(hello.kinds), limits.DEFINITIONS),
    ]
    yield from _over("this host's registration", sizes)
    for relay in hello.relays:
        edges = sum(len(node.after) for node in relay.nodes) + sum(len(output.after) for output in relay.outputs)
        sizes = [("nodes", len(relay.nodes), limits.NODES), ("outputs", len(relay.outputs), limits.OUTPUTS)]
        yield from _over(f"relay {relay.name!r:.200}", [*sizes, ("edges", edges, limits.EDGES)])


def _over(owner: str, sizes: list[tuple[str, int, int]]) -> Iterator[TasukiError]:
    for things, count, limit in sizes:
        if count > limit:
            yield invalid(owner, f"it has {count:,} {things}; the limit is {limit:,}")


def _schema_problems(owner: str, input_schema: str) -> Iterator[TasukiError]:
    try:
        payloads.check("the input's JSON Schema", input_schema.encode() or b"{}")
    except TasukiError as error:
        yield invalid(owner, error.message.rstrip("."))


def tasklet_problems(tasklet: pb.Tasklet) -> Iterator[TasukiError]:
    owner = f"tasklet {tasklet.name!r}"
    yield from name_problems("tasklet", tasklet.name)
    yield from _range_problems(owner, tasklet)
    yield from _routing_problems(owner, tasklet)
    yield from _clock_problems(owner, tasklet)
    if tasklet.min_readable_schema_version > (version := tasklet.schema_version or 1):
        yield invalid(owner, f"min_readable_schema_version is above its schema_version, {version}")
    yield from _schema_problems(owner, tasklet.input_schema)
    yield from _over(owner, [("bytes in the name of its codec", len(tasklet.state_codec.encode()), limits.KEY_BYTES)])
    if len(tasklet.key_by) > limits.NESTING or any(map(_ESCAPED.search, tasklet.key_by)):
        complaint = f"key_by is up to {limits.NESTING} field names, with no quote, backslash or control character"
        yield invalid(owner, f"{complaint}; use cells_for")
    elif tasklet.key_by:
        try:
            schema.key_type(tasklet.input_schema, tasklet.key_by)
        except ValueError as error:
            yield invalid(owner, f"key_by={'.'.join(tasklet.key_by)!r}, but {error}")


def _routing_problems(owner: str, tasklet: pb.Tasklet) -> Iterator[TasukiError]:
    keyed = bool(tasklet.key_by or tasklet.cells_for)
    if tasklet.cell_keys and not tasklet.cells_for:
        message = f"{owner} has cell_keys and no cells_for. Add cells_for(input), to say which keys an input goes to."
        yield TasukiError("topology.cells_for_missing", message)
    if tasklet.key_by and tasklet.cells_for:
        yield invalid(owner, "it has both key_by and cells_for; keep one")
    if any(len(key.encode()) > limits.KEY_BYTES for key in tasklet.cell_keys):
        yield invalid(owner, f"a key in cell_keys is longer than {limits.KEY_BYTES:,} bytes")
    if tasklet.HasField("idle_ttl_seconds") and (tasklet.cell_keys or not keyed):
        yield invalid(owner, "idle_ttl_seconds is for dynamic Cells, from key_by or from cells_for without cell_keys")
    if tasklet.concurrency > 1 and (keyed or tasklet.state_codec):
        yield invalid(owner, "concurrency is for a tasklet with no state and no key; Cells run in parallel already")
    if tasklet.concurrency > 1 and tasklet.hold_on_failure:
        yield invalid(owner, "concurrency gives up the order that on_failure='hold' keeps; choose one")


def _clock_problems(owner: str, tasklet: pb.Tasklet) -> Iterator[TasukiError]:
    if tasklet.logical_clock and tasklet.event_time:
        message = f"{owner} has both event_time and logical_clock, and ctx.now() can serve only one. Remove the other."
        yield TasukiError("topology.two_clocks", message)
    if tasklet.logical_clock and not tasklet.state_codec:
        message = f"{owner} has a logical_clock, which counts changes, and records none. Give it a State."
        yield TasukiError("topology.unservable_clock", message)
    if not tasklet.event_time and (tasklet.max_lateness_seconds or tasklet.watermark_idle_seconds):
        yield invalid(owner, "max_lateness_seconds and watermark_idle_seconds need an event_time(input)")
    if tasklet.concurrency > 1 and (tasklet.event_time or tasklet.on_timer):
        yield invalid(owner, "timers and event time need the order that concurrency gives up; key the tasklet instead")


def kind_problems(kind: task_pb2.Kind) -> Iterator[TasukiError]:
    owner = f"task {kind.name!r}"
    yield from name_problems("task", kind.name)
    yield from _range_problems(owner, kind)
    yield from _schema_problems(owner, kind.input_schema)
    if kind.name.startswith("tasuki."):
        yield invalid(owner, "names that start with 'tasuki.' are Tasuki's own")
    if kind.version < 1:
        yield invalid(owner, "version must be a whole number above 0")
    for tag, phase in sorted(kind.phases.items()):
        yield from _range_problems(f"the handler for {tag or 'abort'} of {owner}", phase)


def stage_problems(relay: pb.Relay, tasklet: pb.Tasklet) -> Iterator[TasukiError]:
    """What a tasklet that is sound in itself cannot do in this relay."""
    owner = f"tasklet {tasklet.name!r} in steps relay {relay.name!r}"
    if relay.steps and tasklet.hold_on_failure:
        yield invalid(owner, "a stage that fails undoes its run, so it cannot have on_failure='hold'")
    if relay.steps and tasklet.event_time:
        yield invalid(owner, "runs keep no order, so a stage cannot have event_time; use a flow")


def relay_problems(relay: pb.Relay) -> Iterator[TasukiError]:
    owner = f"relay {relay.name!r}"
    yield from name_problems("relay", relay.name)
    yield from _range_problems(owner, relay)
    if not relay.nodes:
        yield TasukiError("topology.empty", f"{owner} has no nodes. Add a tasklet to it.")
    for kind, names in ("node", [n.name for n in relay.nodes]), ("output", [o.name for o in relay.outputs]):
        for name, count in Counter(names).items():
            yield from name_problems(kind, name)
            if count > 1:
                advice = "Give each its own, with add(..., name=)." if kind == "node" else "Give each its own name."
                yield TasukiError(f"topology.duplicate_{kind}", f"{owner} has {count} {kind}s named {name!r}. {advice}")
    for node in relay.nodes:
        yield from name_problems("tasklet", node.tasklet)
    for output in relay.outputs:
        yield from _range_problems(f"output {output.name!r} of {owner}", output)
    known = {node.name for node in relay.nodes}
    consumers: list[pb.Node | pb.Output] = [*relay.nodes, *relay.outputs]
    for consumer in consumers:
        for edge in consumer.after:
            yield from _over(owner, [("bytes in the name of a port", len(edge.port.encode()), limits.KEY_BYTES)])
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


def name_problems(kind: str, name: str) -> Iterator[TasukiError]:
    if not 0 < len(name) <= NAME_CHARACTERS or not name.isprintable() or "/" in name:
        yield invalid(f"{kind} {name[:50]!r}", f"a name is 1 to {NAME_CHARACTERS} printable characters, without '/'")


def _range_problems(owner: str, message: Message) -> Iterator[TasukiError]:
    for field, value in message.ListFields():
        if field.name in _RANGES:
            low, high = _RANGES[field.name]
            if not low <= value <= high:
                allowed = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
                yield invalid(owner, f"{field.name} is {value:,}; it must be {allowed}")
