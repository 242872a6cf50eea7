"""Stores values of no declared type: JSON data as itself, and other built-in values under a `_tag`."""

import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from tasuki.state.records import TAG
from tasuki.state.scalars import scalar
from tasuki.state.shape import Misfit, Shape, describe

_BARE = {kind: shape for kind in (type(None), bool, int, str) if (shape := scalar(kind))}
_TAGGED = {
    kind.__name__: (kind, shape)
    for kind in (float, bytes, Decimal, UUID, date, time, datetime, timedelta)
    if (shape := scalar(kind))
}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}


class Terms(Shape):
    """Goes by exact types, because a subclass such as `defaultdict` would come back as something else."""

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
        if kind is dict:
            if TAG not in value and all(type(key) is str for key in value):
                return {self.dump(key, depth): self.dump(item, depth) for key, item in value.items()}
            return {TAG: "dict", "value": [[self.dump(k, depth), self.dump(v, depth)] for k, v in value.items()]}
        if kind is list:
            return [self.dump(item, depth) for item in value]
        if kind in _COLLECTIONS.values():
            return {TAG: kind.__name__, "value": [self.dump(item, depth) for item in value]}
        raise Misfit(f"has no declared type, so it takes only built-in values, not {describe(value)}")

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        if type(data) is list:
            return [self.load(item, None, depth) for item in data]
        if type(data) is not dict:
            return data
        tag = data.get(TAG)
        if tag is None:
            return {key: self.load(item, None, depth) for key, item in data.items()}
        if tag == "dict":
            return dict(self.load(data["value"], None, depth))
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](self.load(data["value"], None, depth))
        if tag in _TAGGED:
            return _TAGGED[tag][1].load(data["value"], None, depth)
        raise Misfit(f"has no declared type, but holds a {tag!r}")


class Attributes(Terms):
    """An instance of an ordinary class, as its `__dict__`."""

    def __init__(self, cls: type, where: str) -> None:
        self.cls, self.where, self._terms = cls, where, Terms(where)

    def dump(self, value: Any, depth: int) -> Any:
        if type(value) is not self.cls:
            raise Misfit(f"began as a {self.cls.__name__} and is now {describe(value)}")
        return self._terms.dump(vars(value), depth)

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        value: Any = object.__new__(self.cls)
        vars(value).update(self._terms.load(data, None, depth))
        return value
