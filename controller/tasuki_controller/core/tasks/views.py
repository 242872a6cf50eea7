"""A task as clients see it: the JSON that `GetTaskResponse` describes."""

from typing import Any

import msgspec

from tasuki_controller.core.model import Task, World
from tasuki_controller.core.runs.views import readable
from tasuki_controller.core.task_records import CHECKPOINT, ENDING_VALUE, INPUT, Cause, Status, Trouble
from tasuki_controller.core.tasks import conversations, ledger, parking
from tasuki_proto.v1 import task_pb2 as pb

STATUS_NAMES = [status.name.lower() for status in Status]

_encode = msgspec.json.Encoder().encode


def outcome(world: World, task: Task) -> bytes:
    ending = task.record.ending
    assert ending is not None
    value = msgspec.Raw(ledger.fetch(world, task, ENDING_VALUE, ending.value) or b"null")
    if ending.error is None:
        return _encode({"id": task.record.id, "status": STATUS_NAMES[ending.status], "result": value})
    error = {"code": ending.error.code, "message": ending.error.message, "data": value}
    return _encode({"id": task.record.id, "status": STATUS_NAMES[ending.status], "error": error})


def status(task: Task) -> str:
    return "running" if task.reservation else STATUS_NAMES[task.record.status]


def whole(world: World, task: Task) -> bytes:
    record, trouble = task.record, task.record.trouble or Trouble()
    return _encode(
        {
            "id": record.id,
            "kind": task.kind.name,
            "version": record.version,
            "conversation_id": conversations.id_of(task),
            "owner": record.owner or None,
            "background": record.background,
            "input": _input(ledger.fetch(world, task, INPUT, record.input)),
            "checkpoint": readable(ledger.fetch(world, task, CHECKPOINT, record.checkpoint) or b"null"),
            "status": status(task),
            "abort_requested": record.abort > 0,
            "started_at_ms": record.started_ms,
            "ended_at_ms": (record.ending and record.ending.at_ms) or None,
            "failed_attempts": trouble.attempts,
            "live_children": record.live_children,
            "waiting": waiting(world, task),
            "blocked": _cause(trouble.blocked),
            "error": _cause(trouble.error),
            "outcome": msgspec.Raw(outcome(world, task)) if record.ending else None,
        }
    )


def _input(body: bytes) -> msgspec.Raw | str:
    """As text, if it is not JSON that a client could read."""
    try:
        msgspec.json.decode(body)
    except (ValueError, RecursionError):
        return body.decode(errors="replace")
    return msgspec.Raw(body)


def _cause(cause: Cause | None) -> dict[str, str] | None:
    return {"code": cause.code, "message": cause.message} if cause else None


def waiting(world: World, task: Task) -> dict[str, Any] | None:
    record, kind = task.record, task.kind
    if task.reservation or record.status == Status.BLOCKED or ledger.has_ended(task):
        return None
    if record.status == Status.PENDING:
        if not kind.posts:
            return {"on": "host"}
        if kind.is_at_max_running:
            return {"on": "max_running"}
        return {"on": "max_starts_per_second" if kind.throttled and record.checkpoint == b"" else "slot"}
    if record.trouble and record.trouble.retry_ms is not None:
        return {"on": "retry", "until_ms": record.trouble.retry_ms}
    if record.relay:
        return {"on": "relay", "names": [record.relay]}
    if (wait := parking.parked_at(task, record.step)) is None:
        return {"on": "children", "remaining": record.live_children}
    on = {pb.NEXT_KIND_SLEEP: "sleep", pb.NEXT_KIND_RECEIVE: "signal"}.get(pb.NextKind.ValueType(wait.kind), "tasks")
    return {"on": on, "until_ms": wait.until_ms, "names": parking.names(world, task)[:100], "remaining": wait.remaining}
