"""A host's `Result` as plain lists, checked, so that settling can trust it."""

from dataclasses import dataclass
from itertools import accumulate, compress, pairwise

from tasuki_controller.core.model import Cell, Lease, violation
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import common_pb2
from tasuki_proto.v1 import host_pb2 as pb

DEFAULT_PORT = "out"
FAILURES = pb.STOP_KIND_FAILED, pb.STOP_KIND_REJECTED


@dataclass(slots=True)
class Report:
    # By run.
    cells: list[Cell]
    counts: list[int]
    stops: dict[Cell, pb.Stop]
    deleted: list[Cell]
    # By input, each after a leading zero: input i has the changes from change_ends[i] to change_ends[i + 1].
    change_ends: list[int]
    value_ends: list[int]
    rejections: dict[int, TasukiError]
    changes: list[bytes]
    values: list[bytes]
    ports: list[str]


def error_of(error: common_pb2.Error) -> TasukiError:
    return TasukiError(error.code[: limits.KEY_BYTES] or "handler.failed", error.message[: limits.ERROR_CHARACTERS])


def read(result: pb.Result, lease: Lease, holders: list[Cell | None]) -> Report:
    """The runs of `result` that have a holder. Raises if it does not fit what was dispatched."""
    counts, change_seqs = list(result.counts), list(result.change_seqs)
    report = Report(
        cells=[cell for cell in holders if cell is not None],
        counts=counts,
        stops={},
        deleted=[],
        change_ends=[0, *result.change_ends],
        value_ends=[0, *result.value_ends],
        rejections={rejection.input: error_of(rejection.error) for rejection in result.rejections},
        changes=list(result.changes),
        values=list(result.values),
        ports=list(result.ports),
    )
    if not len(holders) == len(counts) == len(change_seqs) or any(stop.run >= len(counts) for stop in result.stops):
        raise violation("a result's run columns differ in length")
    _check_inputs(report)
    for stop in result.stops:
        if cell := holders[stop.run]:
            report.stops[cell] = stop
    for run in dict.fromkeys(result.deleted):
        if run >= len(counts) or not counts[run] or holders[run] in report.stops:
            raise violation("a run that deletes its Cell must end at the input that did so")
        report.deleted += filter(None, [holders[run]])
    if report.changes and not lease.seat.node.settings.tasklet.state_codec:
        raise violation("a tasklet with no state codec recorded changes")
    if lease.seat.node.routes_to:
        _check_keys(report.values)
    if len(report.cells) < len(holders):
        held = [cell is not None for cell in holders]
        change_seqs = list(compress(change_seqs, held))
        _keep_runs(report, held)
    _check_runs(report, change_seqs)
    return report


def _check_keys(keys: list[bytes]) -> None:
    try:
        b" ".join(keys).decode()
    except UnicodeError:
        raise violation("a key is not UTF-8") from None
    if max(map(len, keys), default=0) > limits.KEY_BYTES:
        raise violation("a key is past the size limit")


def _check_inputs(report: Report) -> None:
    inputs = sum(report.counts)
    for ends, items in (report.change_ends, report.changes), (report.value_ends, report.values):
        if len(ends) != inputs + 1 or ends[-1] != len(items) or ends != sorted(ends):
            raise violation("a result's input columns do not match its runs")
        if items and max(map(len, items)) > limits.VALUE_BYTES:
            raise violation("a result has a value or change past the size limit")
        if any(index >= inputs or ends[index] != ends[index + 1] for index in report.rejections):
            raise violation("a rejected input has effects")
    if report.ports and len(report.ports) != len(report.values):
        raise violation("a result's ports do not match its values")


def _check_runs(report: Report, change_seqs: list[int]) -> None:
    cells = report.cells
    if change_seqs != [cell.head.change_seq for cell in cells] or len(set(cells)) < len(cells):
        raise violation("a result builds on a state that is not the Cell's latest")
    stops = report.stops
    for cell, count in zip(cells, report.counts, strict=True):
        if count >= cell.flying and (count > cell.flying or (stops and cell in stops and stops[cell].kind in FAILURES)):
            raise violation("a result covers more inputs than were sent")


def _keep_runs(report: Report, kept: list[bool]) -> None:
    spans = compress(pairwise(accumulate(report.counts, initial=0)), kept)
    inputs = [index for start, end in spans for index in range(start, end)]
    report.counts = list(compress(report.counts, kept))
    report.rejections = {new: report.rejections[old] for new, old in enumerate(inputs) if old in report.rejections}
    report.change_ends, changes = _select(report.change_ends, inputs)
    report.value_ends, values = _select(report.value_ends, inputs)
    report.changes = [report.changes[index] for index in changes]
    report.values = [report.values[index] for index in values]
    report.ports = report.ports and [report.ports[index] for index in values]


def _select(ends: list[int], inputs: list[int]) -> tuple[list[int], list[int]]:
    """New ends for just those inputs, and the indexes of their items."""
    spans = [range(ends[index], ends[index + 1]) for index in inputs]
    return list(accumulate(map(len, spans), initial=0)), [item for span in spans for item in span]
