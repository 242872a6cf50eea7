"""Registration: checks what a host declares against what is deployed, and changes nothing unless all of it is fine."""

from collections.abc import Iterator

from tasuki_controller.core import cells, graphs, placement
from tasuki_controller.core.admin import findings
from tasuki_controller.core.model import Host, Node, Relay, World
from tasuki_controller.core.runs import ledger
from tasuki_controller.core.settings import Settings
from tasuki_controller.core.tasks import kinds
from tasuki_proto import joins, topology
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import topology_pb2 as pb


def check(world: World, host: Host) -> None:
    topology.raise_all(_problems(world, host))


def register(world: World, host: Host) -> None:
    """It has passed `check`."""
    for graph in host.hello.relays:
        if _is_current(world, graph):
            graphs.deploy(world, graph)
    for relay in world.relays_and_templates():
        changed = False
        for node in list(relay.nodes.values()):
            # A node that has just been placed as `Remote` may be one that an earlier host offers.
            for candidate in [host] if node.defined else [host, *world.hosts.values()]:
                if tasklet := _offer(world, candidate, node):
                    changed |= graphs.define(world, node, tasklet)
                    break
        if changed:
            graphs.save(world, relay)


def fall_back(world: World, node: Node) -> None:
    """A node's last host has gone. If that stored nothing, an earlier one with another codec can serve it again."""
    for host in world.hosts.values():
        tasklet = None if host.draining else _offer(world, host, node)
        if tasklet is None or tasklet.state_codec == node.settings.tasklet.state_codec:
            continue
        if not any(_definition_problems(world, node, Settings.of(tasklet, world.tuning))):
            graphs.define(world, node, tasklet)
            graphs.save(world, node.relay)
            for stage in node.relay.stages:
                placement.reseat(world, stage)
            return


def _is_current(world: World, graph: pb.Relay) -> bool:
    first = world.relay_or_template(graph.name)
    return first is None or graph.version >= first.graph.version


def _offer(world: World, host: Host, node: Node) -> pb.Tasklet | None:
    """The definition that the host has for a node, unless its graph, or its schema beside a newer, is outdated."""
    name = node.relay.graph.name
    if any(graph.name == name and not _is_current(world, graph) for graph in host.hello.relays):
        return None
    handler = placement.handler_for(host, name, node.name, node.tasklet_name, remote=node.remote)
    if handler is None:
        return None
    tasklet = host.hello.tasklets[handler]
    if any(topology.stage_problems(node.relay.graph, tasklet)):
        return None
    return None if any(seat.versions[-1] > (tasklet.schema_version or 1) for seat in node.seats) else tasklet


def _problems(world: World, host: Host) -> Iterator[TasukiError]:
    hello = host.hello
    unsound = [problem for tasklet in hello.tasklets for problem in topology.tasklet_problems(tasklet)]
    yield from unsound
    yield from kinds.problems(hello)
    declared: dict[str, pb.Relay] = {}
    for graph in hello.relays:
        yield from topology.relay_problems(graph)
        if declared.setdefault(graph.name, graph) is not graph:
            yield TasukiError("topology.duplicate_relay", f"two relays are named {graph.name!r}. Rename one.")
        if (other := world.relays.get(graph.name)) and other.graph.name != graph.name:
            message = f"{graph.name!r} is the name of an instance of relay {other.graph.name!r}. Choose another."
            yield TasukiError("topology.conflict", message)
        for spec in graph.nodes:
            if spec.HasField("handler") and hello.tasklets[spec.handler].name != spec.tasklet:
                yield topology.invalid(f"node {spec.name!r}", f"its handler is not the tasklet {spec.tasklet!r}")
            elif spec.HasField("handler"):
                yield from topology.stage_problems(graph, hello.tasklets[spec.handler])
                yield from joins.problems(spec.name, hello.tasklets[spec.handler], spec.after if graph.steps else ())

    for relay in world.relays_and_templates():
        graph = declared.get(relay.graph.name, relay.graph)
        if graph.steps != relay.graph.steps:
            message = f"relay {graph.name!r} cannot change between flow and steps. Give the new one another name."
            yield TasukiError("topology.conflict", message)
            continue
        if not _is_current(world, graph):
            continue
        yield from _graph_problems(world, relay, graph)
        for spec in graph.nodes:
            if node := relay.nodes.get(spec.name):
                remote = node.remote or (graph is not relay.graph and not spec.HasField("handler"))
                handler = placement.handler_for(host, graph.name, spec.name, spec.tasklet, remote=remote)
                if handler is not None and not any(topology.tasklet_problems(hello.tasklets[handler])):
                    yield from topology.stage_problems(graph, hello.tasklets[handler])
                    yield from _definition_problems(world, node, Settings.of(hello.tasklets[handler], world.tuning))


def _graph_problems(world: World, relay: Relay, graph: pb.Relay) -> Iterator[TasukiError]:
    if graphs.shape(graph) == graphs.shape(relay.graph):
        return
    serving = [
        host.hello.name
        for host in world.hosts.values()
        for old in host.hello.relays
        if not host.draining and (old.name, old.version) == (graph.name, graph.version)
    ]
    if serving:
        yield TasukiError(
            "topology.conflict",
            f"host {serving[0]!r} serves another graph as relay {graph.name!r}. "
            f"Stop it first, or give the new graph version={graph.version + 1}.",
        )
    kept = {spec.name for spec in graph.nodes}
    for node in relay.nodes.values():
        if node.name not in kept and (problem := _run_problem(relay, f"lacks node {node.name!r}")):
            yield problem
        elif node.name not in kept and (data := _data_in(world, node, dead_letters=True)):
            yield TasukiError(
                "topology.node_has_data",
                f"the new graph of relay {relay.name!r} lacks node {node.name!r}, which holds {data}. "
                f"Keep the node, or {_drop(node)}.",
            )


def _definition_problems(world: World, node: Node, offered: Settings) -> Iterator[TasukiError]:
    if not node.defined:
        return
    owner, codec = f"node {node.name!r} of relay {node.relay.name!r}", node.settings.tasklet.state_codec
    rekeyed = offered.key_rule != node.settings.key_rule
    if rekeyed and (problem := _run_problem(node.relay, f"changes the key rule of node {node.name!r}")):
        yield problem
    elif rekeyed and (data := _data_in(world, node, dead_letters=False)):
        message = f"{owner} holds {data} under another key rule or clock. Keep those, or {_drop(node)}."
        yield TasukiError("topology.key_rule_changed", message)
    if node.counters.timers and not offered.tasklet.on_timer:
        message = f"{owner} has pending timers. Keep its on_timer, or {_drop(node)}."
        yield TasukiError("topology.node_has_data", message)
    if codec and offered.tasklet.state_codec != codec and _stateful_cells(world, node):
        message = f"{owner} has state stored as {codec!r}, which this tasklet cannot read."
        yield TasukiError("topology.codec_changed", f"{message} Keep its form, or {_drop(node)}.")


def _drop(node: Node) -> str:
    return f"delete its data with {findings.command('relay drop-node', node.relay.name, node.name)}"


def _run_problem(relay: Relay, change: str) -> TasukiError | None:
    """A run keeps to the graph that it started with, and may yet have to undo any node of it."""
    if not (count := ledger.unfinished(relay)):
        return None
    message = f"the new code {change}, and relay {relay.name!r} has {count:,} unfinished runs. Let them end first."
    return TasukiError("topology.node_has_data", message)


def _data_in(world: World, node: Node, *, dead_letters: bool) -> str:
    counts = {
        "Cell": _stateful_cells(world, node),
        "timer": node.counters.timers,
        "waiting input": node.backlog,
        "dead letter": node.relay.counters.dead_letters.get(node.name, 0) if dead_letters else 0,
    }
    return " and ".join(findings.count(count, kind) for kind, count in counts.items() if count)


def _stateful_cells(world: World, node: Node) -> int:
    """A static Cell that has recorded nothing is not data."""
    if not node.settings.tasklet.state_codec:
        return 0
    static = cells.load(world, node, list(node.settings.static_keys))
    return node.counters.cells - sum(cell.stored and not cell.head.schema_version for cell in static)
