"""Between Cells and tasks: what a Cell's input does to tasks, and the answers to tasks' calls of relays."""

from bisect import bisect_right
from itertools import accumulate

from tasuki_controller.core import outbox, reports
from tasuki_controller.core.letter_records import CallAnswer
from tasuki_controller.core.model import Node, World
from tasuki_controller.core.records import Answer
from tasuki_controller.core.reports import Report
from tasuki_controller.core.task_records import Cause, Status
from tasuki_controller.core.tasks import acts, creation, forwarding, ledger, lifecycle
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
                acts.check(world, act, found, made.setdefault(run, {}), signalled, by_cell=True)
                if act.kind == pb.ACT_KIND_START and kinds.get(act.id, act.name) != act.name:
                    raise creation.conflict(act.id)
        except TasukiError as error:
            cuts[run] = item - starts[run], error
        else:
            kinds.update((act.id, act.name) for act in report.acts[item] if act.kind == pb.ACT_KIND_START)
    if cuts:
        reports.cut_short(report, cuts)


def perform(world: World, node: Node, report: Report) -> None:
    starts = list(accumulate(report.counts, initial=0)) if world.meta.shards > 1 else None
    for item in sorted(report.acts):
        sender = starts and f"cell:{node.relay.name}/{node.name}/{report.cells[bisect_right(starts, item) - 1].key}"
        for act in report.acts[item]:
            if not (sender and forwarding.forward(world, act, sender)):
                acts.perform_here(world, act, None)


def answer_calls(world: World) -> None:
    answers, world.call_answers = world.call_answers, []
    ledger.find(world, [id for id, _, shard in answers if shard is None])
    for id, answer, shard in answers:
        if shard is None:
            answer_call(world, id, answer)
        else:
            outbox.post(world, shard, CallAnswer(id, answer))


def answer_call(world: World, id: str, answer: Answer) -> None:
    task = ledger.get(world, id)
    if task is None or task.record.ending or not task.record.relay:
        return
    if answer.code:
        status = Status.ABORTED if task.record.abort else Status.FAILED
        lifecycle.decide(world, task, status, error=Cause(answer.code, answer.message))
    else:
        lifecycle.decide(world, task, Status.COMPLETED, b"[%b]" % b",".join(answer.values))
