"""Hands listed Cells to their hosts, in turn, as far as each host has credit."""

from tasuki_controller.core import changelog, compaction, firings, lanes, leases, mailbox, pacing, routing
from tasuki_controller.core.model import Cell, Node, Seat, World
from tasuki_controller.core.records import Chunk


def dispatch(world: World, node: Node) -> None:
    if node.relay.record.paused:
        return
    for target, _ in node.targets:
        if target.congested:
            return
    if node.crowded and node.settings.tasklet.concurrency > 1:
        lanes.rebalance(world, node)
    starved = False
    for seat in node.seats:
        if not (seat.host.isolated or (seat.ready and pacing.must_gather(world, seat.host, node))):
            while seat.ready and _has_credit(world, seat):
                _send_work(world, seat)
            starved |= _has_credit(world, seat)
    if starved and node.unrouted and not routing.has_room(world, node) and (node.settings.keyed or node.parked):
        # The window is full of inputs that must wait for their own Cells, and others may be behind them.
        mailbox.make_room(world, node)
        world.stir_soon(node)


def _has_credit(world: World, seat: Seat) -> bool:
    return seat.inputs < world.tuning.credit_inputs and seat.bytes < world.tuning.credit_bytes


def _send_work(world: World, seat: Seat) -> None:
    node, ready, tuning = seat.node, seat.ready, world.tuning
    room, room_bytes = tuning.work_inputs, tuning.work_bytes
    if seat.hurried:
        # They may take up to half a message, so that the line always moves.
        ready.extendleft(_hurried(seat, room // 2))
    # While every body is small, a count bounds the bytes well enough and nothing is weighed per Cell.
    heavy = node.inbox.largest * (tuning.credit_inputs if node.routes_to else room) > room_bytes
    timed = node.settings.timed
    runs: list[Cell] = []
    seqs: list[int] = []
    weighed_runs: list[Cell] = []
    weighed = Chunk()
    compacting: list[Cell] = []
    while ready and room > 0 and room_bytes > 0:
        cell = ready.popleft()
        if cell.listed is not ready:
            continue
        cell.listed = None
        if cell.pauses:
            continue
        if cell.holder is not seat or cell.compacting:
            room_bytes -= changelog.size(cell.head)
            if cell.compacting:
                compacting.append(cell)
                room -= 1
                continue
        if heavy or cell.spill or (timed and firings.may_fire(node, cell)):
            room_bytes -= add_run(world, node, cell, cell.quota, room_bytes, weighed)
            weighed_runs.append(cell)
        else:
            run = cell.queue[: cell.quota]
            cell.flying = len(run)
            seqs += run
            runs.append(cell)
        room -= cell.flying or 1
    if runs or weighed_runs:
        bodies = list(map(node.inbox.bodies.__getitem__, seqs))
        inputs = Chunk(seqs + weighed.seqs, bodies + weighed.bodies, weighed.tags)
        leases.grant(world, seat, runs + weighed_runs, inputs)
    if compacting:
        compaction.solicit(world, seat, compacting)


def _hurried(seat: Seat, room: int) -> list[Cell]:
    chosen = []
    while seat.hurried and room > 0:
        chosen.append(cell := seat.hurried.popleft())
        room -= min(cell.depth, cell.quota)
    return chosen


def add_run(world: World, node: Node, cell: Cell, most: int, most_bytes: int, inputs: Chunk) -> int:
    """Add the Cell's next run to `inputs`, and return its size in bytes."""
    run = mailbox.peek(world, node, cell, most, most_bytes)
    count, size = len(run.seqs), 0
    if node.settings.timed and firings.may_fire(node, cell):
        count, size = firings.plan(world, node, cell, run, most_bytes)
    cell.flying = count
    inputs.seqs += run.seqs[:count]
    inputs.bodies += run.bodies[:count]
    if cell.spill:
        inputs.tags |= run.tags
    return size + sum(map(len, run.bodies[:count]))
