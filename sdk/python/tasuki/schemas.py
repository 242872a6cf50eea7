"""The JSON Schema of an input type, which tells the controller how to spell keys and the CLI how to read files."""

import dataclasses
import types
import typing
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import inspect

from tasuki.values import is_model, is_task_id

Schema = dict[str, Any]

_FORMATS = {inspect.DateTimeType: "date-time", inspect.TimeType: "time"}


def json_schema(kind: Any) -> str:
    """Raises `TypeError` for a type that cannot be read from JSON, and `NameError` for one that is not complete."""
    if is_model(kind):
        return msgspec.json.encode(_model_schema(kind)).decode()
    model_definitions: Schema = {}

    def describe(custom: Any) -> Schema:
        if custom is object:
            # msgspec takes an empty schema for none.
            return {"title": "any value"}
        if is_task_id(custom):
            return {"type": "string"}
        if not is_model(custom):
            raise TypeError(f"{custom.__name__} cannot be read from JSON")
        schema = _model_schema(custom)
        model_definitions.update(schema.pop("$defs", {}))
        return schema

    root = msgspec.json.schema(kind, schema_hook=describe)
    _mark_times(inspect.type_info(kind), root, root.get("$defs", {}), set())
    if model_definitions:
        root["$defs"] = model_definitions | root.get("$defs", {})
    return msgspec.json.encode(root, enc_hook=str).decode()


def _model_schema(model: Any) -> Schema:
    model.model_rebuild()
    try:
        return dict(model.model_json_schema())
    except RuntimeError as error:
        raise TypeError(str(error).partition("\n")[0]) from None


def json_path(kind: Any, path: list[str]) -> Iterator[str]:
    """A path of Python names, as JSON spells it."""
    for name in path:
        name, kind = next(_fields_named(kind, name), (name, None))
        yield name


def _fields_named(kind: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The JSON name and the type of this field, in each form that `kind` can take."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    cls = origin or kind
    if origin in (Annotated, typing.Union, types.UnionType):
        for member in arguments[:1] if origin is Annotated else arguments:
            yield from _fields_named(member, name)
    elif is_model(cls):
        if field := cls.model_fields.get(name):
            yield field.validation_alias if isinstance(field.validation_alias, str) else name, field.annotation
    elif isinstance(cls, type) and issubclass(cls, msgspec.Struct):
        yield from ((field.encode_name, field.type) for field in msgspec.structs.fields(kind) if field.name == name)
    elif dataclasses.is_dataclass(cls) or hasattr(cls, "__required_keys__"):
        if hint := typing.get_type_hints(cls).get(name):
            yield name, hint
    elif len(arguments) == 2:
        yield name, arguments[1]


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
