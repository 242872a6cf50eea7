"""The promises about one run."""

from collections.abc import Callable

import msgspec

from tasuki_controller.core.run_records import RunStatus, StepKind
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.sagas import values
from tasuki_testkit.simulator.sagas.model import ACTIONS, RunModel
from tasuki_testkit.simulator.sagas.plan import COMPENSATE, RECONCILE, RUN
from tasuki_testkit.simulator.sagas.tasklets import visit_of


def each_call_commits_once(run: RunModel) -> None:
    visits = [commit.call.visit for commit in run.commits]
    require(len(set(visits)) == len(visits), "each input and each hook commits once", run.saga)
    for commit in run.commits:
        call, step = commit.call, commit.step
        rivals = [other for other in run.calls if other.visit == call.visit]
        last = max(rivals, key=lambda other: (other.execution.lease, other.execution.id), default=None)
        require(call is last and not call.execution.raised, "only the last attempt commits", run.saga, call, rivals)
        told = step.node, step.key or "", ACTIONS[step.kind], list(map(msgspec.json.decode, step.values))
        done = call.node, call.execution.key, call.action, [value for _, value in call.emitted]
        require(told == done, "the history has what each call emitted", run.saga, told, done)


def stages_take_what_was_released(run: RunModel) -> None:
    for call in run.calls:
        if call.action == RUN:
            due = run.stages[call.node].due.get(call.visit) if call.node in run.stages else None
            require(
                due and call.step >= due.after, "a stage starts when those before it have completed", run.saga, call
            )
            given = call.argument, call.inputs
            require(due and given == (due.argument, due.inputs), "a stage takes what was released", call, given, due)


def what_started_settles(run: RunModel) -> None:
    committed = {commit.call.visit for commit in run.commits}
    doubted = {visit_of(step.node, RUN, values.uid_of(value), step.key) for value, step in run.doubts}
    is_apart = len(doubted) == len(run.doubts) and not committed & doubted
    require(is_apart, "an input settles once", run.saga)
    for call in run.calls:
        if call.action == RUN and call.trouble != "refused":
            is_settled = call.visit in committed or call.visit in doubted
            require(is_settled, "an input that a handler has seen commits or is in doubt", run.saga, call)


def the_outcome_is_deserved(run: RunModel) -> None:
    record, failure = run.record, run.record.failure
    status = RunStatus.COMPENSATED if failure else RunStatus.COMPLETED
    require(record.status == status and record.ended_ms, "every run ends", run.saga)
    if failure is None:
        is_whole = len(run.stages) == len(run.graph.stages) and all(each.is_complete for each in run.stages.values())
        require(is_whole, "a run completes only when every stage has", run.saga)
        require(not any(map(run.is_silent, run.stages)), "a stage that emits nothing fails its run", run.saga)
    elif failure.code == "run.no_output":
        require(failure.node and run.is_silent(failure.node), "only a silent stage is run.no_output", run.saga)
    elif failure.code == "run.deadline":
        is_late = record.deadline_ms is not None and record.deadline_ms <= (record.ended_ms or 0)
        require(is_late, "a deadline is never early", run.saga)
    elif failure.code != "run.cancelled":
        stage = run.stages.get(failure.node or "")
        # `cells_for` may have failed for an input that was going nowhere.
        require(stage and (stage.has_unrouted or not stage.is_complete), "a run fails at a stage that did", run.saga)
    if failure is None and record.deadline_ms is not None:
        require((record.ended_ms or 0) < record.deadline_ms, "no run completes past its deadline", run.saga)


def hooks_undo_in_reverse(run: RunModel) -> None:
    hooks = run.hooks() if run.record.failure else []
    commits = iter(commit for commit in run.commits if commit.call.action != RUN)
    # When each hook committed or was skipped, after when the last input settled.
    marks, done = [0], []
    for step, durable in zip(run.saga.steps, run.saga.durable, strict=True):
        if step.kind in (StepKind.COMPENSATED, StepKind.RECONCILED):
            call = next(commits).call
            done.append((call.node, call.action, step.key))
            marks.append(durable)
        elif step.kind == StepKind.SKIPPED and (failure := step.failure):
            done.append(
                (failure.node or "", RECONCILE if failure.hook == pb.HOOK_RECONCILE else COMPENSATE, failure.key)
            )
            marks.append(durable)
        else:
            require(not done, "hooks wait until all inputs have settled", run.saga)
            marks[0] = durable
    wanted = [(node, name.partition(" ")[0], due.key) for (node, name), due in hooks]
    require(sorted(map(str, done)) == sorted(map(str, wanted)), "each Cell is undone once", run.saga, done, wanted)
    require(done == wanted, "reconciles come first, then the reverse of completion order", run.saga, done, wanted)
    places = {visit: (place, due) for place, (visit, due) in enumerate(hooks)}
    for call in run.calls:
        if call.action != RUN:
            require(call.visit in places, "a hook runs only where there is something to undo", run.saga, call)
            place, due = places[call.visit]
            require(call.step >= marks[place], "hooks run one at a time", run.saga, call, marks)
            given = call.argument, call.inputs
            require(given == (due.argument, due.inputs), "a hook gets what its Cell committed", call, given, due)


CHECKS: list[Callable[[RunModel], None]] = [
    each_call_commits_once,
    stages_take_what_was_released,
    what_started_settles,
    the_outcome_is_deserved,
    hooks_undo_in_reverse,
]
