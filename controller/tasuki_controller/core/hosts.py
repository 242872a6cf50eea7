"""A host's life at the controller: it attaches, reports, drains, and leaves or is cut off."""

from tasuki_controller.core import (
    cells,
    compaction,
    failures,
    inspection,
    isolation,
    leases,
    pacing,
    placement,
    registry,
    settle,
)
from tasuki_controller.core.model import Host, Peer, World, violation
from tasuki_controller.core.tasks import kinds, ops, verdicts
from tasuki_proto import topology
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb


def receive(world: World, peer: Peer, request: pb.AttachRequest) -> None:
    host = world.hosts.get(peer)
    if (host is None) != request.HasField("hello"):
        raise violation("a host says hello in its first message, and only there")
    if host is None:
        host = _checked(world, peer, request.hello)
        if request.hello.check_only:
            world.reply(peer, pb.AttachResponse(welcome=world.shard()))
            return
        _attach(world, host)
    host.silent_sweeps = 0
    if request.drain:
        drain(world, host)
    for chunk in request.snapshots[:]:
        compaction.receive(world, host, chunk)
    for result in request.results[:]:
        settle.settle(world, host, result)
    for piece in request.states[:]:
        inspection.receive_chunk(world, host, piece)
    for inspected in request.inspected[:]:
        inspection.receive(world, host, inspected)
    ops.receive(world, host, request.task_ops[:])
    pacing.let_go(world, host)


def _checked(world: World, peer: Peer, hello: pb.Hello) -> Host:
    topology.raise_all(topology.size_problems(hello))
    placed = {
        (relay.name, node.name): node.handler
        for relay in hello.relays
        for node in relay.nodes
        if node.HasField("handler")
    }
    nodes = (node for relay in hello.relays for node in relay.nodes)
    if any(node.HasField("handler") and node.handler >= len(hello.tasklets) for node in nodes):
        raise violation("a node's handler is not one of the host's tasklets")
    host = Host(peer, hello, placed, {tasklet.name: i for i, tasklet in enumerate(hello.tasklets)})
    registry.check(world, host)
    return host


def _attach(world: World, host: Host) -> None:
    registry.register(world, host)
    host.token, host.connected_ms = world.token(), world.now_ms
    world.hosts[host.peer] = host
    kinds.seat(world, host)
    world.to_host(host).welcome.CopyFrom(world.shard())
    for node in world.nodes():
        placement.reseat(world, node)


def drain(world: World, host: Host) -> None:
    if not host.draining:
        host.draining = True
        _unseat(world, host)


def _unseat(world: World, host: Host) -> None:
    kinds.unseat(world, host)
    for node in list(host.seats):
        placement.reseat(world, node)
    for waiting in host.suspects, host.culprits:
        while waiting:
            seat, cell = waiting.popleft()
            cell.listed = None
            cells.wake(world, seat.node, cell)


def detach(world: World, host: Host, *, frozen: bool = False) -> None:
    """End all the host's leases. Unless it was draining, what it ran may be what killed it."""
    del world.hosts[host.peer]
    _unseat(world, host)
    verdicts.host_gone(world, host)
    running = [(lease, leases.held_by(lease)) for lease in host.leases.values()]
    # On event time, a run that is not cut to one item may go on to fire timers that it has set itself.
    is_single = host.isolated and host.probe is not None
    items = [(lease.seat.node.settings.tasklet, cell.items_out) for lease, held in running for cell in held]
    alone = is_single or sum(count * (1 + (spec.event_time and spec.on_timer)) for spec, count in items) == 1
    for lease, held in running:
        node = lease.seat.node
        leases.release(world, lease, held)
        world.meters.count("leases.lost", node.labels, len(held))
        if lease.snapshot:
            compaction.abandon(world, node, held)
        for cell in held:
            leases.lose_track(node, cell)
            if frozen and alone and cell.items_out:
                failures.fail(world, node, cell, failures.timeout(node), retryable=True)
            elif not host.draining:
                isolation.strike(world, node, cell)
            cells.wake(world, node, cell)
    for node in [node for relay in world.relays.values() for node in relay.nodes.values() if not node.seats]:
        registry.fall_back(world, node)


def cut_off_silent(world: World) -> None:
    """gRPC answers pings for a host whose code has hung, so the stream alone does not show that."""
    for host in list(world.hosts.values()):
        timeouts_ms = [lease.seat.node.settings.timeout_ms for lease in host.leases.values() if lease.unheard]
        silent_ms = host.silent_sweeps * world.tuning.sweep_ms
        host.silent_sweeps = host.silent_sweeps + 1 if timeouts_ms else 0
        if timeouts_ms and silent_ms >= min(timeouts_ms) + world.tuning.silence_ms:
            detach(world, host, frozen=True)
            message = "the host held work past its timeout and said nothing. A handler is blocking the whole process."
            world.reply(host.peer, TasukiError("host.silent", message))
