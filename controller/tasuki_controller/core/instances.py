"""What clients and operators do to whole relays and nodes: make an instance, or drop a node's data."""

from functools import partial
from hashlib import blake2b

from tasuki_controller.core import cells, compaction, dead_letters, graphs, inspection, placement, population
from tasuki_controller.core.model import Inspection, Node, Peer, Relay, World
from tasuki_controller.core.model.relay import not_found
from tasuki_proto import limits, payloads, topology
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2
from tasuki_proto.v1 import client_pb2 as pb


def create(world: World, peer: Peer, request: pb.CreateRelayRequest, checked: int = 0) -> None:
    """Has a host try each node's seeds first, so that a bad one is an error now and not a blocked Cell later."""
    first = _first(world, _first(world, request.relay).graph.name)
    topology.raise_all(topology.name_problems("instance", request.instance))
    creation = blake2b(request.SerializeToString(deterministic=True), digest_size=16).digest()
    if existing := world.relays.get(request.instance):
        if existing.record.creation != creation:
            message = f"there is already a relay {request.instance!r}, made in another way. Choose another name."
            raise TasukiError("relay.exists", message)
        world.reply(peer, pb.CreateRelayResponse())
        return
    seeds = [(node := first.node(each.node), _checked_seeds(node, each)) for each in request.seeds]
    if len({node for node, _ in seeds}) < len(seeds):
        raise TasukiError("request.invalid", "a node is given init_values twice.")
    if checked < len(seeds):
        node, states = seeds[checked]
        then = partial(_go_on, world, request, checked + 1)
        inspection.begin(world, Inspection(peer, node, [], False, list(states), then, states))
        return

    relay = graphs.instantiate(world, first, request.instance, creation)
    for template, states in seeds:
        node = relay.nodes[template.name]
        for cell in cells.load(world, node, list(states)):
            compaction.seed(world, node, cell, states[cell.key])
            population.create(world, node, cell)
    _seat_hosts(world, relay)
    world.reply(peer, pb.CreateRelayResponse())


def _first(world: World, name: str) -> Relay:
    """A shard knows every registered relay, but only its own instances."""
    if relay := world.relay_or_template(name):
        return relay
    if world.meta.shards == 1:
        return world.relay(name)
    registered = {relay.graph.name: None for relay in world.relays_and_templates()}
    raise not_found("relay", name, "this cluster", registered, " Name one that a host registers, not an instance.")


def _go_on(world: World, request: pb.CreateRelayRequest, checked: int, done: Inspection) -> None:
    try:
        create(world, done.peer, request, checked)
    except TasukiError as error:
        world.reply(done.peer, error)


def _checked_seeds(node: Node, seeds: pb.Seeds) -> dict[str, bytes]:
    settings, owner = node.settings, f"node {node.name!r}"
    if not node.defined:
        raise TasukiError("host.unavailable", f"{owner} cannot take init_values until a host has served it once.")
    states = dict(zip(map(settings.respell, seeds.keys), seeds.states, strict=False))
    if not len(states) == len(seeds.keys) == len(seeds.states) or not all(states.values()):
        raise TasukiError("request.invalid", f"the init_values of {owner} must have one state for each distinct key.")
    for key, state in states.items():
        limits.check_key(f"a key of {owner}", key)
        payloads.check(f"the first state of Cell {key!r}", state)
        if not settings.dynamic and key not in (settings.static_keys or [""]):
            allowed = "one of its cell_keys" if settings.keyed else "None, as it is unkeyed"
            raise TasukiError("input.bad_key", f"{owner} has no Cell {key!r}; the key must be {allowed}.")
    if settings.dynamic and len(states) > settings.tasklet.max_cells:
        raise TasukiError("cell.limit", f"{owner} has a max_cells of {settings.tasklet.max_cells:,}. Give it fewer.")
    return states


def _seat_hosts(world: World, relay: Relay) -> None:
    for stage in relay.stages:
        placement.reseat(world, stage)


def drop_node(world: World, peer: Peer, request: admin_pb2.DropNodeRequest) -> None:
    relay = world.relay(request.relay)
    graphs.renew(world, relay.node(request.node))
    dead_letters.drop_all(world, relay, request.node)
    graphs.save(world, relay)
    _seat_hosts(world, relay)
    world.reply(peer, admin_pb2.DropNodeResponse())
