"""Brings Cells into memory and out again, and decides when one may run."""

from itertools import islice
from operator import attrgetter
from zlib import crc32

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import Cell, Node, Seat, World
from tasuki_proto.errors import TasukiError

SLOTS = 256
# The host deaths after which a Cell's inputs are tried a few at a time, and alone.
SUSPECT_STRIKES = 2
CULPRIT_STRIKES = 3


def load(world: World, node: Node, cell_keys: list[str]) -> list[Cell]:
    """The Cell for each key. One that has never committed anything is made here, and stored when it does."""
    known = node.cells
    try:
        return list(map(known.__getitem__, cell_keys))
    except KeyError:
        missing = [key for key in dict.fromkeys(cell_keys) if key not in known]
    prefix, quota = keys.owned(keys.HEAD, node.id), world.tuning.first_run_inputs
    head_keys = [prefix + key.encode() for key in missing]
    for key, head_key, head in zip(missing, head_keys, world.store.get_many(records.Head, head_keys), strict=True):
        known[key] = Cell(key, head_key, head or records.Head(), head is not None, crc32(head_key) % SLOTS, quota, [])
    world.cached_cells += len(missing)
    return list(map(known.__getitem__, cell_keys))


def evict(world: World) -> None:
    """Forget the least recently active of the idle Cells, once there are too many."""
    limit = world.tuning.cached_cells
    if world.cached_cells <= max(limit, world.evict_at_cells):
        return
    nodes = world.nodes()
    idle = {node: list(filter(_is_idle, node.cells.values())) for node in nodes}
    total, spare = sum(len(node.cells) for node in nodes), sum(map(len, idle.values()))
    share = min(1, max(0, total - limit * 3 // 4) / max(spare, 1))
    for node, cells in idle.items():
        cells.sort(key=attrgetter("head.active_ms"))
        for cell in cells[: round(len(cells) * share)]:
            del node.cells[cell.key]
            # A mailbox downstream may still wake it, and only the Cell in `node.cells` can hold a lease.
            cell.compacting = False
    world.cached_cells = sum(len(node.cells) for node in nodes)
    world.meters.count("evictions", ("cells",), total - world.cached_cells)
    # Busy Cells stay, so wait for some growth before looking again.
    world.evict_at_cells = world.cached_cells + limit // 4


def _is_idle(cell: Cell) -> bool:
    return not (
        cell.queue or cell.spill or cell.setback or cell.due or cell.lease or cell.pauses or cell.listed is not None
    )


def wake(world: World, node: Node, cell: Cell) -> None:
    """List the Cell at its host if it can run. With no host, placement lists it when one comes."""
    if cell.listed is not None or cell.lease or cell.pauses or not node.owners:
        return
    if not (cell.queue or cell.spill or cell.due or cell.compacting):
        return
    seat = node.owners[cell.slot]
    if cell.holder is not seat:
        found = seat_for(node, cell)
        if isinstance(found, TasukiError):
            if cell.depth or cell.due:
                _block(world, node, cell, found)
            return
        seat, head = found, cell.head
        # A host that migrates a Cell snapshots it first, so that the migration runs once.
        if 0 < head.oldest_version < seat.versions[-1] and head.log_bytes >= cell.snapshot_after:
            cell.compacting = bool(node.settings.tasklet.state_codec)
    if cell.strikes < SUSPECT_STRIKES or cell.compacting:
        cell.listed = seat.ready
        seat.ready.append(cell)
    else:
        cell.listed = line = seat.host.suspects if cell.strikes < CULPRIT_STRIKES else seat.host.culprits
        line.append((seat, cell))
    world.stirred[node] = None


def acquit_if_done(cell: Cell) -> None:
    """Suspects can go without running, when they are timers and something cancels them."""
    if not (cell.depth or cell.due):
        cell.strikes = cell.suspects = 0


def seat_for(node: Node, cell: Cell) -> Seat | TasukiError:
    """The owner of the Cell's slot if it can restore the Cell, else another host that can, else why none can."""
    if _fits(node, cell, owner := node.owners[cell.slot]):
        return owner
    if others := [seat for seat in node.seats if _fits(node, cell, seat)]:
        return others[cell.slot % len(others)]
    head, refusals = cell.head, cell.refusals or {}
    for seat in node.seats:
        if seat in refusals:
            return refusals[seat]
    versions = max((seat.versions for seat in node.seats), key=lambda versions: versions[-1])
    name = f"Cell {cell.key!r} of node {node.name!r}"
    if head.schema_version > versions[-1]:
        message = f"{name} has a record of schema version {head.schema_version}, and its hosts are at {versions[-1]}."
        return TasukiError("schema.too_new", f"{message} Start a host with the newer code.")
    message = f"{name} has a record of schema version {head.oldest_version}, and its hosts read from {versions[0]}."
    return TasukiError("schema.too_old", f"{message} Lower min_readable_schema_version, and add the migrations.")


def _fits(node: Node, cell: Cell, seat: Seat) -> bool:
    if cell.refusals and seat in cell.refusals:
        return False
    head = cell.head
    reads = head.oldest_version in seat.versions and head.schema_version in seat.versions
    return reads or not (head.schema_version and node.settings.tasklet.state_codec)


def _block(world: World, node: Node, cell: Cell, error: TasukiError) -> None:
    if not any(other.blocked for other in islice(node.parked, 100)):
        world.notices.append(f"relay {node.relay.name!r} has a blocked Cell: {error}")
    cell.blocked = error
    park(node, cell)


def unblock_all(world: World, node: Node) -> None:
    for cell in [cell for cell in node.parked if cell.blocked]:
        cell.blocked = None
        cell.refusals = {seat: error for seat, error in (cell.refusals or {}).items() if seat in node.seats}
        unpark(world, node, cell)


def park(node: Node, cell: Cell) -> None:
    """Stop a Cell that cannot go on. Its mailbox has no capacity meanwhile, so that nobody waits for it."""
    if not cell.parked:
        cell.parked = True
        cell.pauses += 1
        node.parked[cell] = None
    release_waiters(node, cell)


def unpark(world: World, node: Node, cell: Cell) -> None:
    cell.parked = False
    cell.pauses -= 1
    del node.parked[cell]
    wake(world, node, cell)


def release_waiters(node: Node, cell: Cell, settled: int | None = None) -> None:
    """Let go the senders for whom `settled` inputs have made room; by default, all."""
    waiters = cell.waiters
    room = cell.awaited if settled is None else min(settled, cell.awaited)
    cell.awaited -= room
    while waiters and waiters[0][0] <= room:
        needed, resume = waiters.popleft()
        room -= needed
        resume()
    if waiters:
        waiters[0] = (waiters[0][0] - room, waiters[0][1])
    else:
        cell.waiters = None
        node.full.pop(cell, None)


def release_senders(node: Node) -> None:
    """Let go all who wait for room in the node's mailboxes, or have yet to find out whether they must."""
    for cell in list(node.full):
        release_waiters(node, cell)
    while node.inbox.senders:
        node.inbox.senders.popleft()[2].placed()
