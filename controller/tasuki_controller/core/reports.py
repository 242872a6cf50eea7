"""A host's `Result` as plain lists, checked, so that settling can trust it."""

from bisect import bisect_right
from itertools import accumulate, compress, pairwise
from typing import TypeVar

import msgspec

from tasuki_controller.core.model import Cell, Lease, Node, violation
from tasuki_proto import limits, payloads, traceparents
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import common_pb2, task_pb2
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_proto.wire import to_wire

T = TypeVar("T")

DEFAULT_PORT = "out"
_CELL_ACTS = task_pb2.ACT_KIND_START, task_pb2.ACT_KIND_SIGNAL, task_pb2.ACT_KIND_ABORT
FAILURES = pb.STOP_KIND_FAILED, pb.STOP_KIND_REJECTED
_MOST_ITEMS = 2 * limits.ATTEMPT_ITEMS


class Report(msgspec.Struct, gc=False):
    # By run: its items that are done, and how many of those are inputs instead of firings.
    cells: list[Cell]
    counts: list[int]
    input_counts: list[int]
    # By item, each after a leading zero: item i has the changes from change_ends[i] to change_ends[i + 1].
    change_ends: list[int]
    value_ends: list[int]
    changes: list[bytes]
    values: list[bytes]
    ports: list[str]
    stops: dict[Cell, pb.Stop] = {}
    deleted: list[Cell] = []
    rejections: dict[int, TasukiError] = {}
    fired: dict[int, str] = {}
    timer_ops: dict[int, list[pb.Timer]] = {}
    event_times: list[int] = []
    acts: dict[int, list[task_pb2.Act]] = {}
    # The items that called `skip`.
    skipped: dict[int, None] = {}
    # By item: what its values carry.
    traceparents: dict[int, str] = {}
    # Runs that the controller has cut short, so that the host's state is ahead of the log.
    voided: list[Cell] = []
    # It holds more than one value may.
    is_large: bool = False


def on_ports(by_value: list[T], ports: list[str], wanted: frozenset[str]) -> list[T]:
    if ports:
        return list(compress(by_value, map(wanted.__contains__, ports)))
    return by_value if DEFAULT_PORT in wanted else []


def error_of(error: common_pb2.Error) -> TasukiError:
    # A code travels on in gRPC's metadata, which takes only printable ASCII.
    code = error.code[: limits.KEY_BYTES] if error.code.isascii() and error.code.isprintable() else ""
    return TasukiError(code or "handler.failed", error.message[: limits.ERROR_CHARACTERS])


def read(result: pb.Result, lease: Lease, holders: list[Cell | None]) -> Report:
    """The runs of `result` that have a holder. Raises if it does not fit what was dispatched."""
    changes, values = result.changes, result.values
    limits.check_count("values and changes in a result", len(values) + len(changes), _MOST_ITEMS)
    # A slice of a repeated field is a list, made in half the time that `list` takes.
    counts, change_seqs, stops = result.counts[:], result.change_seqs[:], result.stops[:]
    report = Report(
        cells=list(filter(None, holders)),
        counts=counts,
        input_counts=counts,
        change_ends=[0, *result.change_ends[:]],
        value_ends=[0, *result.value_ends[:]],
        changes=changes[:],
        values=values[:],
        ports=result.ports[:],
    )
    if result.rejections:
        report.rejections = {rejection.input: error_of(rejection.error) for rejection in result.rejections}
    if result.skipped:
        report.skipped = dict.fromkeys(result.skipped)
    if not len(holders) == len(counts) == len(change_seqs) or (stops and max(s.run for s in stops) >= len(counts)):
        raise violation("a result's run columns differ in length")
    _check_inputs(report)
    for stop in stops:
        if cell := holders[stop.run]:
            report.stops[cell] = stop
    if result.deleted:
        _read_deleted(result, holders, report)
    node = lease.seat.node
    if report.changes and not node.settings.tasklet.state_codec:
        raise violation("a tasklet with no state codec recorded changes")
    if node.routes_to:
        _check_keys(report.values)
        report.event_times = result.event_times[:]
        _check_times(report.event_times, sum(counts) if node.routes_to.settings.tasklet.event_time else 0)
    else:
        payloads.check_all("an emitted value", report.values)
    if report.ports:
        limits.check_key("a port's name", max(set(report.ports), key=lambda port: len(port.encode())))
    if result.fired or result.timers:
        _read_timers(result, node, report)
    if result.acts:
        _read_acts(result, node, report)
    _check_sizes(report)
    if result.traceparents:
        _read_traceparents(result, report)
    if len(report.cells) < len(holders):
        held = [cell is not None for cell in holders]
        change_seqs = list(compress(change_seqs, held))
        _keep_items(report, [count * is_held for count, is_held in zip(counts, held, strict=True)])
        report.counts, report.input_counts = list(compress(counts, held)), list(compress(report.input_counts, held))
    _check_runs(report, change_seqs, timed=node.settings.timed)
    return report


def _read_deleted(result: pb.Result, holders: list[Cell | None], report: Report) -> None:
    for run in dict.fromkeys(result.deleted):
        if run >= len(report.counts) or not report.counts[run] or holders[run] in report.stops:
            raise violation("a run that deletes its Cell must end at the input that did so")
        report.deleted += filter(None, [holders[run]])


def _check_times(times: list[int], count: int) -> None:
    if len(times) != count or max(map(abs, times), default=0) > limits.TIME_MS:
        raise violation("a result's times are out of range, or do not match its inputs")


def _read_timers(result: pb.Result, node: Node, report: Report) -> None:
    report.fired, ops, items = dict(result.fired), result.timers[:], len(report.value_ends) - 1
    kinds = [pb.TIMER_KIND_WALL, pb.TIMER_KIND_AFTER, pb.TIMER_KIND_CANCEL]
    kinds += [pb.TIMER_KIND_EVENT] if node.settings.tasklet.event_time else []
    if not node.settings.tasklet.on_timer:
        # A node that had timers could be served by no host of its own tasklet.
        kinds = [pb.TIMER_KIND_CANCEL]
    for op in ops:
        if op.kind not in kinds or op.at in report.rejections:
            raise violation("a timer is of a kind that the node does not have, or belongs to a rejected input")
        limits.check_key("a timer's name", op.name)
        report.timer_ops.setdefault(op.at, []).append(op)
    payloads.check_all("a timer's payload", [op.payload for op in ops if op.kind != pb.TIMER_KIND_CANCEL])
    _check_times([op.time_ms for op in ops], len(ops))
    if not node.settings.timed or max([*report.fired, *report.timer_ops]) >= items:
        raise violation("a result's timers do not match its items")
    report.input_counts = _input_counts(report)


def _input_counts(report: Report) -> list[int]:
    ends, counts = list(accumulate(report.counts)), list(report.counts)
    for item in report.fired:
        counts[bisect_right(ends, item)] -= 1
    return counts


def cut_short(report: Report, cuts: dict[int, tuple[int, TasukiError]]) -> None:
    """By run: refuse the item at that index for good, with that error, and void those after it."""
    _keep_items(report, [cuts[run][0] if run in cuts else count for run, count in enumerate(report.counts)])
    for run, (_, error) in cuts.items():
        report.stops[report.cells[run]] = pb.Stop(kind=pb.STOP_KIND_REJECTED, error=to_wire(error))
    voided = dict.fromkeys([*report.voided, *(report.cells[run] for run in cuts)])
    report.voided, report.deleted = list(voided), [cell for cell in report.deleted if cell not in voided]


def _read_acts(result: pb.Result, node: Node, report: Report) -> None:
    for act in result.acts:
        if act.kind not in _CELL_ACTS or act.at >= len(report.value_ends) - 1 or act.at in report.rejections:
            raise violation("an act is of a kind that a Cell does not have, or belongs to no item that is done")
        report.acts.setdefault(act.at, []).append(act)
    if node.routes_to:
        raise violation("a router has acts")


def _read_traceparents(result: pb.Result, report: Report) -> None:
    for item, text in result.traceparents.items():
        if item < len(report.value_ends) - 1 and (traceparent := traceparents.sampled(text)):
            report.traceparents[item] = traceparent


def _check_keys(keys: list[bytes]) -> None:
    try:
        b" ".join(keys).decode()
    except UnicodeError:
        raise violation("a key is not UTF-8") from None
    if (size := max(map(len, keys), default=0)) > limits.KEY_BYTES:
        raise limits.exceeded("a key from cells_for", size, limits.KEY_BYTES)


def _check_sizes(report: Report) -> None:
    """Only a large result can hold a change or an attempt that is too large."""
    others: dict[int, list[bytes]] = {}
    for item, ops in report.timer_ops.items():
        others[item] = [op.payload for op in ops]
    for item, acts in report.acts.items():
        others.setdefault(item, []).extend(act.value for act in acts)
    if _weight(report.changes) + _weight(report.values) + sum(map(_weight, others.values())) <= limits.VALUE_BYTES:
        return
    report.is_large = True
    limits.check_value("a change", max(report.changes, key=len, default=b""))
    for item, (changes, values) in enumerate(zip(*map(pairwise, (report.change_ends, report.value_ends)), strict=True)):
        own = report.changes[slice(*changes)] + report.values[slice(*values)] + others.get(item, [])
        limits.check_attempt("all that an attempt emits and records", _weight(own), len(own))


def _weight(items: list[bytes]) -> int:
    return sum(map(len, items)) + limits.ITEM_BYTES * len(items)


def _check_inputs(report: Report) -> None:
    inputs = sum(report.counts)
    for ends, items in (report.change_ends, report.changes), (report.value_ends, report.values):
        if len(ends) != inputs + 1 or ends[-1] != len(items) or ends != sorted(ends):
            raise violation("a result's input columns do not match its runs")
        for index in report.rejections:
            if index >= inputs or ends[index] != ends[index + 1]:
                raise violation("a rejected input has effects")
    if report.ports and len(report.ports) != len(report.values):
        raise violation("a result's ports do not match its values")


def _check_runs(report: Report, change_seqs: list[int], *, timed: bool) -> None:
    cells = report.cells
    if change_seqs != [cell.head.change_seq for cell in cells] or len(set(cells)) < len(cells):
        raise violation("a result builds on a state that is not the Cell's latest")
    # After its last input, a run can fail only in a firing.
    stops = {} if timed else report.stops
    for cell, count in zip(cells, report.input_counts, strict=True):
        if count >= cell.flying and (count > cell.flying or (stops and cell in stops and stops[cell].kind in FAILURES)):
            raise violation("a result covers more inputs than were sent")


def _keep_items(report: Report, counts: list[int]) -> None:
    """Keep that many of each run's first items."""
    starts = accumulate(report.counts, initial=0)
    inputs = [index for start, count in zip(starts, counts, strict=False) for index in range(start, start + count)]

    def renumbered(by_item: dict[int, T]) -> dict[int, T]:
        return {new: by_item[old] for new, old in enumerate(inputs) if old in by_item}

    report.rejections, report.fired = renumbered(report.rejections), renumbered(report.fired)
    report.timer_ops, report.counts = renumbered(report.timer_ops), counts
    report.input_counts, report.skipped = _input_counts(report), renumbered(report.skipped)
    report.acts = renumbered(report.acts)
    report.event_times = report.event_times and [report.event_times[index] for index in inputs]
    report.traceparents = renumbered(report.traceparents)
    report.change_ends, changes = _select(report.change_ends, inputs)
    report.value_ends, values = _select(report.value_ends, inputs)
    report.changes = [report.changes[index] for index in changes]
    report.values = [report.values[index] for index in values]
    report.ports = report.ports and [report.ports[index] for index in values]


def _select(ends: list[int], inputs: list[int]) -> tuple[list[int], list[int]]:
    """New ends for just those inputs, and the indexes of their items."""
    spans = [range(ends[index], ends[index + 1]) for index in inputs]
    return list(accumulate(map(len, spans), initial=0)), [item for span in spans for item in span]
