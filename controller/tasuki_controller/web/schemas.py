"""JSON Schemas of the bodies, for the OpenAPI document."""

from tasuki_controller.web.parameters import Schema

ANY: Schema = {}
TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
INTEGER: Schema = {"type": "integer"}
LIST: Schema = {"type": "array", "items": ANY}
OBJECT: Schema = {"type": "object"}


def record(optional: dict[str, Schema] | None = None, /, **required: Schema) -> Schema:
    return OBJECT | {"properties": required | (optional or {}), "required": list(required)}


def nullable(**fields: Schema) -> dict[str, Schema]:
    return {name: {"anyOf": [schema, {"type": "null"}]} for name, schema in fields.items()}


ERROR = record(code=TEXT, message=TEXT)
RUN = record(
    {"outputs": LIST, "error": ERROR, "history": LIST, "in_doubt": LIST, "skipped": LIST} | nullable(stuck=OBJECT),
    id=TEXT,
    status=TEXT | {"enum": ["running", "unwinding", "stuck", "completed", "compensated"]},
    started_at_ms=INTEGER,
)
OUTCOME = record({"result": ANY, "error": ERROR}, id=TEXT, status=TEXT)
TASK = record(
    {"input": ANY, "checkpoint": ANY} | nullable(waiting=OBJECT, blocked=ERROR, error=ERROR, outcome=OUTCOME),
    id=TEXT,
    kind=TEXT,
    status=TEXT,
)
