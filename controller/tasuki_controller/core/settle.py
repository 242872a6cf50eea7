"""Commits a host's result: each input's changes, values and departure from its mailbox, in one turn's batch."""

from bisect import bisect_right
from collections import Counter
from itertools import accumulate

from tasuki_controller.core import (
    cells,
    changelog,
    dead_letters,
    edges,
    failures,
    leases,
    records,
    reports,
    retirement,
)
from tasuki_controller.core.model import Cell, Host, Lease, Node, World
from tasuki_controller.core.reports import Report
from tasuki_proto.v1 import host_pb2 as pb


def settle(world: World, host: Host, result: pb.Result) -> None:
    lease, holders = leases.holders(host, result.lease, list(result.keys))
    if lease is None:
        return
    node, report = lease.seat.node, reports.read(result, holders)
    rejected = _attribute_rejections(report)
    settled = retirement.retire(world, node, _commit_runs(world, node, report, _never_ran(report, rejected)))
    for index, (cell, attempts) in rejected.items():
        dead_letters.bury(world, node, cell, settled, index, report.rejections[index], attempts)
    edges.pass_on(world, node, report, settled)
    _end_runs(world, lease, report)


def _attribute_rejections(report: Report) -> dict[int, tuple[Cell, int]]:
    """The Cell of each rejected input, and its attempts."""
    if not report.rejections:
        return {}
    starts, found = list(accumulate(report.counts, initial=0)), {}
    for index in sorted(report.rejections):
        run = bisect_right(starts, index) - 1
        cell = report.cells[run]
        found[index] = cell, 1 + (cell.setback.attempts if cell.setback and index == starts[run] else 0)
    return found


def _never_ran(report: Report, rejected: dict[int, tuple[Cell, int]]) -> set[Cell]:
    """Cells whose inputs were all rejected, which must not come into being for that."""
    if all(cell.stored for cell, _ in rejected.values()):
        return set()
    rejections = Counter(cell for cell, _ in rejected.values())
    return {cell for cell, count in zip(report.cells, report.counts, strict=True) if rejections[cell] == count}


def _commit_runs(world: World, node: Node, report: Report, never_ran: set[Cell]) -> list[int]:
    """Log each run's changes and move its Cell on. Returns the seqs of the inputs that are done.

    With many keys this loop runs once per input and is the controller's largest cost, so it is flat.
    """
    writes, encode, join = world.store.batch.writes, records.encode, b"".join
    ends, changes, now_ms = report.change_ends, report.changes, world.now_ms
    version, tail_bytes = node.settings.tasklet.schema_version, world.tuning.tail_bytes
    most = world.tuning.work_inputs
    seqs: list[int] = []
    position = first = 0
    for cell, count in zip(report.cells, report.counts, strict=True):
        if count < cell.flying:
            cell.quota = 2 * count or cell.quota
            if not count:
                continue
        elif count == cell.quota:
            cell.quota = min(4 * count, most)
        if cell.spill or cell.setback or cell.strikes or cell.waiters:
            seqs += retirement.advance(world, node, cell, count)
        else:
            queue = cell.queue
            seqs += queue[:count]
            del queue[:count]

        head = cell.head
        head.active_ms = now_ms
        position += count
        last = ends[position]
        if last > first:
            if head.schema_version != version:
                if head.tail:
                    changelog.seal(world, node, cell)
                head.schema_version = version
            data = join(changes[first:last])
            head.change_seq += last - first
            head.log_bytes += len(data)
            head.tail = data = head.tail + data
            first = last
            if len(data) > tail_bytes:
                changelog.seal(world, node, cell)
        elif cell.stored or cell in never_ran:
            continue
        writes[cell.head_key] = encode(head)
        if not cell.stored:
            cell.stored = True
            node.counters.cells += 1
    return seqs


def _end_runs(world: World, lease: Lease, report: Report) -> None:
    node, over = lease.seat.node, report.cells
    running = {cell for cell, stop in report.stops.items() if stop.kind == pb.STOP_KIND_RUNNING}
    if running:
        over = [cell for cell in over if cell not in running]
        for cell, count in zip(report.cells, report.counts, strict=True):
            if cell in running:
                leases.keep_running(world, lease, cell, count)
                failures.watch_timeouts(world, node, node.stalled[cell])
    leases.release(world, lease, over)

    for cell, stop in report.stops.items():
        if stop.kind in (pb.STOP_KIND_FAILED, pb.STOP_KIND_REJECTED):
            failures.fail(world, node, cell, reports.error_of(stop.error), retryable=stop.kind == pb.STOP_KIND_FAILED)
        elif stop.kind != pb.STOP_KIND_RUNNING:
            cell.holder = None
            # If the Cell's slot has moved meanwhile, the new owner has yet to try.
            if stop.kind == pb.STOP_KIND_BLOCKED and (not node.owners or node.owners[cell.slot] is lease.seat):
                failures.block(node, cell, reports.error_of(stop.error))
    for cell in over:
        if cell.queue or cell.spill:
            cells.wake(world, node, cell)
