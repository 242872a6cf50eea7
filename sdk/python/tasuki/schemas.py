"""The JSON Schema of an input type, which tells the controller how to spell keys and the CLI how to read files."""

from typing import Any

import msgspec
from msgspec import inspect

from tasuki.values import is_model

Schema = dict[str, Any]

_FORMATS = {inspect.DateTimeType: "date-time", inspect.TimeType: "time"}


def json_schema(kind: Any) -> str:
    """Raises `TypeError` for a type that cannot be read from JSON."""
    if is_model(kind):
        return msgspec.json.encode(kind.model_json_schema()).decode()
    model_definitions: Schema = {}

    def describe(custom: Any) -> Schema:
        if not is_model(custom):
            raise TypeError(f"{custom.__name__} cannot be read from JSON")
        schema: Schema = custom.model_json_schema()
        model_definitions.update(schema.pop("$defs", {}))
        return schema

    root = msgspec.json.schema(Any if kind is object else kind, schema_hook=describe)
    _mark_times(inspect.type_info(kind), root, root.get("$defs", {}), set())
    if model_definitions:
        root["$defs"] = model_definitions | root.get("$defs", {})
    return msgspec.json.encode(root, enc_hook=str).decode()


def _mark_times(info: inspect.Type, schema: Schema, definitions: Schema, seen: set[tuple[int, int]]) -> None:
    """msgspec describes a datetime that may be naive as a bare string, which a file reader would take for text."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if (id(info), id(schema)) in seen:
        return
    seen.add((id(info), id(schema)))
    inner: list[tuple[inspect.Type, Schema]] = []
    if type(info) in _FORMATS and schema.get("type") == "string":
        schema.setdefault("format", _FORMATS[type(info)])
    elif isinstance(info, inspect.Metadata):
        inner = [(info.type, schema)]
    elif isinstance(info, inspect.UnionType):
        # A union has at most one member that is written as a string, so trying every pair marks only that one.
        inner = [(member, choice) for member in info.types for choice in schema.get("anyOf", ())]
    elif isinstance(info, inspect.StructType | inspect.DataclassType | inspect.TypedDictType):
        properties = schema.get("properties", {})
        inner = [
            (field.type, properties[field.encode_name]) for field in info.fields if field.encode_name in properties
        ]
    for part, part_schema in inner:
        _mark_times(part, part_schema, definitions, seen)
