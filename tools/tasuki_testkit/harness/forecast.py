"""Reads from the core's state what is left to do, and when the next of it is due."""

from collections.abc import Iterator

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import Node, World
from tasuki_controller.core.task_records import Status


def unfinished(world: World) -> int:
    """Inputs that have not settled, and tasks that have not ended."""
    inputs = sum(node.backlog for node in world.nodes())
    return inputs + sum(sum(kind.counters.tasks[: Status.COMPLETED]) for kind in world.kinds.values())


def next_due_ms(world: World) -> int | None:
    """What merely expires is left out: nothing runs because of that, and a sweep at each stop catches up with it."""
    times = [world.alarms[0][0], world.next_deadline_ms]
    # `next_wakeup_ms` is only how far the core has looked.
    if first := next(world.store.scan(records.Mark, keys.WAKEUP), None):
        times.append(keys.wakeup_in(first[0])[0])
    for node in world.nodes():
        times += _idle_watermark_times(world, node)
    return None if min(times) >= records.NEVER else min(times)


def _idle_watermark_times(world: World, source: Node) -> Iterator[int]:
    """When a sweep would move this node's watermark to an event timer, under `watermark_idle_seconds`."""
    idle_ms = round(source.settings.tasklet.watermark_idle_seconds * 1000)
    is_busy = source.counters.advances or source.counters.held or any(n.counters.backlog for n in source.upstream)
    if not idle_ms or not source.is_source or is_busy:
        return
    for node in source.relay.nodes.values():
        timer_ms = node.event.next_ms
        if source in node.sources and node.counters.event_timer_cells and timer_ms > source.counters.watermark_ms:
            yield max(source.active_ms + idle_ms, timer_ms + source.settings.lateness_ms, world.now_ms + 1)
