"""The promises that span runs: about shared Cells, outputs, and what clients were told."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from tasuki_controller.core.run_records import StepKind
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit.simulator.history import History, require
from tasuki_testkit.simulator.sagas.clients import Request, Requests
from tasuki_testkit.simulator.sagas.model import RunModel
from tasuki_testkit.simulator.sagas.plan import COMPENSATE, RECONCILE, RUN, SagaPlan
from tasuki_testkit.simulator.sagas.tasklets import Call
from tasuki_testkit.simulator.scenario import Scenario


@dataclass(frozen=True, slots=True)
class Evidence:
    scenario: Scenario
    plan: SagaPlan
    history: History
    requests: Requests
    # By id.
    runs: dict[str, RunModel]


def states_are_what_committed(seen: Evidence) -> None:
    cells: dict[tuple[str, str], list[Call]] = {}
    for call in (commit.call for run in seen.runs.values() for commit in run.commits):
        if seen.scenario.nodes[call.node].stateful:
            cells.setdefault((call.node, call.execution.key), []).append(call)
    final = {(read.node, key): state for read in seen.history.state_reads for key, state in read.states.items()}
    for cell in {**final, **cells}:
        may_expire, state = seen.scenario.nodes[cell[0]].idle_seconds, list[Call]()
        for call in sorted(cells.get(cell, []), key=lambda call: (call.execution.lease, call.execution.id)):
            if may_expire and not call.execution.saw:
                unfinished = [each for each in state if seen.runs[each.run_id].saga.rests[-1] > call.step]
                require(not unfinished, "a Cell with a part in an unfinished run is not idle", call, unfinished)
                state = []
            ids = [each.execution.id for each in state]
            require(call.execution.saw == ids, "a handler gets the fold of what committed", call, call.execution, ids)
            state.append(call)
        is_whole = final.get(cell, []) == [each.execution.id for each in state] or (may_expire and cell not in final)
        require(is_whole, "a state is the fold of what committed", cell, final.get(cell), state)


def outputs_have_completed_runs(seen: Evidence) -> None:
    for name in seen.scenario.outputs:
        wanted = Counter(
            (key, msgspec.json.encode(value))
            for run in seen.runs.values()
            if run.record.failure is None
            for key, value in run.released(run.graph.outputs[name])
        )
        got = Counter(seen.history.outputs[name].values())
        require(got == wanted, "outputs have the values of completed runs, once", name, got - wanted, wanted - got)


def idempotency_keys_are_stable(seen: Evidence) -> None:
    by_subject: dict[tuple[str, str], str] = {}
    for call in (call for run in seen.runs.values() for call in run.calls):
        subject = call.node, call.visit[1].replace(RECONCILE, RUN, 1)
        key = by_subject.setdefault(subject, call.execution.idempotency_key)
        require(key == call.execution.idempotency_key, "attempts and their reconcile share an idempotency key", call)
    require(len(set(by_subject.values())) == len(by_subject), "idempotency keys differ between inputs and hooks")


def drains_wait_for_runs(seen: Evidence) -> None:
    for asked, answered in seen.history.drains:
        for saga in (run.saga for run in seen.runs.values()):
            is_fair = saga.durable[0] >= asked or saga.rests[0] <= answered
            require(is_fair, "a drain waits until each run has ended or is stuck", saga, asked, answered)


def only_requests_cancel_and_skip(seen: Evidence) -> None:
    for id, run in seen.runs.items():
        failure, answers = run.record.failure, seen.requests.cancels.get(id)
        require(
            not failure or failure.code != "run.cancelled" or answers is not None, "a cancel is asked for", run.saga
        )
        require(set(answers or ()) <= {failure is not None}, "a cancel says whether the run is undone", run.saga)
        skipped = sum(step.kind == StepKind.SKIPPED for step in run.saga.steps)
        require(skipped == seen.requests.skips.get(id, 0), "each request to skip skips one hook", run.saga)


def each_input_is_one_run(seen: Evidence) -> None:
    by_uid = {run.saga.input["uid"]: run for run in seen.runs.values()}
    require(len(by_uid) == len(seen.runs), "an input starts one run")
    deadlines: dict[str, list[float | None]] = {}
    for request in seen.requests.submits:
        found = [seen.runs.get(id) if id else by_uid.get(value["uid"]) for id, value in request.inputs]
        runs = list(filter(None, found))
        require(len(runs) == len(found), "an acknowledged input has a run", request)
        if any(value and value != run.saga.input for (_, value), run in zip(request.inputs, runs, strict=True)):
            require(request.error == "input.id_conflict", "an id with another payload is refused", request)
        else:
            _check_answer(seen, request, runs[0])
        for run in runs:
            deadlines.setdefault(run.record.id, []).append(request.deadline_seconds or seen.plan.deadline_seconds)
    for id, run in seen.runs.items():
        at_ms = run.record.deadline_ms
        seconds = at_ms and (at_ms - 1 - run.record.started_ms) / 1000
        require(seconds in deadlines.get(id, []), "a run has a request, and the deadline of that", run.saga, seconds)


def _check_answer(seen: Evidence, request: Request, run: RunModel) -> None:
    answer = list(map(msgspec.json.decode, request.answer or []))
    if request.verb not in (pb.VERB_CALL, pb.VERB_RUN, pb.VERB_WAIT_RUN):
        require(not request.error, "a send is accepted", request)
    elif request.error == "run.not_found":
        is_early = request.verb == pb.VERB_WAIT_RUN and request.asked_step <= run.saga.durable[0]
        require(is_early or seen.plan.retention_seconds is not None, "a run is found while it is kept", request)
    elif request.verb == pb.VERB_CALL:
        wanted = (run.record.failure.code, []) if run.record.failure else ("", run.output(request.output))
        require((request.error, answer) == wanted, "a call gets its run's values, or its error", request, wanted)
    else:
        is_outcome = len(answer) == 1 and answer[0]["status"] not in ("running", "unwinding")
        require(is_outcome and answer[0]["id"] == run.record.id, "a wait gets its run's outcome", request)
        _check_view(answer[0], run)


def views_are_true(seen: Evidence) -> None:
    for view in seen.requests.views:
        run = seen.runs[view["id"]]
        require(view["input"] == run.saga.input, "a run shows its input", view)
        _check_view(view, run)


def _check_view(view: dict[str, Any], run: RunModel) -> None:
    failure, has_ended = run.record.failure, view["ended_at_ms"] is not None
    shown = [(each["node"], each["key"], each["action"], each["outputs"]) for each in view["history"]]
    history = [
        (commit.call.node, commit.step.key, commit.call.action, [value for _, value in commit.call.emitted])
        for commit in run.commits
        if commit.call.action in (RUN, COMPENSATE)
    ]
    require(shown == history[: None if has_ended else len(shown)], "an outcome has the run's history", view, history)
    outputs = run.output("out") if has_ended and not failure else None
    require(view.get("outputs") == outputs, "only a completed run shows outputs, and all of them", view, outputs)
    if has_ended:
        told = view["status"], view.get("error", {}).get("code")
        require(told == (run.record.status.name.lower(), failure and failure.code), "a run has one outcome", view)
        doubts = [(each["node"], each["key"], each["input"]) for each in view.get("in_doubt", [])]
        wanted = [(step.node, step.key, value) for value, step in run.doubts]
        require(doubts == wanted, "an outcome lists what is in doubt", view, wanted)


CHECKS: list[Callable[[Evidence], None]] = [
    states_are_what_committed,
    outputs_have_completed_runs,
    idempotency_keys_are_stable,
    drains_wait_for_runs,
    only_requests_cancel_and_skip,
    each_input_is_one_run,
    views_are_true,
]
