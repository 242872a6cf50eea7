"""Shapes that stand for one of several others: unions, `Any`, and a name used inside its own definition."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from tasuki.state.containers import DictShape, ListShape
from tasuki.state.records import TAG, RecordShape
from tasuki.state.scalars import Int, Str
from tasuki.state.shape import Misfit, Shape, describe, unsupported


class Forward(Shape):
    target: Shape

    def __init__(self, label: str) -> None:
        self.label = label

    def parts(self) -> Iterable[Shape]:
        return (self.target,)

    def dump(self, value: Any, depth: int) -> Any:
        return self.target.dump(value, depth)

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        return self.target.load(data, owner, depth)


class UnionShape(Shape):
    """A value is written bare when its kind of JSON tells which member it is, and otherwise with a `_tag`."""

    def __init__(self, members: list[Shape]) -> None:
        self.members = members
        self.label = " | ".join(member.label for member in members)
        self.native = all(member.exact is not None for member in members)
        self.by_type: dict[type, list[Shape]] = {}

    def parts(self) -> Iterable[Shape]:
        return self.members

    def finish(self) -> None:
        self.members = list(dict.fromkeys(_flatten(self)))
        if any(isinstance(member, JsonShape) for member in self.members):
            # `Any` covers these, and leaving them out saves tagging the objects in an `Any | None`.
            self.members = [member for member in self.members if member.exact is None]
        self.by_kind: dict[type, Shape] = {}
        self.by_tag: dict[str, Shape] = {}
        kinds = dict.fromkeys(kind for member in self.members for kind in member.kinds)
        for kind in kinds:
            rivals = [member for member in self.members if kind in member.kinds]
            bare = rivals[0] if len(rivals) == 1 else next((m for m in rivals if m.exact is kind), None)
            if bare is not None:
                self.by_kind[kind] = bare
            for member in rivals:
                if member is not bare:
                    self._tag(member)
        if self.by_tag:
            # Every object has to be a tagged one now, or a dict with the key `_tag` could pass for one.
            if dict in self.by_kind:
                self._tag(self.by_kind.pop(dict))
            kinds[dict] = None
        self.kinds = tuple(kinds)

    def _tag(self, member: Shape) -> None:
        if self.by_tag.setdefault(member.label, member) is not member:
            raise unsupported(self.where, f"is a union of two types named {member.label}", "Rename one")

    def dump(self, value: Any, depth: int) -> Any:
        candidates = self.by_type.get(type(value)) or self._candidates(value)
        if len(candidates) > 1 and (guarded_as := getattr(value, "_tasuki_shape", None)) in candidates:
            # An emptied list[str] would fit list[int] too, and then refuse strings only after a restore.
            candidates = [guarded_as]
        for member in candidates:
            try:
                data = member.dump(value, depth)
            except Misfit:
                if len(candidates) == 1:
                    raise
                continue
            if self.by_kind.get(type(data)) is member:
                return data
            return {TAG: member.label, **data} if _is_inline(member) else {TAG: member.label, "value": data}
        raise self.misfit(value)

    def _candidates(self, value: Any) -> list[Shape]:
        fitting = [member for member in self.members if isinstance(value, member.accepts)]
        # The nearest type goes first: a bool is a bool before it is an int, and an int before it is a float.
        ancestry = {cls: distance for distance, cls in enumerate(value.__class__.__mro__)}
        fitting.sort(key=lambda member: (ancestry.get(member.accepts[0], len(ancestry)), member.exact is None))
        self.by_type[type(value)] = fitting
        return fitting

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        member = self.by_kind.get(type(data))
        if member is not None:
            return member.load(data, owner, depth)
        if isinstance(data, dict) and isinstance(tag := data.get(TAG), str) and tag in self.by_tag:
            member = self.by_tag[tag]
            if _is_inline(member):
                return member.load({name: item for name, item in data.items() if name != TAG}, owner, depth)
            return member.load(data.get("value"), owner, depth)
        # Written by hand, or before the type became this union.
        for member in self.members:
            try:
                return member.load(data, owner, depth)
            except Misfit:
                continue
        raise self.misfit(data)


def _flatten(shape: Shape) -> Iterator[Shape]:
    if isinstance(shape, UnionShape | Forward):
        for part in shape.parts():
            yield from _flatten(part)
    else:
        yield shape


def _is_inline(member: Shape) -> bool:
    return isinstance(member, RecordShape) and TAG not in member.fields


class JsonShape(Shape):
    """`Any`. With no type to rebuild a value from, only JSON data comes back equal."""

    label = "Any"
    accepts = (object,)
    kinds = (type(None), bool, int, float, str, list, dict)
    mutable = True
    native = True

    def __init__(self, where: str) -> None:
        self.ints, self.strs = Int(int), Str(str)
        self.lists, self.dicts = ListShape(self), DictShape(self.strs, self)
        self.strs.where = self.lists.where = self.dicts.where = where

    def dump(self, value: Any, depth: int) -> Any:
        return self.load(value, None, depth)

    def capture(self, value: Any, owner: Any, depth: int) -> Any:
        return self.load(value, owner, depth)

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        if isinstance(data, str):
            return self.strs.dump(data, depth)
        if data is None or data is True or data is False:
            return data
        if isinstance(data, int):
            return self.ints.dump(data, depth)
        if isinstance(data, float) and math.isfinite(data):
            return float(data)
        if isinstance(data, dict):
            return self.dicts.load(data, owner, depth)
        if isinstance(data, list):
            return self.lists.load(data, owner, depth)
        raise Misfit(f"has no declared type here, so it takes only JSON data, not {describe(data)}")
