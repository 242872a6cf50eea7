"""A run as clients see it: the JSON that `GetRunResponse` describes."""

from typing import Any

import msgspec

from tasuki_controller.core.model import Run
from tasuki_controller.core.records import Answer
from tasuki_controller.core.run_records import Failure, RunStatus, Step, StepKind
from tasuki_controller.core.runs import unwinding, values
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb

STATUS_NAMES = [status.name.lower() for status in RunStatus]

_ACTIONS = {StepKind.RAN: "run", StepKind.COMPENSATED: "compensate"}
_encode = msgspec.json.Encoder().encode


class _Entry(msgspec.Struct, gc=False):
    node: str
    key: str | None
    action: str
    outputs: list[msgspec.Raw]
    at_ms: int


def outcome(run: Run) -> bytes:
    return _encode(_fields(run))


def whole(run: Run) -> bytes:
    record = run.record
    more = {
        "input": readable(run.steps[0].values[0]),
        "deadline_at_ms": record.deadline_ms,
        "waiting_on": waiting_on(run),
    }
    return _encode(_fields(run) | more)


def too_large(json: bytes) -> TasukiError | None:
    """A run that passes its limit is undone, but what is in flight and its hooks still add to its history."""
    is_over = len(json) > limits.ANSWER_BYTES
    return limits.exceeded("the run, with its history,", len(json), limits.ANSWER_BYTES) if is_over else None


def waiting_on(run: Run) -> list[str]:
    if run.record.hooked:
        return [unwinding.plan(run)[run.record.undone].steps[0].node]
    return [name for name, stage in run.record.stages.items() if stage.open]


def as_call(run: Run, output: str) -> Answer:
    """How a call is answered: with values, or with why there are none."""
    record = run.record
    if record.failure is None:
        return Answer(values.released(run, run.wiring.outputs.get(output, {})))
    cause = record.failure
    where = "" if cause.node is None else f" at node {cause.node!r}"
    return Answer([], cause.code, f"run {record.id!r} is {STATUS_NAMES[record.status]}{where}: {cause.message}")


def _fields(run: Run) -> dict[str, Any]:
    record = run.record
    history = [
        _Entry(step.node, step.key, action, values.raw(step.values), step.at_ms)
        for step in run.steps
        if (action := _ACTIONS.get(step.kind))
    ]
    fields = {
        "id": record.id,
        "status": STATUS_NAMES[record.status],
        "started_at_ms": record.started_ms,
        "ended_at_ms": record.ended_ms,
        "history": history,
    }
    if record.status == RunStatus.COMPLETED:
        fields["outputs"] = values.raw(values.released(run, run.wiring.outputs.get("out", {})))
    elif record.failure:
        reconciled = {step.origin: step for step in run.steps if step.kind == StepKind.RECONCILED}
        fields |= {
            "error": _error(record.failure),
            "in_doubt": [_doubt(run, s, reconciled) for s in run.steps if s.kind == StepKind.DOUBTED],
            "stuck": record.stuck and _hook(record.stuck),
            "skipped": [_hook(step.failure) for step in run.steps if step.kind == StepKind.SKIPPED and step.failure],
        }
    return fields


def _error(failure: Failure) -> dict[str, Any]:
    return {"code": failure.code, "message": failure.message, "node": failure.node, "key": failure.key}


def _hook(failure: Failure) -> dict[str, Any]:
    action = "compensate" if failure.hook == pb.HOOK_COMPENSATE else "reconcile"
    return {"node": failure.node, "key": failure.key, "action": action, "error": _error(failure)}


def _doubt(run: Run, step: Step, reconciled: dict[str, Step]) -> dict[str, Any]:
    done = reconciled.get(step.origin)
    return {
        "node": step.node,
        "key": step.key,
        "input": readable(values.input_of(run, step)),
        "idempotency_key": step.origin,
        "error": step.failure and _error(step.failure),
        "reconciled": done is not None,
        "outputs": values.raw(done.values if done else []),
    }


def readable(body: bytes) -> msgspec.Raw | str:
    """A client may have sent anything."""
    try:
        return msgspec.json.decode(body.decode(), type=msgspec.Raw)
    except (ValueError, RecursionError):
        return body.decode(errors="replace")
