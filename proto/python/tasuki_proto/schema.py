"""What an input's JSON Schema says of its fields, such as how a key is spelt."""

from collections.abc import Sequence
from enum import Enum
from functools import reduce
from operator import getitem
from typing import Any

import msgspec

Schema = dict[str, Any]

_UNREADABLE = AttributeError, KeyError, TypeError, RecursionError, msgspec.DecodeError


class KeyType(Enum):
    TEXT = "text"
    INTEGER = "integer"
    BOOLEAN = "boolean"
    UUID = "uuid"


def key_type(input_schema: str, path: Sequence[str]) -> KeyType:
    """Raises `ValueError` when the schema shows that no input can have a key at `path`."""
    try:
        root = msgspec.json.decode(input_schema or "{}", type=Schema)
        found = _choices(root, [root])
        for name in path:
            found = _fields(root, found, name)
        types = {_spelling(schema) for schema in found}
    except _UNREADABLE as error:
        raise ValueError(f"the input's JSON Schema cannot be read: {error!r}") from None
    return types.pop() if len(types) == 1 else KeyType.TEXT


def takes_fields(input_schema: str, names: Sequence[str]) -> bool:
    """False only when the schema shows that no input can be an object with just these fields."""
    try:
        root = msgspec.json.decode(input_schema or "{}", type=Schema)
        objects = [each for each in _choices(root, [root]) if "object" in each.get("type", "object")]
        return any(set(each.get("required", ())) <= set(names) for each in objects)
    except _UNREADABLE:
        return True


def _choices(root: Schema, schemas: list[Schema]) -> list[Schema]:
    """The alternatives that they allow, other than null. Each is met once, as references can double at every step."""
    found, seen, unread = list[Schema](), set[int](), schemas[::-1]
    while unread:
        if id(schema := unread.pop()) in seen:
            continue
        seen.add(id(schema))
        if "$ref" in schema:
            unread.append(reduce(getitem, schema["$ref"].split("/")[1:], root))
        elif members := schema.get("anyOf") or schema.get("oneOf"):
            unread += reversed(members)
        elif schema.get("type") != "null":
            found.append(schema)
    return found


def _fields(root: Schema, parents: list[Schema], name: str) -> list[Schema]:
    named: list[Schema] = []
    for parent in parents:
        extra = parent.get("additionalProperties")
        if name in parent.get("properties", ()):
            named.append(parent["properties"][name])
        elif "properties" not in parent and parent.get("type", "object") == "object":
            named.append(extra if isinstance(extra, dict) else {})
    found = _choices(root, named)
    if not found:
        known = ", ".join(field for parent in parents for field in parent.get("properties", ())) or "none"
        raise ValueError(f"the input has no field {name!r} (its fields: {known})")
    return found


def _spelling(schema: Schema) -> KeyType:
    kind = schema.get("type")
    if kind in ("array", "object", "number"):
        raise ValueError(f"the field is of type {kind}; a key is a string, an integer or a UUID")
    if kind == "integer" or ("enum" in schema and all(type(member) is int for member in schema["enum"])):
        return KeyType.INTEGER
    if kind == "boolean":
        return KeyType.BOOLEAN
    return KeyType.UUID if str(schema.get("format")).startswith("uuid") else KeyType.TEXT
