"""Stored alarms on the wall clock, for things that are not Cells. They cost no memory while they wait."""

from collections.abc import Callable

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import World

# By the table of their keys: what to call with the targets that are due.
Sleepers = dict[bytes, Callable[[World, list[bytes]], None]]

_MARK = records.encode(records.Mark())
_FIRST_REACH_MS = 1000


def add(world: World, at_ms: int, target: bytes) -> None:
    world.store.batch.writes[keys.wakeup(at_ms, target)] = _MARK
    if at_ms < world.next_wakeup_ms:
        world.next_wakeup_ms = at_ms


def cancel(world: World, at_ms: int, target: bytes) -> None:
    world.store.delete(keys.wakeup(at_ms, target))


def ring(world: World, sleepers: Sleepers) -> None:
    """Wake some of what is due. A scan wades through cancelled wakeups, so it looks only a little way ahead."""
    reach_ms = world.wakeup_reach_ms or _FIRST_REACH_MS
    start, world.next_wakeup_ms = keys.wakeup(world.next_wakeup_ms, b""), world.now_ms + reach_ms
    world.wakeup_reach_ms = 2 * reach_ms
    due: dict[bytes, list[bytes]] = {}
    scan = world.store.scan(records.Mark, keys.WAKEUP, start, keys.wakeup(world.next_wakeup_ms, b""))
    for count, (key, _) in enumerate(scan):
        at_ms, target = keys.wakeup_in(key)
        world.wakeup_reach_ms = 0
        if at_ms > world.now_ms or count >= world.tuning.work_inputs:
            world.next_wakeup_ms = at_ms
            break
        world.store.delete(key)
        due.setdefault(target[:1], []).append(target)
    for table, targets in due.items():
        sleepers[table](world, targets)
