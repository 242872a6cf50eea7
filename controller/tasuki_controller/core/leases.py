"""Grants, checks and ends leases. A Cell has at most one, and only results under that one are committed."""

from tasuki_controller.core import changelog, firings, mailbox, pacing
from tasuki_controller.core.model import Cell, Host, Lease, Node, Seat, World
from tasuki_controller.core.records import Chunk, Tag
from tasuki_controller.core.runs import ledger
from tasuki_proto.v1 import host_pb2 as pb


def grant(
    world: World, seat: Seat, runs: list[Cell], inputs: Chunk, *, snapshot: bool = False, single: bool = False
) -> Lease:
    """Send a host the first `cell.flying` inputs of each Cell, which `inputs` holds in the same order."""
    host, node = seat.host, seat.node
    lease = Lease(world.token(), seat, runs, len(runs), len(runs), sum(map(len, inputs.bodies)), snapshot)
    host.leases[lease.token] = lease
    seat.inputs += len(inputs.seqs)
    lease.granted_ms = world.now_ms
    world.meters.count("leases.granted", node.labels, len(runs))

    fresh, failed_attempts = [], {}
    for index, cell in enumerate(runs):
        cell.lease = lease
        if cell.holder is not seat:
            cell.holder = seat
            fresh.append(index)
        if cell.setback:
            failed_attempts[index] = cell.setback.attempts
    if fresh:
        logged = [runs[index] for index in fresh if runs[index].head.schema_version]
        lease.bytes += changelog.send(world, host, lease.token, node, logged)
    seat.bytes += lease.bytes

    work = world.to_host(host).work.add(
        lease=lease.token,
        node=node.id,
        stop_on_failure=node.settings.tasklet.hold_on_failure,
        now_ms=world.now_ms,
        keys=[cell.key for cell in runs],
        change_seqs=[cell.head.change_seq for cell in runs],
        counts=[cell.flying for cell in runs],
        fresh=fresh or None,
        failed_attempts=failed_attempts or None,
        bodies=inputs.bodies,
        seqs=inputs.seqs,
        snapshot=snapshot,
        single=single,
        consumed_ports=sorted(node.ports),
    )
    for tags in inputs.tags, node.inbox.tags:
        if tags:
            for seq in inputs.seqs:
                if (tag := tags.get(seq)) and (tag.traceparent or tag.origin):
                    _describe_tag(seq, tag, work)
    if node.relay.wirings and not node.routes_to:
        _describe_runs(world, node, inputs, work)
    if node.settings.timed and not snapshot:
        size = firings.describe(node, runs, inputs, work)
        lease.bytes += size
        seat.bytes += size
    pacing.note(world, lease)
    return lease


def _describe_tag(seq: int, tag: Tag, work: pb.Work) -> None:
    if tag.traceparent:
        work.traceparents[seq] = tag.traceparent
    if tag.origin:
        work.origins[seq] = tag.origin
        if tag.firing_key is not None:
            work.firing_seqs.append(seq)


def _describe_runs(world: World, node: Node, inputs: Chunk, work: pb.Work) -> None:
    tags = mailbox.tags_of(node, inputs)
    work.run_ids.extend([tag.run for tag in tags])
    for index, tag in enumerate(tags):
        if tag.hook:
            work.hooks[index] = pb.Hook.ValueType(tag.hook)
    if len(node.relay.wirings) > 1:
        # A run on an earlier graph may need ports that nothing consumes now.
        runs = ledger.need(world, node.relay, list(filter(None, work.run_ids)))
        work.consumed_ports[:] = sorted(node.ports.union(*(run.wiring.consumed[node.name] for run in runs)))


def holders(host: Host, token: int, cell_keys: list[str]) -> tuple[Lease | None, list[Cell | None]]:
    """The fence: for each key, its Cell if `host` may still commit it under `token`."""
    lease = host.leases.get(token)
    if lease is None:
        return None, []
    found = map(lease.seat.node.cells.get, cell_keys)
    return lease, [cell if cell is not None and cell.lease is lease else None for cell in found]


def keep_running(world: World, lease: Lease, cell: Cell, settled: int) -> None:
    """A slow run keeps its lease for one more input, and that input's timeout starts."""
    node = lease.seat.node
    flying = min(1, cell.flying - settled)
    lease.seat.inputs -= cell.flying - flying
    cell.flying = flying
    if cell not in node.stalled:
        node.stalled[cell] = world.now_ms + node.settings.timeout_ms
        _hear(lease, 1)


def release(world: World, lease: Lease, runs: list[Cell]) -> None:
    seat = lease.seat
    stalled = seat.node.stalled
    heard = sum(stalled.pop(cell, None) is not None for cell in runs) if stalled else 0
    inputs = 0
    for cell in runs:
        inputs += cell.flying
        cell.lease = None
    seat.inputs -= inputs
    _hear(lease, len(runs) - heard)
    lease.open -= len(runs)
    if not lease.open:
        seat.host.leases.pop(lease.token, None)
    world.stirred[seat.node] = None


def _hear(lease: Lease, runs: int) -> None:
    # Slow runs do not count against the byte credit, or a few of them could stop all other Cells.
    lease.unheard -= runs
    if not lease.unheard:
        lease.seat.bytes -= lease.bytes
        lease.bytes = 0


def held_by(lease: Lease) -> list[Cell]:
    return [cell for cell in lease.cells if cell.lease is lease]


def revoke(world: World, cell: Cell, lease: Lease) -> None:
    release(world, lease, [cell])
    disown(world, cell, lease)


def disown(world: World, cell: Cell, lease: Lease) -> None:
    """The host's state is ahead of the log, and must be dropped."""
    world.to_host(lease.seat.host).revokes.add(lease=lease.token, key=cell.key)
    world.meters.count("leases.lost", lease.seat.node.labels)
    cell.holder = None
    lose_track(lease.seat.node, cell)


def lose_track(node: Node, cell: Cell) -> None:
    """No result will say how far the Cell's run got."""
    node.unsure_seq = max(node.unsure_seq, max(cell.queue[: cell.flying], default=-1) + 1)
