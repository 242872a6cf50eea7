"""Moves a node's two clocks on, and wakes the Cells whose timers they pass.

A clock reaches a time only when every input from before that time is in its Cell's mailbox. A timer therefore never
overtakes an input that might cancel it.
"""

from functools import partial

from tasuki_controller.core import cells, keys, records
from tasuki_controller.core.model import Cell, Intake, Node, TimerIndex, World
from tasuki_controller.core.records import NEVER


def intake_now(world: World, node: Node) -> Intake:
    return Intake(world.now_ms, node.router.counters.next_seq if node.router else 0)


def has_arrived(node: Node, intake: Intake) -> bool:
    """Whether all that the node had accepted at that moment has reached a mailbox."""
    if intake.seq is None:
        if node.router and node.router.counters.settled < intake.router_seq:
            return False
        intake.seq = node.counters.next_seq
    return node.inbox.routed_seq >= intake.seq or not node.counters.backlog


def tick(world: World, node: Node) -> None:
    """Call after routing."""
    if not node.owners:
        return
    wall, event = node.wall, node.event
    if node.settings.tasklet.event_time:
        event.now_ms = max(
            event.now_ms, node.inbox.routed_watermark_ms if node.unrouted else node.counters.watermark_ms
        )
    if not node.counters.timers:
        wall.next_ms = event.next_ms = NEVER
        node.awaited_intake = None
        return
    if wall.now_ms < wall.next_ms <= world.now_ms:
        node.awaited_intake = node.awaited_intake or intake_now(world, node)
        if has_arrived(node, node.awaited_intake):
            wall.now_ms, node.awaited_intake = node.awaited_intake.at_ms, None
    else:
        node.awaited_intake = None
    for index in wall, event:
        if index.next_ms <= index.now_ms and len(node.due) - len(node.parked) < world.tuning.credit_inputs:
            _scan(world, node, index)
    if wall.next_ms < node.wall_alarm_ms and wall.next_ms > wall.now_ms and not node.awaited_intake:
        node.wall_alarm_ms = wall.next_ms
        world.at(wall.next_ms, partial(_ring, world, node, wall.next_ms))


def _ring(world: World, node: Node, alarm_ms: int) -> None:
    if node.wall_alarm_ms == alarm_ms:
        node.wall_alarm_ms = NEVER
        world.stirred[node] = None


def _scan(world: World, node: Node, index: TimerIndex) -> None:
    """An entry stays until its timer has fired. One that is added behind the cursor is noticed as it is added."""
    start = max(index.cursor, keys.timed(index.table, node.id, index.next_ms, ""))
    later, most = keys.timed(index.table, node.id, index.now_ms + 1, ""), world.tuning.work_inputs
    found: list[bytes] = []
    index.next_ms = NEVER
    for key, _ in world.store.scan(records.Mark, keys.owned(index.table, node.id), start):
        if key >= later or len(found) >= most:
            index.next_ms = keys.time_in(key)[0]
            if key < later:
                world.stir_soon(node)
            break
        found.append(key)
    if not found:
        return
    index.cursor, name_at = found[-1] + b"\0", len(later)
    for cell in cells.load(world, node, [key[name_at:].decode() for key in found]):
        notice(node, cell)
        cells.wake(world, node, cell)


def notice(node: Node, cell: Cell) -> None:
    """Bring `cell.due` in line with its timers."""
    timers = cell.head.timers
    if timers is None or timers.wall_ms > node.wall.now_ms:
        cell.ringing = None
    elif cell.ringing is None or timers.wall_ms > cell.ringing[0]:
        cell.ringing = node.wall.now_ms, node.inbox.routed_seq
    cell.due = timers is not None and (cell.ringing is not None or timers.event_ms <= node.event.now_ms)
    if cell.due:
        node.due[cell] = None
    else:
        node.due.pop(cell, None)


def has_fired_through(node: Node, watermark_ms: int) -> bool:
    """Whether no event timer at or before this time is left."""
    if not node.counters.event_timer_cells:
        return True
    return node.event.next_ms > watermark_ms and not any(
        cell.head.timers and cell.head.timers.event_ms <= watermark_ms for cell in node.due
    )
