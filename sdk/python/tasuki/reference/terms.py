"""Stores values of no declared type: JSON data as itself, and other built-in values under a `_tag`."""

import math
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from tasuki.state.records import TAG, is_model
from tasuki.state.scalars import scalar
from tasuki.state.shape import Misfit, Shape, describe
from tasuki_proto import limits

_BARE = {kind: shape for kind in (type(None), bool, int, str) if (shape := scalar(kind))}
_TAGGED = {
    kind.__name__: (kind, shape)
    for kind in (float, bytes, Decimal, UUID, date, time, datetime, timedelta)
    if (shape := scalar(kind))
}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, type] = {kind.__name__: kind for kind in (dict, Counter, OrderedDict)}
_FACTORIES: dict[str, Any] = {
    kind.__name__: kind for kind in (bool, int, float, str, Decimal, list, set, dict, Counter, deque)
}
# No annotation keeps these as they are: `dict[str, int]` would bring a Counter back as a dict.
SPECIAL = (Counter, OrderedDict, defaultdict, deque)


class Terms(Shape):
    """Goes by exact types, because any other subclass would come back as something else."""

    def __init__(self, where: str) -> None:
        self.where = where

    def dump(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind in _BARE:
            return _BARE[kind].dump(value, depth)
        if kind is float and math.isfinite(value):
            return value
        tagged, shape = _TAGGED.get(kind.__name__, (None, self))
        if kind is tagged:
            return {TAG: kind.__name__, "value": shape.dump(value, depth)}
        depth = self.descend(depth)
        if kind is dict and TAG not in value and all(type(key) is str for key in value):
            return {self.dump(key, depth): self.dump(item, depth) for key, item in value.items()}
        if kind is list:
            return [self.dump(item, depth) for item in value]
        if kind in _COLLECTIONS.values():
            return {TAG: kind.__name__, "value": [self.dump(item, depth) for item in value]}
        if kind in _MAPPINGS.values():
            return {TAG: kind.__name__, "value": self._pairs(value, depth)}
        if kind is deque:
            return {TAG: "deque", "value": [self.dump(item, depth) for item in value], "maxlen": value.maxlen}
        if kind is defaultdict:
            if value.default_factory not in _FACTORIES.values():
                raise Misfit(f"holds a defaultdict whose factory is not one of {', '.join(_FACTORIES)}")
            return {TAG: "defaultdict", "value": self._pairs(value, depth), "factory": value.default_factory.__name__}
        raise Misfit(f"has no declared type, so it takes only built-in values, not {describe(value)}")

    def _pairs(self, mapping: dict[Any, Any], depth: int) -> list[Any]:
        return [[self.dump(key, depth), self.dump(item, depth)] for key, item in mapping.items()]

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        if type(data) is list:
            return [self.load(item, None, depth) for item in data]
        if type(data) is not dict:
            return data
        tag = data.get(TAG)
        if tag is None:
            return {key: self.load(item, None, depth) for key, item in data.items()}
        if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict(self.load(data["value"], None, depth)))
        if tag == "defaultdict":
            return defaultdict(_FACTORIES[data["factory"]], self.load(data["value"], None, depth))
        if tag == "deque":
            return deque(self.load(data["value"], None, depth), data["maxlen"])
        if tag == "object":
            return self.load(data["value"], None, depth)
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](self.load(data["value"], None, depth))
        if tag in _TAGGED:
            return _TAGGED[tag][1].load(data["value"], None, depth)
        raise Misfit(f"has no declared type, but holds a {tag!r}")


class Attributes(Terms):
    """An instance of an ordinary class, as its attributes. The tag keeps it from being read as a declared record."""

    def __init__(self, first: Any, where: str) -> None:
        self.cls: Any = type(first)
        self.where, self._terms = where, Terms(where)
        self._names = set(attributes(first))

    def dump(self, value: Any, depth: int) -> Any:
        if type(value) is not self.cls:
            raise Misfit(f"began as a {self.cls.__name__} and is now {describe(value)}")
        found = attributes(value)
        if lost := self._names - found.keys():
            raise Misfit(f"has lost its attribute {min(lost)!r}, which a restore would bring back")
        return {TAG: "object", "value": self._terms.dump(found, depth)}

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        return self.build(self.stored(data))

    def stored(self, data: Any) -> Any:
        if type(data) is not dict or data.get(TAG) != "object":
            raise Misfit(f"was not stored as the attributes of a {self.cls.__name__}")
        return self._terms.load(data, None, 0)

    def completed(self, given: Any, first: Any) -> Any:
        """An attribute that is not given is as in `first`, unless an unknown one suggests that it was renamed."""
        if not isinstance(given, dict):
            raise Misfit(f"expects the attributes of a {self.cls.__name__}, not {describe(given)}")
        defaults = attributes(first)
        if (missing := defaults.keys() - given.keys()) and (unknown := given.keys() - defaults.keys()):
            raise Misfit(f"lacks {min(missing)!r} and has {min(unknown)!r}, which a new {self.cls.__name__} does not")
        return self.build(defaults | given)

    def build(self, given: dict[str, Any]) -> Any:
        value: Any = self.cls.__new__(self.cls)
        for name, item in given.items():
            object.__setattr__(value, name, item)
        return value


def is_ordinary(value: object) -> bool:
    """Whether its attributes are all there is to it."""
    kind: Any = type(value)
    return kind is SimpleNamespace or (kind.__new__ is object.__new__ and kind not in (object, UUID))


def attributes(value: object) -> dict[str, Any]:
    found: Any = object.__getstate__(value)
    own, slots = found if isinstance(found, tuple) else (found, {})
    return {**(own or {}), **slots}


def shown(value: Any, depth: int = 0) -> Any:
    """The value with deques as lists and ordinary objects as dicts, for a reader who wants plain JSON."""
    if depth > limits.NESTING:
        return value
    if isinstance(value, dict):
        return {key: shown(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return [shown(item, depth + 1) for item in value]
    return shown(attributes(value), depth) if is_ordinary(value) and not is_model(type(value)) else value
