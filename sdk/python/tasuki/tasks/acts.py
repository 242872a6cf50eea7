"""What both a Cell and a task's commit can do to tasks, as the controller is told it."""

from typing import Any

from tasuki import texts, values
from tasuki.tasks import kinds
from tasuki_proto.v1 import task_pb2 as pb


def start(what: pb.ActKind.ValueType, kind: object, input: object, id: str, background: bool) -> tuple[pb.Act, Any]:
    """With the type of the task's result."""
    name, version, body, result_type = kinds.prepare_start(kind, input)
    id = texts.checked(id, "a task's id")
    return pb.Act(kind=what, id=id, name=name, value=body, version=version, background=bool(background)), result_type


def signal(id: str, name: str, payload: object, dedupe_id: str | None) -> pb.Act:
    return pb.Act(
        kind=pb.ACT_KIND_SIGNAL,
        id=texts.checked(id, "a task's id"),
        name=texts.checked(name, "a signal's name"),
        value=values.encode(payload, what="a signal's payload"),
        dedupe_id=texts.optional(dedupe_id, "a dedupe_id"),
    )


def abort(id: str) -> pb.Act:
    return pb.Act(kind=pb.ACT_KIND_ABORT, id=texts.checked(id, "a task's id"))
