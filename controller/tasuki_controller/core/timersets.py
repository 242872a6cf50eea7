"""Stores a Cell's timers, and indexes the earliest of each kind by time.

A few timers sit in the Cell's head, so they cost no extra read or write, and a million such Cells cost no memory. More
are dealt by name to pages, and the head has each page's earliest times. A run reads and writes only the pages it needs.
"""

from collections.abc import Iterable, Iterator
from zlib import crc32

import msgspec

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import Cell, Node, TimerIndex, World
from tasuki_controller.core.records import NEVER, Timer, TimerSet, TimerSummary

Timers = dict[str, Timer]

# A payload larger than this has a record of its own, so that it is not rewritten with the set.
_INLINE_BYTES = 256
_MARK = records.encode(records.Mark())
_decode = msgspec.msgpack.Decoder(TimerSet).decode
_NO_TIMERS = TimerSummary()
_EMPTY_PAGE = NEVER, NEVER


def load(world: World, node: Node, cell: Cell, wall_ms: int = NEVER, event_ms: int = NEVER) -> Timers:
    """All of the Cell's timers, or at least those up to these times."""
    summary = cell.head.timers
    if summary is None:
        return {}
    if summary.inline:
        return _decode(summary.inline).timers
    due = [number for number, (wall, event) in enumerate(summary.pages) if wall <= wall_ms or event <= event_ms]
    return _read_pages(world, node, cell, summary, due)


def load_named(world: World, node: Node, cell: Cell, names: Iterable[str]) -> Timers:
    """At least the timers with these names."""
    summary = cell.head.timers
    if summary is None or summary.inline:
        return load(world, node, cell)
    return _read_pages(world, node, cell, summary, set(_pages_of(names, len(summary.pages))))


def _pages_of(names: Iterable[str], total: int) -> Iterator[int]:
    return map(total.__rmod__, map(crc32, map(str.encode, names)))


def _read_pages(world: World, node: Node, cell: Cell, summary: TimerSummary, numbers: Iterable[int]) -> Timers:
    wanted = [keys.of_cell(keys.TIMER_SET, node.id, cell.key, n) for n in numbers if summary.pages[n] != _EMPTY_PAGE]
    timers: Timers = {}
    for page in world.store.need_many(TimerSet, wanted):
        timers |= page.timers
    return timers


def payload(world: World, node: Node, cell: Cell, name: str, timer: Timer) -> bytes:
    if timer.payload is not None:
        return timer.payload
    return world.store.need(records.Blob, keys.timer_payload(node.id, cell.key, name)).data


def store(world: World, node: Node, cell: Cell, before: Timers, timers: Timers) -> None:
    """Replace the timers of a load, which must have covered every name in `timers`. The caller stores the head."""
    head, counters = cell.head, node.counters
    for name, timer in before.items():
        if timer.payload is None and timers.get(name) is not timer:
            world.store.delete(keys.timer_payload(node.id, cell.key, name))
    for name, timer in timers.items():
        if timer.is_event and timer.at_ms > counters.latest_event_timer_ms:
            counters.latest_event_timer_ms = timer.at_ms
        if timer.payload is not None and len(timer.payload) > _INLINE_BYTES:
            world.store.put(keys.timer_payload(node.id, cell.key, name), records.Blob(timer.payload))
            timer.payload = None

    old = head.timers or _NO_TIMERS
    new = _revise(world, node, cell, old, before, timers) if old.pages else _lay_out(world, node, cell, timers)
    head.timers = new if new.count else None
    counters.timers += new.count - old.count
    if old.wall_ms != new.wall_ms:
        _reindex(world, node, cell, node.wall, old.wall_ms, new.wall_ms)
    if old.event_ms != new.event_ms:
        _reindex(world, node, cell, node.event, old.event_ms, new.event_ms)
        counters.event_timer_cells += (new.event_ms != NEVER) - (old.event_ms != NEVER)
    world.stirred[node] = None


def _page_timers(world: World) -> int:
    """How many timers a page is laid out to hold."""
    return world.tuning.tail_bytes // 8 + 1


def _lay_out(world: World, node: Node, cell: Cell, timers: Timers) -> TimerSummary:
    """Store all the timers of a Cell that has no pages."""
    if not timers:
        return _NO_TIMERS
    total = len(timers) // _page_timers(world) + 1
    if total == 1 and len(encoded := records.encode(TimerSet(timers))) <= 2 * world.tuning.tail_bytes:
        wall_ms, event_ms = _earliest(timers)
        return TimerSummary(len(timers), wall_ms, event_ms, encoded)
    return _write_pages(world, node, cell, len(timers), [_EMPTY_PAGE] * total, range(total), timers)


def _revise(world: World, node: Node, cell: Cell, old: TimerSummary, before: Timers, timers: Timers) -> TimerSummary:
    total, count = len(old.pages), old.count + len(timers) - len(before)
    touched, planned = set(_pages_of(before | timers, total)), total * _page_timers(world)
    if total > 1 and planned // 4 < count <= 2 * planned:
        return _write_pages(world, node, cell, count, list(old.pages), touched, timers)
    if len(touched) < total:
        timers = _read_pages(world, node, cell, old, set(range(total)) - touched) | timers
    for number in range(total):
        world.store.delete(keys.of_cell(keys.TIMER_SET, node.id, cell.key, number))
    return _lay_out(world, node, cell, timers)


def _write_pages(
    world: World,
    node: Node,
    cell: Cell,
    count: int,
    times: list[tuple[int, int]],
    numbers: Iterable[int],
    timers: Timers,
) -> TimerSummary:
    """`timers` are all that the pages with these numbers now hold."""
    pages: dict[int, Timers] = {number: {} for number in numbers}
    for number, name in zip(_pages_of(timers, len(times)), timers, strict=True):
        pages[number][name] = timers[name]
    for number, page in pages.items():
        key, times[number] = keys.of_cell(keys.TIMER_SET, node.id, cell.key, number), _earliest(page)
        world.store.batch.writes[key] = records.encode(TimerSet(page)) if page else None
    wall_ms, event_ms = map(min, zip(*times, strict=True))
    return TimerSummary(count, wall_ms, event_ms, b"", tuple(times))


def _earliest(timers: Timers) -> tuple[int, int]:
    wall_ms = event_ms = NEVER
    for timer in timers.values():
        if timer.is_event:
            if timer.at_ms < event_ms:
                event_ms = timer.at_ms
        elif timer.at_ms < wall_ms:
            wall_ms = timer.at_ms
    return wall_ms, event_ms


def _reindex(world: World, node: Node, cell: Cell, index: TimerIndex, old_ms: int, new_ms: int) -> None:
    writes = world.store.batch.writes
    if old_ms != NEVER:
        writes[keys.timed(index.table, node.id, old_ms, cell.key)] = None
    if new_ms != NEVER:
        writes[keys.timed(index.table, node.id, new_ms, cell.key)] = _MARK
        if new_ms < index.next_ms:
            index.next_ms = new_ms
