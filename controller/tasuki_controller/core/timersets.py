"""Stores a Cell's timers, and indexes the earliest of each kind by time.

A Cell's timers are one record, which sits in its head while it is small. So a Cell with a few timers costs no extra
read or write for them, and a million such Cells cost no memory.
"""

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import Cell, Node, World
from tasuki_controller.core.records import NEVER, Timer

Timers = dict[str, Timer]

# A payload larger than this has a record of its own, so that it is not rewritten with the set.
_INLINE_BYTES = 256
_MARK = records.Mark()


def load(world: World, node: Node, cell: Cell) -> Timers:
    summary = cell.head.timers
    if summary is None:
        return {}
    if summary.inline:
        return records.decode(records.TimerSet, summary.inline).timers
    return world.store.need(records.TimerSet, keys.named(keys.TIMER_SET, node.id, cell.key)).timers


def payload(world: World, node: Node, cell: Cell, name: str, timer: Timer) -> bytes:
    if timer.payload is not None:
        return timer.payload
    return world.store.need(records.Blob, keys.timer_payload(node.id, cell.key, name)).data


def store(world: World, node: Node, cell: Cell, before: Timers, timers: Timers) -> None:
    """Replace the Cell's timers. The caller stores the head."""
    head, counters, set_key = cell.head, node.counters, keys.named(keys.TIMER_SET, node.id, cell.key)
    for name, timer in before.items():
        if timer.payload is None and timers.get(name) is not timer:
            world.store.delete(keys.timer_payload(node.id, cell.key, name))
    old, new = head.timers or records.TimerSummary(), records.TimerSummary(len(timers))
    for name, timer in timers.items():
        if timer.is_event:
            new.event_ms = min(new.event_ms, timer.at_ms)
            counters.latest_event_timer_ms = max(counters.latest_event_timer_ms, timer.at_ms)
        else:
            new.wall_ms = min(new.wall_ms, timer.at_ms)
        if timer.payload is not None and len(timer.payload) > _INLINE_BYTES:
            world.store.put(keys.timer_payload(node.id, cell.key, name), records.Blob(timer.payload))
            timer.payload = None

    encoded = records.encode(records.TimerSet(timers)) if timers else b""
    if len(encoded) > 2 * world.tuning.tail_bytes:
        world.store.batch.writes[set_key] = encoded
    else:
        new.inline = encoded
        if old.count and not old.inline:
            world.store.delete(set_key)
    head.timers = new if timers else None
    counters.timers += new.count - old.count
    for index, old_ms, new_ms in (node.wall, old.wall_ms, new.wall_ms), (node.event, old.event_ms, new.event_ms):
        if old_ms != new_ms and old_ms != NEVER:
            world.store.delete(keys.timed(index.table, node.id, old_ms, cell.key))
        if old_ms != new_ms and new_ms != NEVER:
            world.store.put(keys.timed(index.table, node.id, new_ms, cell.key), _MARK)
            index.next_ms = min(index.next_ms, new_ms)
    counters.event_timer_cells += (new.event_ms != NEVER) - (old.event_ms != NEVER)
    world.stirred[node] = None
