"""Hands listed Cells to their hosts, in turn, as far as each host has credit."""

from tasuki_controller.core import leases, mailbox, routing
from tasuki_controller.core.model import Cell, Node, Seat, World
from tasuki_controller.core.records import Chunk


def dispatch(world: World, node: Node) -> None:
    if any(target.unrouted and target.owners for target, _ in node.targets):
        return
    starved = False
    for seat in node.seats:
        if not seat.host.isolated:
            while seat.ready and _has_credit(world, seat):
                _send_work(world, seat)
            starved |= _has_credit(world, seat)
    if starved and node.unrouted and not routing.has_room(world, node):
        # The window is full of inputs that must wait for their own Cells, and others may be behind them.
        mailbox.make_room(world, node)
        world.at(world.now_ms, lambda: world.stirred.setdefault(node))


def _has_credit(world: World, seat: Seat) -> bool:
    tuning = world.tuning
    return seat.inputs < tuning.credit_inputs and seat.bytes < tuning.credit_bytes


def _send_work(world: World, seat: Seat) -> None:
    node, ready, tuning = seat.node, seat.ready, world.tuning
    room, room_bytes = tuning.work_inputs, tuning.work_bytes
    # While every body is small, a count bounds the bytes well enough and nothing is weighed per Cell.
    heavy = node.inbox.largest * room > room_bytes
    runs: list[Cell] = []
    seqs: list[int] = []
    weighed_runs: list[Cell] = []
    weighed = Chunk()
    while ready and room > 0 and room_bytes > 0:
        cell = ready.popleft()
        cell.listed = False
        if cell.pauses:
            continue
        if heavy or cell.spill:
            room_bytes -= add_run(world, node, cell, cell.quota, room_bytes, weighed)
            weighed_runs.append(cell)
        else:
            run = cell.queue[: cell.quota]
            cell.flying = len(run)
            seqs += run
            runs.append(cell)
        room -= cell.flying
    if runs or weighed_runs:
        bodies = list(map(node.inbox.bodies.__getitem__, seqs))
        leases.grant(
            world, seat, runs + weighed_runs, Chunk(seqs + weighed.seqs, bodies + weighed.bodies, weighed.tags)
        )


def add_run(world: World, node: Node, cell: Cell, most: int, most_bytes: int, inputs: Chunk) -> int:
    """Add the Cell's next run to `inputs`, and return its size in bytes."""
    run = mailbox.peek(world, node, cell, most, most_bytes)
    cell.flying = len(run.seqs)
    inputs.seqs += run.seqs
    inputs.bodies += run.bodies
    if cell.spill:
        inputs.tags |= run.tags
    return sum(map(len, run.bodies))
