"""Commits a host's result: each input's changes, values and departure from its mailbox, in one turn's batch."""

from bisect import bisect_right
from collections import Counter
from itertools import accumulate

from tasuki_controller.core import (
    cells,
    changelog,
    compaction,
    dead_letters,
    edges,
    failures,
    leases,
    population,
    records,
    reports,
    retirement,
    routers,
    timer_ops,
)
from tasuki_controller.core.model import Cell, Host, Lease, Seat, World
from tasuki_controller.core.reports import Report
from tasuki_controller.core.runs import notes
from tasuki_controller.core.tasks import bridges
from tasuki_proto.v1 import host_pb2 as pb


def settle(world: World, host: Host, result: pb.Result) -> None:
    lease, holders = leases.holders(host, result.lease, result.keys[:])
    for stop in result.stops[:]:
        # A host can cancel only a slow run, so it has ignored any revocation that came before this one turned slow.
        if stop.kind == pb.STOP_KIND_RUNNING and stop.run < len(result.keys) and not (lease and holders[stop.run]):
            world.to_host(host).revokes.add(lease=result.lease, key=result.keys[stop.run])
    if lease is None:
        return
    node, report = lease.seat.node, reports.read(result, lease, holders)
    world.meters.time("leases.duration", node.labels, world.now_ms - lease.granted_ms)
    if report.acts:
        bridges.check(world, report)
    replays = timer_ops.replay(world, node, report) if report.fired or report.timer_ops else {}
    rejected = _attribute_rejections(report) if report.rejections else {}
    never_ran = _never_ran(report, rejected) if rejected else set()
    settled = retirement.retire(world, node, _commit_runs(world, lease.seat, report, never_ran))
    if replays:
        timer_ops.commit(world, node, replays)
        world.meters.count("timers.fired", node.labels, len(report.fired))
        settled = timer_ops.interleave(node, report, replays, settled) if report.fired else settled
    for index, (cell, earlier) in rejected.items():
        attempts, in_doubt = 1 + (earlier.attempts if earlier else 0), bool(earlier and earlier.timed_out)
        dead_letters.bury(world, node, cell, settled, index, report.rejections[index], attempts, in_doubt=in_doubt)
    if node.routes_to:
        routers.pass_on(world, node, node.routes_to, report, settled)
    elif node.relay.wirings:
        notes.settled(world, node, report, settled)
        if node.settings.timed:
            edges.pass_firings_on(world, node, report, settled)
    else:
        edges.pass_on(world, node, report, settled)
    if report.acts:
        bridges.perform(world, node, report)
    for cell in report.deleted:
        population.delete(world, node, cell)
    _end_runs(world, lease, report)


def _attribute_rejections(report: Report) -> dict[int, tuple[Cell, records.Setback | None]]:
    """The Cell of each rejected input, and its earlier failures."""
    starts, found = list(accumulate(report.counts, initial=0)), {}
    for index in sorted(report.rejections):
        run = bisect_right(starts, index) - 1
        cell = report.cells[run]
        found[index] = cell, cell.setback if index == starts[run] else None
    return found


def _never_ran(report: Report, rejected: dict[int, tuple[Cell, records.Setback | None]]) -> set[Cell]:
    """New Cells whose inputs were all rejected, which must not come into being for that."""
    if all(cell.stored for cell, _ in rejected.values()):
        return set()
    rejections = Counter(cell for cell, _ in rejected.values() if not cell.stored)
    return {cell for cell, count in zip(report.cells, report.counts, strict=True) if rejections[cell] == count}


def _commit_runs(world: World, seat: Seat, report: Report, never_ran: set[Cell]) -> list[int]:
    """Log each run's changes and move its Cell on. Returns the seqs of the inputs that are done.

    With many keys this loop runs once per input and is the controller's largest cost, so it is flat.
    """
    writes, encode, join = world.store.batch.writes, records.encode, b"".join
    ends, changes, now_ms = report.change_ends, report.changes, world.now_ms
    node, version, tail_bytes = seat.node, seat.versions[-1], world.tuning.tail_bytes
    # A router has one run at a time. If it falls behind, the Cells after it get short runs, which cost the most.
    most = world.tuning.credit_inputs if node.routes_to else world.tuning.work_inputs
    compact_bytes, tracks_activity = node.settings.tasklet.compact_after_bytes, bool(node.settings.idle_ms)
    is_transient = node.routes_to is not None or node.settings.tasklet.concurrency > 1
    seqs: list[int] = []
    position = first = 0
    for cell, items, count in zip(report.cells, report.counts, report.input_counts, strict=True):
        if not items:
            continue
        if count < cell.flying:
            cell.quota = 2 * items
        elif count == cell.quota:
            cell.quota = min(4 * count, most)
        if cell.spill or cell.setback or cell.strikes or cell.waiters:
            seqs += retirement.advance(world, node, cell, count, items)
        else:
            queue = cell.queue
            seqs += queue[:count]
            del queue[:count]

        head = cell.head
        head.active_ms = now_ms
        position += items
        last = ends[position]
        if last > first:
            if head.schema_version != version:
                if head.tail:
                    changelog.seal(world, node, cell)
                head.oldest_version, head.schema_version = head.oldest_version or version, version
            if report.is_large:
                first += changelog.seal_pages(world, node, cell, changes[first:last])
            data = join(changes[first:last])
            head.change_seq += last - first
            head.log_bytes += len(data)
            head.tail = data = head.tail + data
            first = last
            if len(data) > tail_bytes:
                changelog.seal(world, node, cell)
            if head.log_bytes >= compact_bytes:
                cell.compacting = compaction.is_worthwhile(cell)
        elif (cell.stored and not tracks_activity) or is_transient or cell in never_ran:
            continue
        writes[cell.head_key] = encode(head)
        if not cell.stored:
            cell.stored = True
            node.counters.cells += 1
            node.unborn.discard(cell.key)
    return seqs


def _end_runs(world: World, lease: Lease, report: Report) -> None:
    node, over = lease.seat.node, report.cells
    if report.stops and (running := {c for c, stop in report.stops.items() if stop.kind == pb.STOP_KIND_RUNNING}):
        over = [cell for cell in over if cell not in running]
        for cell, count in zip(report.cells, report.input_counts, strict=True):
            if cell in running:
                leases.keep_running(world, lease, cell, count)
                failures.watch_timeouts(world, node, node.stalled[cell])
    leases.release(world, lease, over)
    if lease.snapshot:
        compaction.abandon(world, node, over)

    for cell in report.voided:
        leases.disown(world, cell, lease)
    done = dict(zip(report.cells, report.input_counts, strict=True)) if report.stops else {}
    for cell, stop in report.stops.items():
        error = reports.error_of(stop.error)
        if stop.kind in reports.FAILURES:
            cell.flying -= done[cell]
            failures.fail(world, node, cell, error, retryable=stop.kind == pb.STOP_KIND_FAILED)
        elif stop.kind == pb.STOP_KIND_NO_SNAPSHOT:
            compaction.alert(world, node, cell, error)
        elif stop.kind != pb.STOP_KIND_RUNNING:
            cell.holder = None
            if stop.kind == pb.STOP_KIND_UNLOADED:
                world.meters.count("cells.reloaded", node.labels)
            if lease.snapshot:
                cell.compacting, cell.snapshot_after = True, 0
            if stop.kind == pb.STOP_KIND_BLOCKED:
                cell.refusals = (cell.refusals or {}) | {lease.seat: error}
    for cell in over:
        cell.plan = None
        if cell.queue or cell.spill or cell.due or cell.compacting:
            cells.wake(world, node, cell)
        if cell.strikes:
            cells.acquit_if_done(cell)
