"""Pauses, compacts and deletes relays."""

from functools import partial
from itertools import islice

from tasuki_controller.core import cells, graphs, keys, outputs, records, schedules, templates
from tasuki_controller.core.model import Cell, Node, Peer, Relay, World
from tasuki_controller.core.runs import ledger
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2 as pb

_POLL_MS = 10


def pause(world: World, peer: Peer, request: pb.PauseRelayRequest) -> None:
    relay = world.relay(request.relay)
    relay.record.paused = request.paused
    graphs.save(world, relay)
    for stage in relay.stages:
        if request.paused:
            cells.release_senders(stage)
        else:
            for cell in stage.benched:
                cells.wake(world, stage, cell)
            stage.benched.clear()
    world.reply(peer, pb.PauseRelayResponse())


def compact(world: World, peer: Peer, request: pb.CompactNodeRequest) -> None:
    node, most = world.relay(request.relay).node(request.node), world.tuning.page_records
    if not node.settings.tasklet.state_codec:
        world.reply(peer, pb.CompactNodeResponse())
        return
    _check_can_run(node)
    last = keys.named(keys.HEAD, node.id, request.after) if request.HasField("after") else b""
    page = list(islice(world.store.scan_past(records.Head, keys.owned(keys.HEAD, node.id), last, False), most))
    logged = cells.load(world, node, [keys.name_in(key) for key, head in page if head.log_bytes])
    before = {cell: _snapshot_end(cell) for cell in logged if not cell.parked}
    for cell in before:
        cell.compacting = True
        cells.wake(world, node, cell)
    world.on_close[peer] = lambda: None
    _await_snapshots(world, peer, node, before, keys.name_in(page[-1][0]) if len(page) == most else None)


def _snapshot_end(cell: Cell) -> int:
    """Rises with each snapshot."""
    return cell.head.snapshot.next_chunk if cell.head.snapshot else 0


def _check_can_run(node: Node) -> None:
    if node.gone:
        raise TasukiError("node.not_found", f"node {node.name!r} was dropped or deleted meanwhile.")
    if node.relay.record.paused:
        raise TasukiError("relay.paused", f"relay {node.relay.name!r} is paused. Resume it first.")
    if not node.seats:
        raise TasukiError("host.unavailable", f"no host serves node {node.name!r}, and only a host can snapshot it.")


def _await_snapshots(world: World, peer: Peer, node: Node, before: dict[Cell, int], next: str | None) -> None:
    if peer not in world.on_close:
        return
    try:
        _check_can_run(node)
    except TasukiError as error:
        world.reply(peer, error)
        return
    if any(map(_is_compacting, before)):
        world.at(world.now_ms + _POLL_MS, partial(_await_snapshots, world, peer, node, before, next))
    else:
        done = sum(was < _snapshot_end(cell) for cell, was in before.items())
        world.reply(peer, pb.CompactNodeResponse(compacted=done, next=next))


def _is_compacting(cell: Cell) -> bool:
    """One that is parked, or that no host can restore, would be waited for without end."""
    if cell.lease:
        return cell.compacting or cell.lease.snapshot
    return cell.compacting and cell.listed is not None


def drop_reader(world: World, peer: Peer, request: pb.DropReaderRequest) -> None:
    outputs.drop_cursor(world, world.relay(request.relay).output(request.output), request.reader)
    world.reply(peer, pb.DropReaderResponse())


def delete(world: World, peer: Peer, request: pb.DeleteRelayRequest) -> None:
    relay = world.relay(request.relay)
    if obstacle := _obstacle(world, relay):
        raise TasukiError("relay.busy", f"relay {relay.name!r} cannot be deleted: {obstacle}.")
    graphs.delete(world, relay)
    templates.after_deletion(world, relay)
    world.reply(peer, pb.DeleteRelayResponse())


def _obstacle(world: World, relay: Relay) -> str:
    if hosts := graphs.hosts_with(world, relay.name):
        return f"host {hosts[0]!r} serves it, and would register it again. Take it out of the app first"
    if others := [other.name for other in world.relays.values() if other.graph.name == relay.name != other.name]:
        return f"it has other instances, such as {others[0]!r}. Delete those first"
    if count := ledger.unfinished(relay):
        return f"it has {count:,} unfinished runs, which would never be undone. Let them end, or cancel them"
    if name := schedules.feeding_relay(world, relay.name):
        return f"schedule {name!r} sends to it. Remove that first"
    return ""
