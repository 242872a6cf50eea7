"""Stores relays' graphs, and builds from them the nodes and outputs that run."""

from tasuki_controller.core import (
    cells,
    failures,
    inbox,
    keys,
    leases,
    outbox,
    outputs,
    population,
    records,
    watermarks,
    wiping,
)
from tasuki_controller.core.letter_records import RelayDeclared
from tasuki_controller.core.model import Node, Output, Relay, Wiring, World
from tasuki_controller.core.settings import MAX_BACKLOG_BYTES, RETENTION_SECONDS, Settings, retention_ms
from tasuki_proto import topology
from tasuki_proto.v1 import topology_pb2 as pb


def shape(graph: pb.Relay) -> object:
    """Equal for graphs that are wired alike, whichever of their nodes a host serves itself."""

    def edges(consumer: pb.Node | pb.Output) -> set[tuple[str, str]]:
        return {(edge.node, edge.port) for edge in consumer.after}

    return {n.name: (n.tasklet, edges(n)) for n in graph.nodes}, {o.name: edges(o) for o in graph.outputs}


def deploy(world: World, declared: pb.Relay) -> None:
    """Make a checked graph that of every instance. Nodes and outputs that keep their names keep their data."""
    graph = pb.Relay()
    graph.CopyFrom(declared)
    for spec in graph.nodes:
        spec.ClearField("handler")
    remote = {spec.name for spec in declared.nodes if not spec.HasField("handler")}
    first = world.relay_or_template(graph.name)
    if not world.is_home(graph.name) and (first is None or first.record.retired):
        outbox.post(world, world.home_of(graph.name), RelayDeclared(declared.SerializeToString(deterministic=True)))
    if first is None:
        _add_relay(world, graph.name, graph)
    elif first.record.retired:
        first.record.retired = False
        save(world, first)
    for relay in world.relays_and_templates():
        unchanged = relay.stages and relay.graph == graph and all(relay.record.nodes[name].remote for name in remote)
        if relay.graph.name == graph.name and not unchanged:
            _take_graph(world, relay, graph, remote)
            save(world, relay)


def instantiate(world: World, first: Relay, name: str, creation: bytes) -> Relay:
    relay = _add_relay(world, name, first.graph)
    relay.record.creation = creation
    _take_graph(world, relay, first.graph, {node.name for node in first.nodes.values() if node.remote})
    for node_name, record in relay.record.nodes.items():
        record.tasklet = first.record.nodes[node_name].tasklet
        record.routed_id = world.new_id() if first.nodes[node_name].router else 0
    save(world, relay)
    return relay


def _add_relay(world: World, name: str, graph: pb.Relay) -> Relay:
    relay = Relay(name, records.RelayRecord(world.new_id(), name, b""), records.RelayCounters(), graph)
    _shelf(world, name)[name] = relay
    return relay


def _shelf(world: World, name: str) -> dict[str, Relay]:
    return world.relays if world.is_home(name) else world.templates


def hosts_with(world: World, name: str) -> list[str]:
    return [h.hello.name for h in world.hosts.values() if any(graph.name == name for graph in h.hello.relays)]


def delete(world: World, relay: Relay) -> None:
    for node in relay.nodes.values():
        wiping.wipe(world, node)
    for resume in relay.waiters:
        resume()
    for output in relay.outputs.values():
        outputs.delete(world, output)
    for drain in relay.drains:
        drain.done()
    for table in keys.RELAY_TABLES:
        world.store.wipe(keys.owned(table, relay.id))
    del _shelf(world, relay.name)[relay.name]
    world.counted.pop(relay, None)


def _take_graph(world: World, relay: Relay, graph: pb.Relay, remote: set[str]) -> None:
    record, kept = relay.record, {spec.name for spec in graph.nodes}
    if record.graph and shape(graph) != shape(relay.graph):
        if graph.steps:
            record.earlier_graphs.append(record.graph)
        # A wait along an old edge could close a cycle with the new ones.
        for stage in relay.stages:
            cells.release_senders(stage)
    relay.graph, record.graph = graph, graph.SerializeToString(deterministic=True)
    for name in [name for name in record.nodes if name not in kept]:
        wiping.wipe(world, relay.nodes[name])
        del record.nodes[name]
    for spec in graph.nodes:
        if spec.name not in record.nodes:
            record.nodes[spec.name] = records.NodeRecord(world.new_id())
        record.nodes[spec.name].remote |= spec.name in remote
    for output in graph.outputs:
        if output.name not in record.outputs:
            record.outputs[output.name] = world.new_id()


def define(world: World, node: Node, tasklet: pb.Tasklet) -> bool:
    """Take a node's settings from a checked tasklet. If this says that they changed, `save` the relay."""
    record, definition = node.relay.record.nodes[node.name], tasklet.SerializeToString(deterministic=True)
    if definition == record.tasklet:
        return False
    record.tasklet = definition
    settings = Settings.of(tasklet, world.tuning)
    if settings.idle_ms and not node.settings.idle_ms:
        record.idle_since_ms = world.now_ms
    node.idle_sweep_at_ms, node.idle_sweep = 0, None
    if node.defined and settings.key_rule != node.settings.key_rule:
        renew(world, node)
    elif settings.tasklet.state_codec != node.settings.tasklet.state_codec:
        # What is running would commit changes that the new codec cannot read.
        for cell in node.cells.values():
            if cell.lease:
                leases.revoke(world, cell, cell.lease)
                cells.wake(world, node, cell)
    if not (tasklet.cells_for or tasklet.event_time):
        record.routed_id = 0
    elif not record.routed_id:
        # Whatever was accepted before the tasklet was known is now in the router's inbox.
        record.routed_id = world.new_id()
    return True


def renew(world: World, node: Node) -> None:
    """Put an empty node in this one's place, once the relay is saved."""
    record = node.relay.record.nodes[node.name]
    wiping.wipe(world, node)
    record.id, record.routed_id = world.new_id(), world.new_id() if record.routed_id else 0


def save(world: World, relay: Relay) -> None:
    world.store.put(keys.owned(keys.RELAY, relay.id), relay.record)
    _build(world, relay)
    if relay.name in world.relays:
        for node in relay.nodes.values():
            population.create_static(world, node)


def recover(world: World) -> None:
    for _, record in list(world.store.scan(records.RelayRecord, keys.RELAY)):
        counters = world.store.get(records.RelayCounters, keys.owned(keys.RELAY_COUNTERS, record.id))
        relay = Relay(record.name, record, counters or records.RelayCounters(), pb.Relay.FromString(record.graph))
        _shelf(world, relay.name)[relay.name] = relay
        _build(world, relay)


def _build(world: World, relay: Relay) -> None:
    graph, specs = relay.graph, {spec.name: spec for spec in relay.graph.nodes}
    relay.max_backlog_bytes = graph.max_backlog_bytes or MAX_BACKLOG_BYTES
    if graph.steps:
        relay.wirings = [*(Wiring(pb.Relay.FromString(old)) for old in relay.record.earlier_graphs), Wiring(graph)]
        relay.retention_ms = retention_ms(graph)
    loaded = {stage.id: stage for stage in relay.stages}
    relay.nodes = {name: _build_node(world, relay, specs[name], loaded) for name in topology.node_order(graph)}
    relay.stages = [stage for node in relay.nodes.values() for stage in (node.router, node) if stage]
    relay.roots = [node.entry for node in relay.nodes.values() if not specs[node.name].after]
    _build_outputs(world, relay)
    for name, node in relay.nodes.items():
        node.entry.feeders = [relay.nodes[feeder] for feeder in dict.fromkeys(edge.node for edge in specs[name].after)]
        node.targets = [(relay.nodes[n.name].entry, ports) for n in graph.nodes if (ports := _ports(n, name))]
        node.outputs = [(relay.outputs[o.name], ports) for o in graph.outputs if (ports := _ports(o, name))]
        node.ports = frozenset().union(*(ports for _, ports in [*node.targets, *node.outputs]))
    _trace_event_time(relay)
    world.stirred.update(dict.fromkeys(relay.stages))


def _trace_event_time(relay: Relay) -> None:
    ancestors: dict[Node, list[Node]] = {}
    for node in relay.nodes.values():
        found = {other for feeder in node.entry.feeders for other in (feeder, *ancestors[feeder])}
        ancestors[node] = before = [other for other in relay.nodes.values() if other in found]
        node.sources, node.reorders, node.feeds_order, node.keeps_history = [], False, False, False
        if node.settings.tasklet.event_time:
            node.sources = [other for other in before if other.is_source] or [node]
            node.upstream = [stage for other in before for stage in (other.router, other) if stage] + [node.entry]
            node.reorders = bool(before or node.counters.held)
            for other in before:
                other.feeds_order = True
                other.keeps_history = other.is_source
    relay.reordering = [node for node in relay.nodes.values() if node.reorders]


def _build_node(world: World, relay: Relay, spec: pb.Node, loaded: dict[int, Node]) -> Node:
    record = relay.record.nodes[spec.name]
    settings = Settings.of(pb.Tasklet.FromString(record.tasklet), world.tuning, stage=relay.graph.steps)

    def stage(stage_id: int, settings: Settings) -> Node:
        node = loaded.get(stage_id) or _load_stage(world, relay, spec.name, stage_id, settings)
        node.tasklet_name, node.remote, node.defined = spec.tasklet, record.remote, bool(record.tasklet)
        node.settings = settings
        return node

    if not record.routed_id:
        return stage(record.id, settings)
    router, node = stage(record.id, settings.for_router()), stage(record.routed_id, settings)
    router.routes_to, router.targets, router.outputs = node, [(node, frozenset())], []
    node.router, node.feeders = router, [router]
    return node


def _build_outputs(world: World, relay: Relay) -> None:
    # An output that has left the graph can still be read.
    for name, output_id in relay.record.outputs.items():
        if name not in relay.outputs:
            counters = world.store.get(records.OutputCounters, keys.owned(keys.OUTPUT_COUNTERS, output_id))
            relay.outputs[name] = Output(
                output_id, name, counters or records.OutputCounters(), RETENTION_SECONDS * 1000
            )
    for spec in relay.graph.outputs:
        relay.outputs[spec.name].retention_ms = retention_ms(spec)


def _ports(consumer: pb.Node | pb.Output, feeder: str) -> frozenset[str]:
    return frozenset(edge.port for edge in consumer.after if edge.node == feeder)


def _load_stage(world: World, relay: Relay, name: str, node_id: int, settings: Settings) -> Node:
    store = world.store
    counters = store.get(records.NodeCounters, keys.owned(keys.NODE_COUNTERS, node_id)) or records.NodeCounters()
    node = Node(node_id, name, relay, counters, inbox.recover(world, node_id, counters), settings)
    node.active_ms, node.unsure_seq = world.now_ms, counters.next_seq
    if settings.tasklet.event_time:
        watermarks.recover_history(world, node)
    if not (counters.backlog or counters.timers):
        return node
    for key, spill in store.scan(records.Spill, keys.owned(keys.SPILL, node_id)):
        cells.load(world, node, [keys.name_in(key)])[0].spill = spill
    for key, setback in store.scan(records.Setback, keys.owned(keys.SETBACK, node_id)):
        failures.suffer(world, node, cells.load(world, node, [keys.name_in(key)])[0], setback)
    node.unborn = {key for key, cell in node.cells.items() if not cell.stored}
    return node
