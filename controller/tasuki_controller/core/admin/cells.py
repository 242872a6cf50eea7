"""Lists, describes and deletes Cells, and reads their history."""

import heapq
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter

from tasuki_controller.core import cells, changelog, inspection, keys, leases, mailbox, population, records, timersets
from tasuki_controller.core.model import Cell, Inspection, Node, Peer, World
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2 as pb
from tasuki_proto.wire import to_wire

_TIMERS_SHOWN = 100
_INPUTS_SHOWN = 5
_CHANGES_SHOWN = 50
_STATUSES = "idle", "queued", "running", "retrying", "held", "blocked"

Request = pb.DescribeCellRequest | pb.ReadCellHistoryRequest | pb.DeleteCellRequest


def find(world: World, node: Node, key: str) -> Cell | None:
    """One that has input counts, though it has stored nothing yet."""
    [cell] = cells.load(world, node, [node.settings.respell(key)])
    return cell if cell.stored or cell.depth or cell.setback else None


def _need(world: World, request: Request) -> tuple[Node, Cell]:
    node = world.relay(request.relay).node(request.node)
    if (cell := find(world, node, request.key)) is None:
        advice = "See `tasuki cell list`." if node.settings.keyed or not request.key else "It is unkeyed; give no key."
        raise TasukiError("cell.not_found", f"node {node.name!r} has no Cell {request.key[:200]!r}. {advice}")
    return node, cell


def list_page(world: World, peer: Peer, request: pb.ListCellsRequest) -> None:
    """With a status, a bounded number of Cells are looked at, so a page takes no longer when there are many."""
    node, most = world.relay(request.relay).node(request.node), world.tuning.page(request.limit)
    if request.status and request.status not in _STATUSES:
        raise TasukiError("request.invalid", f"a Cell's status is one of {', '.join(_STATUSES)}.")
    response = pb.ListCellsResponse()
    for looked, (key, head) in enumerate(_candidates(world, node, request), 1):
        if request.status in ("", _status(node, key)):
            response.cells.append(_summary(node, key, head or node.cells[key].head))
        if len(response.cells) >= most or looked >= world.tuning.page_records:
            response.next = key
            break
    world.reply(peer, response)


def _candidates(world: World, node: Node, request: pb.ListCellsRequest) -> Iterator[tuple[str, records.Head | None]]:
    """In order. One that is parked or slow counts, and is in memory, even if it has stored no state yet."""
    prefix, after = request.prefix, request.after if request.HasField("after") else None

    def scan(table: bytes, kind: type[records.R]) -> Iterator[tuple[str, records.R]]:
        last = b"" if after is None else keys.named(table, node.id, after)
        found = world.store.scan_past(kind, keys.named(table, node.id, prefix), last, False)
        return ((keys.name_in(key), record) for key, record in found)

    most = world.tuning.search_records
    busy = (cell.key for cell in chain(islice(node.parked, most), islice(node.stalled, most)))
    known = sorted(key for key in busy if key.startswith(prefix) and (after is None or key > after))
    sources: list[Iterator[tuple[str, records.Head | None]]] = [((key, None) for key in known)]
    if len(node.parked) > most:
        sources.append((key, None) for key, _ in scan(keys.SETBACK, records.Setback) if key in node.cells)
    if request.status not in ("retrying", "held") and (request.status != "blocked" or len(node.parked) > most):
        sources.append(scan(keys.HEAD, records.Head))
    return (next(same) for _, same in groupby(heapq.merge(*sources, key=itemgetter(0)), itemgetter(0)))


def _status(node: Node, key: str) -> str:
    return node.cells[key].status if key in node.cells else "idle"


def _summary(node: Node, key: str, head: records.Head) -> pb.CellSummary:
    cell = node.cells.get(key)
    return pb.CellSummary(
        key=key if node.settings.keyed or key else None,
        status=_status(node, key),
        change_seq=head.change_seq,
        bytes=changelog.size(head),
        backlog=cell.depth if cell else 0,
        timers=head.timers.count if head.timers else 0,
        schema_version=head.schema_version,
        active_at_ms=head.active_ms,
    )


def describe(world: World, peer: Peer, request: pb.DescribeCellRequest) -> None:
    node, cell = _need(world, request)
    cause, seat = cell.blocked or cell.setback, cell.lease.seat if cell.lease else cell.holder
    response = pb.DescribeCellResponse(
        cell=_summary(node, cell.key, cell.head),
        error=to_wire(cause) if cause else None,
        attempts=cell.setback.attempts if cell.setback else 0,
        host=seat.host.hello.name if seat and seat.host.peer in world.hosts else "",
        inputs=mailbox.peek(world, node, cell, _INPUTS_SHOWN, limits.MIB).bodies if cell.depth else (),
    )
    timers = timersets.load(world, node, cell)
    for name, timer in heapq.nsmallest(_TIMERS_SHOWN, timers.items(), key=lambda pair: pair[1].at_ms):
        response.timers.add(name=name, kind="event" if timer.is_event else "wall", at_ms=timer.at_ms)
    world.reply(peer, response)


def read_history(world: World, peer: Peer, request: pb.ReadCellHistoryRequest) -> None:
    node, cell = _need(world, request)
    head = cell.head
    first, last = head.snapshot.change_seq if head.snapshot else 0, head.change_seq
    seq = request.seq if request.HasField("seq") else last
    if not first <= seq <= last:
        message = (
            f"Cell {cell.key!r} keeps seqs {first} to {last}; those before are in a snapshot. Ask for one of those."
        )
        raise TasukiError("cell.history_trimmed" if seq < first else "request.invalid", message)
    response = pb.ReadCellHistoryResponse(first_seq=first, last_seq=last, seq=seq, state=b"null")
    if not node.settings.tasklet.state_codec:
        world.reply(peer, response)
        return
    most = min(request.limit if request.HasField("limit") else _CHANGES_SHOWN, world.tuning.page_records)
    reading = Inspection(peer, node, [cell.key], False, [cell.key], partial(_answer, world, response))
    reading.history, reading.uncached = (seq, most), {cell.key}
    inspection.begin(world, reading)


def _answer(world: World, response: pb.ReadCellHistoryResponse, reading: Inspection) -> None:
    response.state = reading.states.get(reading.keys[0], b"null")
    response.changes.extend(reading.changes)
    world.reply(reading.peer, response)


def delete(world: World, peer: Peer, request: pb.DeleteCellRequest) -> None:
    """Deleting one that is not there does nothing, so that a repeat is harmless."""
    node = world.relay(request.relay).node(request.node)
    if cell := find(world, node, request.key):
        if cell.lease:
            leases.revoke(world, cell, cell.lease)
        population.delete(world, node, cell)
        cell.plan = None
        was_blocked, cell.blocked = cell.blocked, None
        if cell.setback and cell.setback.timer is not None:
            # What failed has gone with the timers.
            cell.setback = None
            world.store.delete(keys.named(keys.SETBACK, node.id, cell.key))
        if cell.parked and (was_blocked or cell.setback is None):
            cells.unpark(world, node, cell)
        if not cell.depth:
            cell.listed = None
        cells.acquit_if_done(cell)
        cells.wake(world, node, cell)
    world.reply(peer, pb.DeleteCellResponse())
