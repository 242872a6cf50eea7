"""Between Cells and tasks: what a Cell's input does to tasks, and the answers to tasks' calls of relays."""

from bisect import bisect_right
from itertools import accumulate

from tasuki_controller.core import reports
from tasuki_controller.core.model import World
from tasuki_controller.core.reports import Report
from tasuki_controller.core.task_records import Cause, Status
from tasuki_controller.core.tasks import acts, creation, ledger, lifecycle
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb


def check(world: World, report: Report) -> None:
    """Cut each run short at the first item with an act that cannot be done, which then fails for good."""
    starts = list(accumulate(report.counts, initial=0))
    found = acts.load(world, [act for item_acts in report.acts.values() for act in item_acts])
    # A run may yet be cut short for its timers, so no run counts on what another makes.
    made: dict[int, acts.Made] = {}
    signalled: acts.Signalled = {}
    # By id, the kind of each task that is being started. Of two runs that differ on it, the later fails.
    kinds: dict[str, str] = {}
    cuts: dict[int, tuple[int, TasukiError]] = {}
    for item in sorted(report.acts):
        run = bisect_right(starts, item) - 1
        if run in cuts:
            continue
        try:
            for act in report.acts[item]:
                acts.check(world, act, found, made.setdefault(run, {}), signalled)
                if act.kind == pb.ACT_KIND_START and kinds.get(act.id, act.name) != act.name:
                    raise creation.conflict(act.id)
        except TasukiError as error:
            cuts[run] = item - starts[run], error
        else:
            kinds.update((act.id, act.name) for act in report.acts[item] if act.kind == pb.ACT_KIND_START)
    if cuts:
        reports.cut_short(report, cuts)


def perform(world: World, report: Report) -> None:
    for item in sorted(report.acts):
        for act in report.acts[item]:
            acts.perform(world, act, None)


def answer_calls(world: World) -> None:
    answers, world.call_answers = world.call_answers, []
    for (_, answer), task in zip(answers, ledger.find(world, [id for id, _ in answers]), strict=True):
        if task is None or task.record.ending or not task.record.relay:
            continue
        if answer.code:
            status = Status.ABORTED if task.record.abort else Status.FAILED
            lifecycle.decide(world, task, status, error=Cause(answer.code, answer.message))
        else:
            lifecycle.decide(world, task, Status.COMPLETED, b"[%b]" % b",".join(answer.values))
