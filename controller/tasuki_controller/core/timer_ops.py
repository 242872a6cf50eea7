"""Settles what a result did to timers: the firings that it ran, and the timers that it set and cancelled."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, count

import msgspec

from tasuki_controller.core import clocks, firings, mailbox, population, reports, timersets, watermarks
from tasuki_controller.core.model import Cell, Node, World, violation
from tasuki_controller.core.records import ALWAYS, NEVER, Chunk, Stamps, Tag, Timer
from tasuki_controller.core.reports import Report
from tasuki_controller.core.timersets import Timers
from tasuki_proto import traceparents
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb

_NO_TAG = Tag()


class Replay(msgspec.Struct, gc=False):
    """What one run comes to. Nothing has been changed yet."""

    # Those of the Cell's timers that it had to load.
    before: Timers
    timers: Timers
    # By item of the run: a firing as an input, with its root and watermark.
    fired: dict[int, tuple[bytes, Tag, int, int]]
    # The item that would pass the cap, which voids those after it.
    refused: int | None = None


def replay(world: World, node: Node, report: Report) -> dict[Cell, Replay]:
    """Go through each run's items in order. Cuts `report` short where the cap refuses one."""
    starts, items_by_run = list(accumulate(report.counts, initial=0)), dict[int, list[int]]()
    for item in sorted(report.fired.keys() | report.timer_ops.keys()):
        items_by_run.setdefault(bisect_right(starts, item) - 1, []).append(item)
    replays, cuts = {}, {}
    cap, labels = node.settings.tasklet.max_timers_per_cell, node.labels
    for run, items in items_by_run.items():
        cell = report.cells[run]
        result = replays[cell] = _replay_run(world, node, report, cell, starts[run], items, cap, labels)
        if result.refused is not None:
            cuts[run] = result.refused, _over_cap(node)
    if cuts:
        reports.cut_short(report, cuts)
    return replays


def _names(report: Report, items: list[int]) -> Iterator[str]:
    for item in items:
        if item in report.fired:
            yield report.fired[item]
        yield from (op.name for op in report.timer_ops.get(item, ()))


def _replay_run(
    world: World,
    node: Node,
    report: Report,
    cell: Cell,
    start: int,
    items: list[int],
    cap: int,
    labels: tuple[str, str],
) -> Replay:
    before = timersets.load_named(world, node, cell, _names(report, items))
    result = Replay(before, before.copy(), {})
    timers, fired = result.timers, result.fired
    # The timers that were not loaded take their part of the cap.
    cap -= cell.head.timers.count - len(before) if cell.head.timers else 0
    # Only values that a later node must put in order need to know their place.
    inputs = mailbox.peek(world, node, cell, cell.flying, NEVER) if node.feeds_order and cell.flying else None
    root, watermark_ms = 0, ALWAYS
    for item in items:
        replaced: dict[str, Timer | None] = {}
        if (name := report.fired.get(item)) is not None:
            timer = replaced[name] = timers.pop(name, None)
            if timer is None or timer.at_ms > (node.counters.watermark_ms if timer.is_event else world.now_ms):
                raise violation("a result fired a timer that is not due")
            if not timer.is_event:
                world.meters.time("timers.lag", labels, world.now_ms - timer.at_ms)
            body, tag = (
                firings.as_input(world, node, cell, name, timer) if item in report.rejections else (b"", _NO_TAG)
            )
            if node.feeds_order:
                root, watermark_ms = watermarks.place_firing(world, node, timer)
            fired[item - start] = body, tag, root, watermark_ms
        elif inputs:
            seq, stamps = inputs.seqs[item - start - len(fired)], node.inbox.stamps
            root, watermark_ms = stamps.roots[seq], stamps.watermarks[seq]
        for op in report.timer_ops.get(item, ()):
            name, kind = op.name, op.kind
            replaced.setdefault(name, timers.pop(name, None))
            if kind != pb.TIMER_KIND_CANCEL:
                # The clock reads whole milliseconds, and a timer must not be early.
                at_ms = op.time_ms + (world.now_ms + world.tuning.clock_lag_ms if kind == pb.TIMER_KIND_AFTER else 0)
                is_event, traceparent = kind == pb.TIMER_KIND_EVENT, traceparents.sampled(op.traceparent)
                timers[name] = Timer(is_event, at_ms, op.payload, op.cause, root, watermark_ms, traceparent)
        # A Cell that is over a cap which has been lowered may still work its way down.
        if len(timers) > cap and sum(name in timers for name in replaced) > sum(map(bool, replaced.values())):
            for name, timer in replaced.items():
                timers.pop(name, None)
                if timer:
                    timers[name] = timer
            fired.pop(item - start, None)
            result.refused = item - start
            break
    return result


def _over_cap(node: Node) -> TasukiError:
    return TasukiError(
        "timer.limit",
        f"this would leave the Cell with more than its max_timers_per_cell of "
        f"{node.settings.tasklet.max_timers_per_cell:,}. Reuse names, cancel timers, or raise the cap.",
    )


def interleave(node: Node, report: Report, replays: dict[Cell, Replay], inputs: Chunk) -> Chunk:
    """The settled inputs with the firings among them, one entry per item. Firings get seqs below zero."""
    items, unused, taken = Chunk([], [], inputs.tags), count(-1, -1), 0
    places = Stamps([], [], [], [])
    for cell, item_count, input_count in zip(report.cells, report.counts, report.input_counts, strict=True):
        seqs, bodies = inputs.seqs[taken : taken + input_count], inputs.bodies[taken : taken + input_count]
        taken += input_count
        if item_count > input_count:
            for index, (body, tag, root, watermark_ms) in replays[cell].fired.items():
                seqs.insert(index, seq := next(unused))
                bodies.insert(index, body)
                items.tags[seq] = tag
                places.roots.append(root)
                places.watermarks.append(watermark_ms)
        items.seqs += seqs
        items.bodies += bodies
    if node.feeds_order:
        node.inbox.stamps.lend(list(range(-1, next(unused), -1)), places)
    return items


def commit(world: World, node: Node, replays: dict[Cell, Replay]) -> None:
    for cell, result in replays.items():
        if result.refused is not None and result.before == result.timers:
            continue
        timersets.store(world, node, cell, result.before, result.timers)
        population.create(world, node, cell)
        clocks.notice(node, cell)
