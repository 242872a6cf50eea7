"""Looks in the store: each timer record, index entry and held input is accounted for, and the counters agree."""

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import Node, World
from tasuki_testkit.simulator.history import require

_TABLES = keys.TIMER_SET, keys.TIMER_PAYLOAD, keys.WALL_TIMERS, keys.EVENT_TIMERS


def stored_timers(data: dict[bytes, bytes], node: Node) -> dict[str, dict[str, records.Timer]]:
    """By Cell key and name."""
    found = {}
    for key, value in _owned(data, keys.HEAD, node).items():
        if summary := records.decode(records.Head, value).timers:
            parts = [data[page] for page in _pages(node, keys.name_in(key), summary)] or [summary.inline]
            sets = [records.decode(records.TimerSet, part).timers for part in parts]
            found[keys.name_in(key)] = {name: timer for timers in sets for name, timer in timers.items()}
    return found


def _pages(node: Node, key: str, summary: records.TimerSummary) -> list[bytes]:
    numbers = [number for number, earliest in enumerate(summary.pages) if min(earliest) < records.NEVER]
    return [keys.of_cell(keys.TIMER_SET, node.id, key, number) for number in numbers]


def time_is_whole(data: dict[bytes, bytes], world: World) -> None:
    expected: set[bytes] = set()
    for node in world.nodes():
        cells = stored_timers(data, node)
        for key, timers in cells.items():
            summary = records.decode(records.Head, data[keys.named(keys.HEAD, node.id, key)]).timers
            expected.update(_pages(node, key, summary) if summary else ())
            expected.update(keys.timer_payload(node.id, key, name) for name, t in timers.items() if t.payload is None)
            for table, is_event in (keys.WALL_TIMERS, False), (keys.EVENT_TIMERS, True):
                if times := [timer.at_ms for timer in timers.values() if timer.is_event == is_event]:
                    expected.add(keys.timed(table, node.id, min(times), key))
        parts = [records.decode(records.Held, value) for value in _owned(data, keys.HELD, node).values()]
        held = [body for part in parts for *_, body, _, _, _ in part.inputs]
        stored = data.get(keys.owned(keys.NODE_COUNTERS, node.id))
        counters = records.decode(records.NodeCounters, stored) if stored else records.NodeCounters()
        counted = counters.timers, counters.event_timer_cells, counters.held, counters.held_bytes
        indexed = len(_owned(data, keys.EVENT_TIMERS, node))
        actual = sum(map(len, cells.values())), indexed, len(held), sum(map(len, held))
        require(counted == actual, "a node counts its timers and held inputs", node.name, counted, actual)
    strays = expected ^ {key for key in data if key[:1] in _TABLES}
    require(not strays, "every timer record and index entry belongs to a timer", sorted(strays))


def time_is_at_rest(data: dict[bytes, bytes], world: World) -> None:
    for node in world.nodes():
        left = node.due, node.counters.advances, node.wave, node.counters.held
        require(not any(left), "a node is left with nothing due or held", node.name, left)
        parts = len(_owned(data, keys.WATERMARKS, node))
        require(parts == len(node.history.parts) <= 1, "a watermark's history is trimmed", node.name, parts)


def _owned(data: dict[bytes, bytes], table: bytes, node: Node) -> dict[bytes, bytes]:
    prefix = keys.owned(table, node.id)
    return {key: value for key, value in data.items() if key.startswith(prefix)}
