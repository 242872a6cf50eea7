"""Deletes dynamic Cells that have had no input for their node's `idle_ttl_seconds`."""

from itertools import islice

from tasuki_controller.core import cells, clocks, keys, population, records
from tasuki_controller.core.model import IdleSweep, Node, World
from tasuki_controller.core.runs import notes

# A pass reads every head, so passes over many Cells are spaced out: 100 s for a million.
_CELLS_PER_MS_BETWEEN_PASSES = 10


def sweep(world: World, node: Node) -> bool:
    """Take one step of the node's pass. Returns whether there is more to do at once."""
    idle_ms = node.settings.idle_ms
    if not (idle_ms and node.counters.cells) or world.now_ms < node.idle_sweep_at_ms:
        node.idle_sweep = None
        return False
    state = node.idle_sweep
    if state is None:
        state = node.idle_sweep = IdleSweep(clocks.intake_now(world, node), node.relay.counters.next_root, world.now_ms)
    # An input that has not reached its mailbox may be for any Cell, and a Cell with input is not idle.
    if not clocks.has_arrived(node, state.intake) or (node.counters.held and node.released_root < state.root):
        return False
    cutoff_ms = state.intake.at_ms - idle_ms

    since_ms, most = node.relay.record.nodes[node.name].idle_since_ms, 4 * world.tuning.page_records
    page = list(islice(world.store.scan(records.Head, keys.owned(keys.HEAD, node.id), state.next_key), most))
    old = []
    for key, head in page:
        active_ms = max(head.active_ms, since_ms)
        if head.timers:
            # Its last timer can go only with an input or a firing, which is activity.
            continue
        if active_ms <= cutoff_ms:
            old.append(keys.name_in(key))
        else:
            state.earliest_ms = min(state.earliest_ms, active_ms)
    found = cells.load(world, node, old)
    pinned = {cell for cell in found if notes.is_pinned(world, node, cell)}
    for cell in found:
        if cell.depth or cell.lease or cell.listed is not None or cell in pinned:
            state.earliest_ms = cutoff_ms
        else:
            population.delete(world, node, cell)
            node.counters.expired += 1
            world.meters.count("cells.expired", node.labels)
    if len(page) == most:
        state.next_key = page[-1][0] + b"\0"
        return True
    node.idle_sweep = None
    pause_ms = node.counters.cells // _CELLS_PER_MS_BETWEEN_PASSES
    node.idle_sweep_at_ms = max(state.earliest_ms + idle_ms, world.now_ms + pause_ms)
    return False
