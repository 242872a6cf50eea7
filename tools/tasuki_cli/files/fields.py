"""Reduces the JSON Schemas of a relay's input types to what a reader needs: names, and the kind of each value."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

Schema = dict[str, Any]

_FORMATS = ("decimal", "date", "date-time", "time")


@dataclass(frozen=True)
class Field:
    kind: str = "string"  # A JSON Schema type, one of `_FORMATS`, "enum" or "integer-or-string".
    choices: tuple[Any, ...] = ()
    required: bool = False
    nullable: bool = False


class InputType:
    """One record feeds every first node, so it must satisfy all their types at once."""

    def __init__(self, schemas: Sequence[Schema]) -> None:
        members: dict[str, dict[int, list[Schema]]] = {}
        required: set[str] = set()
        wholes: list[Schema] = []
        others: list[Schema] = []
        for node, root in enumerate(schemas):
            options = _alternatives(root, root)
            objects = [option for option in options if option.get("type") == "object"]
            wholes += options
            if objects:  # A union needs only what all of its members need.
                required |= set.intersection(*(set(option.get("required", ())) for option in objects))
            for option in objects:
                others += _alternatives(option.get("additionalProperties"), root)
                for name, member in option.get("properties", {}).items():
                    members.setdefault(name, {}).setdefault(node, []).extend(_alternatives(member, root))
        self.fields = {name: _shared_field([*by_node.values()], name in required) for name, by_node in members.items()}
        self.other = _field(others, False)
        kinds = {option.get("type", "enum" if "enum" in option else None) for option in wholes} - {None, "null"}
        self.is_object = "object" in kinds
        # Set when the input is a scalar or a list, which has no names to match.
        self.whole = _field(wholes, True) if kinds and not self.is_object else None
        self.list_depth = max((_list_depth(root, root) for root in schemas), default=0)
        self._meanings: dict[tuple[object, str], list[str]] = {}
        for name, fold in product(self.fields, (_fold_case, _fold_words)):
            self._meanings.setdefault((fold, fold(name)), []).append(name)

    def match(self, name: str) -> str:
        """Respells a name as the field it means, if it means exactly one."""
        for fold in () if name in self.fields else (_fold_case, _fold_words):
            if len(found := self._meanings.get((fold, fold(name)), [])) == 1:
                return found[0]
        return name


def _fold_case(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _fold_words(name: str) -> str:
    return re.sub(r"[\s_.\-\u200b\ufeff]+", "", _fold_case(name))


def _alternatives(schema: Any, root: Schema, depth: int = 0) -> list[Schema]:
    """Flattens references and unions. `depth` ends types that refer to themselves."""
    if not isinstance(schema, dict) or depth > 8:
        return []
    if "$ref" in schema:
        inner = [root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {})]
    elif isinstance(schema.get("type"), list):
        inner = [{**schema, "type": name} for name in schema["type"]]
    elif not (inner := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or []):
        return [{**schema, "enum": [schema["const"]]} if "const" in schema else schema]
    shared = {"format": schema["format"]} if "format" in schema else {}
    return [shared | option for member in inner for option in _alternatives(member, root, depth + 1)]


def _list_depth(schema: Any, root: Schema, depth: int = 0) -> int:
    lists = [option for option in _alternatives(schema, root) if option.get("type") == "array" and depth < 4]
    items = [(option.get("prefixItems") or [option.get("items")])[0] for option in lists]
    return max((_list_depth(item, root, depth + 1) for item in items), default=depth)


def _shared_field(by_node: list[list[Schema]], required: bool) -> Field:
    """Where nodes disagree about a field, it stays text, which each one's decoder reads in its own way."""
    fields = [_field(options, required) for options in by_node]
    kinds = {field.kind for field in fields}
    kind = fields[0].kind if len(kinds) == 1 else "decimal" if kinds <= {"integer", "number", "decimal"} else "string"
    return Field(kind, fields[0].choices, required, all(field.nullable for field in fields))


def _field(options: list[Schema], required: bool) -> Field:
    kinds = {_kind(option) for option in options}
    choices = tuple(choice for option in options for choice in option.get("enum", ()))
    nullable = bool(kinds & {"null", "any"}) or None in choices
    kinds -= {"null", "any"}
    if kinds == {"integer", "string"}:
        kind = "integer-or-string"
    elif kinds == {"integer", "number"}:
        kind = "number"
    elif kinds == {"number", "string"}:  # How Pydantic describes a Decimal.
        kind = "decimal"
    else:
        kind = kinds.pop() if len(kinds) == 1 else "string"
    return Field(kind, choices, required, nullable)


def _kind(option: Schema) -> str:
    if "enum" in option:
        return "enum"
    is_formatted = option.get("type") == "string" and option.get("format") in _FORMATS
    return str(option["format"] if is_formatted else option.get("type", "any"))
