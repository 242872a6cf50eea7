"""Stores relays' graphs, and builds from them the nodes and outputs that run."""

from tasuki_controller.core import cells, failures, inbox, keys, records, retirement
from tasuki_controller.core.model import Node, Output, Relay, World
from tasuki_controller.core.settings import RETENTION_SECONDS, Settings
from tasuki_proto import topology
from tasuki_proto.v1 import topology_pb2 as pb


def shape(graph: pb.Relay) -> object:
    """Equal for graphs that are wired alike, whichever of their nodes a host serves itself."""

    def edges(consumer: pb.Node | pb.Output) -> set[tuple[str, str]]:
        return {(edge.node, edge.port) for edge in consumer.after}

    return {n.name: (n.tasklet, edges(n)) for n in graph.nodes}, {o.name: edges(o) for o in graph.outputs}


def deploy(world: World, declared: pb.Relay) -> None:
    """Make a checked graph the relay's current one. Nodes and outputs that keep their names keep their data."""
    graph = pb.Relay()
    graph.CopyFrom(declared)
    for spec in graph.nodes:
        spec.ClearField("handler")
    relay = world.relays.get(graph.name)
    if relay is None:
        record = records.RelayRecord(_new_id(world), b"")
        relay = world.relays[graph.name] = Relay(graph.name, record, records.RelayCounters(), graph)
    record, kept = relay.record, {spec.name for spec in graph.nodes}
    relay.graph, record.graph = graph, graph.SerializeToString(deterministic=True)
    for name in [name for name in record.nodes if name not in kept]:
        _wipe(world, relay.nodes[name])
        del record.nodes[name]
    for spec in declared.nodes:
        if spec.name not in record.nodes:
            record.nodes[spec.name] = records.NodeRecord(_new_id(world))
        record.nodes[spec.name].remote |= not spec.HasField("handler")
    for output in graph.outputs:
        if output.name not in record.outputs:
            record.outputs[output.name] = _new_id(world)
    save(world, relay)


def define(world: World, node: Node, tasklet: pb.Tasklet) -> bool:
    """Take a node's settings from a checked tasklet. If this says that they changed, `save` the relay."""
    record, definition = node.relay.record.nodes[node.name], tasklet.SerializeToString(deterministic=True)
    if definition == record.tasklet:
        return False
    record.tasklet = definition
    if node.defined and Settings.of(tasklet, world.tuning).key_rule != node.settings.key_rule:
        _wipe(world, node)
        record.id = _new_id(world)
    return True


def _new_id(world: World) -> int:
    world.meta.last_id += 1
    world.store.put(keys.META, world.meta)
    return world.meta.last_id


def _wipe(world: World, node: Node) -> None:
    """Remove a node that has no input waiting."""
    for table in keys.NODE_TABLES:
        world.store.wipe(keys.owned(table, node.id))
    retirement.move_drains(world, node)
    for seat in node.seats:
        del seat.host.seats[node]
    node.seats, node.owners, node.targets, node.feeders, node.gone = [], [], [], [], True
    del node.relay.nodes[node.name]


def save(world: World, relay: Relay) -> None:
    world.store.put(keys.owned(keys.RELAY, relay.id), relay.record)
    _build(world, relay)


def recover(world: World) -> None:
    for _, record in list(world.store.scan(records.RelayRecord, keys.RELAY)):
        graph = pb.Relay.FromString(record.graph)
        counters = world.store.get(records.RelayCounters, keys.owned(keys.RELAY_COUNTERS, record.id))
        world.relays[graph.name] = Relay(graph.name, record, counters or records.RelayCounters(), graph)
        _build(world, world.relays[graph.name])


def _build(world: World, relay: Relay) -> None:
    specs = {spec.name: spec for spec in relay.graph.nodes}
    relay.nodes = {
        name: relay.nodes.get(name) or _load_node(world, relay, name) for name in topology.node_order(relay.graph)
    }
    relay.roots = [node for node in relay.nodes.values() if not specs[node.name].after]
    # An output that has left the graph can still be read.
    for name, output_id in relay.record.outputs.items():
        if name not in relay.outputs:
            counters = world.store.get(records.OutputCounters, keys.owned(keys.OUTPUT_COUNTERS, output_id))
            relay.outputs[name] = Output(
                output_id, name, counters or records.OutputCounters(), RETENTION_SECONDS * 1000
            )
    for spec in relay.graph.outputs:
        seconds = spec.retention_seconds if spec.HasField("retention_seconds") else RETENTION_SECONDS
        relay.outputs[spec.name].retention_ms = seconds * 1000

    for name, node in relay.nodes.items():
        record = relay.record.nodes[name]
        node.tasklet_name, node.remote, node.defined = specs[name].tasklet, record.remote, bool(record.tasklet)
        node.settings = Settings.of(pb.Tasklet.FromString(record.tasklet), world.tuning)
        node.feeders = [relay.nodes[feeder] for feeder in dict.fromkeys(edge.node for edge in specs[name].after)]
        node.targets = [(relay.nodes[n.name], ports) for n in relay.graph.nodes if (ports := _ports(n, name))]
        node.outputs = [(relay.outputs[o.name], ports) for o in relay.graph.outputs if (ports := _ports(o, name))]
        node.ports = frozenset().union(*(ports for _, ports in [*node.targets, *node.outputs]))
        world.stirred[node] = None


def _ports(consumer: pb.Node | pb.Output, feeder: str) -> frozenset[str]:
    return frozenset(edge.port for edge in consumer.after if edge.node == feeder)


def _load_node(world: World, relay: Relay, name: str) -> Node:
    node_id, store = relay.record.nodes[name].id, world.store
    counters = store.get(records.NodeCounters, keys.owned(keys.NODE_COUNTERS, node_id)) or records.NodeCounters()
    settings = Settings.of(pb.Tasklet(), world.tuning)
    node = Node(node_id, name, relay, counters, inbox.recover(world, node_id, counters), settings)
    for key, spill in store.scan(records.Spill, keys.owned(keys.SPILL, node_id)):
        cells.load(world, node, [keys.name_in(key)])[0].spill = spill
    for key, setback in store.scan(records.Setback, keys.owned(keys.SETBACK, node_id)):
        failures.suffer(world, node, cells.load(world, node, [keys.name_in(key)])[0], setback)
    return node
