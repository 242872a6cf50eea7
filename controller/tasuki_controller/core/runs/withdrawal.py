"""Takes back the inputs of runs that have begun to unwind, where it is certain that no handler has seen them.

An input that may have started is left to settle, with its retries. Dropping it could leave an act outside with no
outputs to undo it by.
"""

from tasuki_controller.core import cells, lanes, retirement
from tasuki_controller.core.model import Cell, Node, Run, World
from tasuki_controller.core.run_records import Stage
from tasuki_controller.core.runs import values

# By seq.
Wanted = dict[int, tuple[Stage, bytes]]


def withdraw(world: World, runs: list[Run]) -> None:
    by_node: dict[Node, Wanted] = {}
    for run in runs:
        for name, stage in run.record.stages.items():
            if stage.open and (node := _inbox(run.relay.nodes[name])) and node.id == stage.inbox:
                inputs = enumerate(values.inputs_of(run, name), stage.first_seq)
                by_node.setdefault(node, {}).update((seq, (stage, body)) for seq, body in inputs)
    for node, wanted in by_node.items():
        box, unsure_seq = node.inbox, 0 if node.routes_to else node.unsure_seq
        wanted = {seq: entry for seq, entry in wanted.items() if seq >= unsure_seq}
        unrouted = [seq for seq in wanted if seq >= box.routed_seq and seq not in box.skip]
        retirement.pass_over(world, node, unrouted, sum(len(wanted[seq][1]) for seq in unrouted))
        queued = [seq for cell in _holders(world, node, wanted) for seq in _take(node, cell, wanted)]
        retirement.retire(world, node, queued)
        for seq in unrouted + queued:
            wanted[seq][0].open -= 1


def _inbox(node: Node) -> Node | None:
    """A node's clocks and idle sweep count on its router settling in order."""
    return None if node.router and (node.settings.timed or node.settings.idle_ms) else node.entry


def _holders(world: World, node: Node, wanted: Wanted) -> list[Cell]:
    bodies = [body for seq, (_, body) in wanted.items() if seq in node.inbox.bodies]
    if not bodies:
        return []
    if node.settings.tasklet.concurrency > 1:
        return lanes.of(world, node)
    found = node.settings.keys.read_all(bodies)[0] if node.settings.keys else [""]
    return list(filter(None, map(node.cells.get, dict.fromkeys(found))))


def _take(node: Node, cell: Cell, wanted: Wanted) -> list[int]:
    kept = max(cell.flying if cell.lease else 0, cell.suspects, bool(cell.setback))
    taken = [seq for seq in cell.queue[kept:] if seq in wanted]
    if taken:
        cell.queue[kept:] = [seq for seq in cell.queue[kept:] if seq not in wanted]
        cells.release_waiters(node, cell, len(taken))
        if not (cell.depth or cell.due or cell.compacting):
            cell.listed = None
    return taken
