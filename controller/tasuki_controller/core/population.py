"""Which Cells a node has: the static ones, the cap on dynamic ones, and deletion."""

from tasuki_controller.core import cells, changelog, clocks, compaction, records, timersets
from tasuki_controller.core.model import Cell, Node, World
from tasuki_proto.errors import TasukiError


def create(world: World, node: Node, cell: Cell) -> None:
    """Store the Cell's head, which makes it exist if it did not."""
    cell.head.active_ms = world.now_ms
    world.store.put(cell.head_key, cell.head)
    if not cell.stored:
        cell.stored = True
        node.counters.cells += 1
        node.unborn.discard(cell.key)
        world.stirred[node] = None


def create_static(world: World, node: Node) -> None:
    for cell in cells.load(world, node, list(node.settings.static_keys)):
        if not cell.stored:
            create(world, node, cell)


def admit(node: Node, arriving: dict[Cell, None]) -> set[Cell]:
    """Count the new Cells among these against the node's cap, in order. Returns those that find no room."""
    unborn = node.unborn
    new = [cell for cell in arriving if not cell.stored and cell.key not in unborn]
    if not new:
        return set()
    vacancies = node.settings.tasklet.max_cells - node.counters.cells
    if len(unborn) + len(new) > vacancies:
        # Keys whose inputs all failed never became Cells.
        # One with a setback has an input, even if a restart has yet to route it.
        known = filter(None, map(node.cells.get, unborn))
        node.unborn = unborn = {cell.key for cell in known if cell.depth or cell.setback}
        new = [cell for cell in arriving if not cell.stored and cell.key not in unborn]
    room = max(0, vacancies - len(unborn))
    unborn.update(cell.key for cell in new[:room])
    return set(new[room:])


def over_limit(node: Node) -> TasukiError:
    return TasukiError(
        "cell.limit",
        f"node {node.name!r} has its max_cells of {node.settings.tasklet.max_cells:,}, so the input was not run. "
        "Raise max_cells, or free Cells with idle_ttl_seconds or ctx.delete_cell(), and redrive.",
    )


def delete(world: World, node: Node, cell: Cell) -> None:
    """Forget the Cell's state and timers. Any input that it still has starts from the initial one."""
    compaction.discard_staged(world, node, cell)
    changelog.erase(world, node, cell)
    if cell.head.timers:
        timersets.store(world, node, cell, timersets.load(world, node, cell), {})
        clocks.notice(node, cell)
    cell.head = records.Head()
    cell.holder, cell.refusals, cell.compacting, cell.snapshot_after = None, None, False, 0
    node.alerts.pop(cell.key, None)
    if cell.key in node.settings.static_keys:
        create(world, node, cell)
    elif cell.stored:
        cell.stored = False
        node.counters.cells -= 1
        world.store.delete(cell.head_key)
        world.stirred[node] = None
        if cell.depth and node.settings.dynamic:
            node.unborn.add(cell.key)
