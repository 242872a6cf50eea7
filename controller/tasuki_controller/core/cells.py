"""Brings Cells into memory and out again, and decides when one may run."""

from zlib import crc32

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import Cell, Node, World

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
    idle = {node: [cell for cell in node.cells.values() if _is_idle(cell)] for node in nodes}
    total, spare = sum(len(node.cells) for node in nodes), sum(map(len, idle.values()))
    share = min(1, max(0, total - limit * 3 // 4) / max(spare, 1))
    for node, cells in idle.items():
        cells.sort(key=lambda cell: cell.head.active_ms)
        for cell in cells[: round(len(cells) * share)]:
            del node.cells[cell.key]
    world.cached_cells = sum(len(node.cells) for node in nodes)
    # Busy Cells stay, so wait for some growth before looking again.
    world.evict_at_cells = world.cached_cells + limit // 4


def _is_idle(cell: Cell) -> bool:
    return not (cell.queue or cell.spill or cell.setback or cell.lease or cell.pauses or cell.listed)


def wake(world: World, node: Node, cell: Cell) -> None:
    """List the Cell at its host if it can run. With no host, placement lists it when one comes."""
    if cell.listed or cell.lease or cell.pauses or not (cell.queue or cell.spill) or not node.owners:
        return
    seat = node.owners[cell.slot]
    cell.listed = True
    if cell.strikes < SUSPECT_STRIKES:
        seat.ready.append(cell)
    else:
        (seat.host.suspects if cell.strikes < CULPRIT_STRIKES else seat.host.culprits).append((seat, cell))
    world.stirred[node] = None


def park(node: Node, cell: Cell) -> None:
    """Stop a Cell that cannot go on. Its mailbox has no capacity meanwhile, so that nobody waits for it."""
    if not cell.parked:
        cell.parked = True
        cell.pauses += 1
        node.parked[cell] = None
    release_waiters(cell)


def unpark(world: World, node: Node, cell: Cell) -> None:
    cell.parked = False
    cell.pauses -= 1
    del node.parked[cell]
    wake(world, node, cell)


def release_waiters(cell: Cell, settled: int | None = None) -> None:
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
