"""Shapes of lists, tuples, sets and dicts."""

from collections.abc import Collection, Iterable, Mapping
from collections.abc import Set as AbstractSet
from typing import Any

import msgspec

from tasuki.state.guarded_dict import guarded_dict
from tasuki.state.guarded_list import guarded_list
from tasuki.state.guarded_set import guarded_set
from tasuki.state.ordered_sets import OrderedFrozenSet, OrderedSet, ordered
from tasuki.state.scalars import Str
from tasuki.state.shape import Misfit, Shape, unsupported


class ListShape(Shape):
    kinds = (list,)
    mutable = True

    def __init__(self, item: Shape, accepts: type = list) -> None:
        self.item = item
        self.label = f"list[{item.label}]"
        self.accepts = (list, accepts)
        self.native = item.native

    def parts(self) -> Iterable[Shape]:
        return (self.item,)

    def dump(self, value: Any, depth: int) -> Any:
        if type(value) is not list and (not isinstance(value, self.accepts) or isinstance(value, str)):
            raise self.misfit(value)
        dump, depth = self.item.dump, self.descend(depth)
        items: Any = value
        return [dump(item, depth) for item in items]

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        if not isinstance(data, list):
            raise self.misfit(data)
        load, depth = self.item.load, self.descend(depth)
        items = [load(item, owner, depth) for item in data]
        return items if owner is None else guarded_list(items, owner, self, depth)


class TupleShape(Shape):
    """A tuple of fixed length, a NamedTuple, or with `repeats` a tuple of any length."""

    kinds = (list,)

    def __init__(self, items: list[Shape], repeats: bool = False, cls: type = tuple) -> None:
        self.items = items
        self.repeats = repeats
        self.cls: Any = cls
        self.accepts = (cls, tuple)
        labels = [item.label for item in items] + ["..."] * repeats
        self.label = f"tuple[{', '.join(labels)}]" if cls is tuple else cls.__name__

    def parts(self) -> Iterable[Shape]:
        return self.items

    def dump(self, value: Any, depth: int) -> Any:
        if not isinstance(value, tuple):
            raise self.misfit(value)
        depth = self.descend(depth)
        data: list[Any] = []
        for shape in self._shapes_of(value):
            data.append(shape.dump(value[len(data)], depth))
        return data

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        if not isinstance(data, list):
            raise self.misfit(data)
        depth = self.descend(depth)
        if self.cls is not tuple and len(data) < len(self.items):
            data = data + self._defaults_from(len(data), depth)
        items: list[Any] = []
        for shape in self._shapes_of(data):
            items.append(shape.load(data[len(items)], owner, depth))
        return tuple.__new__(self.cls, items)

    def _shapes_of(self, values: Collection[Any]) -> list[Shape]:
        shapes = self.items * len(values) if self.repeats else self.items
        if len(shapes) != len(values):
            raise self.misfit(values)
        return shapes

    def _defaults_from(self, start: int, depth: int) -> list[Any]:
        defaults = self.cls._field_defaults
        missing = zip(self.cls._fields[start:], self.items[start:], strict=True)
        return [shape.dump(defaults[name], depth) for name, shape in missing if name in defaults]


class SetShape(Shape):
    kinds = (list,)

    def __init__(self, item: Shape, frozen: bool) -> None:
        self.item = item
        self.frozen = frozen
        self.mutable = not frozen
        self.label = f"{'frozenset' if frozen else 'set'}[{item.label}]"
        self.accepts = (frozenset if frozen else set, AbstractSet)

    def parts(self) -> Iterable[Shape]:
        return (self.item,)

    def finish(self) -> None:
        _require_immutable(self.item, "set member")

    def dump(self, value: Any, depth: int) -> Any:
        if not isinstance(value, self.accepts):
            raise self.misfit(value)
        item, depth = self.item, self.descend(depth)
        members: Any = value
        return [item.dump(member, depth) for member in ordered([item.capture_key(m, depth) for m in members])]

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        if not isinstance(data, list):
            raise self.misfit(data)
        load, depth = self.item.load, self.descend(depth)
        members = [load(item, None, depth) for item in data]
        if self.frozen:
            return OrderedFrozenSet(members)
        return OrderedSet(members) if owner is None else guarded_set(members, owner, self, depth)


class DictShape(Shape):
    """A key whose JSON form is always a string is written as that string; any other, as its JSON text."""

    accepts = (dict, Mapping)
    kinds = (dict,)
    mutable = True
    required: frozenset[str] = frozenset()

    def __init__(self, key: Shape, item: Shape) -> None:
        self.key = key
        self.item = item
        self.label = f"dict[{key.label}, {item.label}]"
        self.native = key.exact in (str, int) and item.native

    def parts(self) -> Iterable[Shape]:
        return self.key, self.item

    def finish(self) -> None:
        _require_immutable(self.key, "dict key")

    def dump(self, value: Any, depth: int) -> Any:
        if not isinstance(value, self.accepts):
            raise self.misfit(value)
        dump, depth = self.item.dump, self.descend(depth)
        dump_key = self.key.dump if self.key.exact is str else self._dump_key
        return {dump_key(key, depth): dump(item, depth) for key, item in value.items()}

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        if not isinstance(data, dict):
            raise self.misfit(data)
        load, depth = self.item.load, self.descend(depth)
        load_key = self.key.load if self.key.kinds == (str,) else self._load_key
        items = {load_key(key, None, depth): load(item, owner, depth) for key, item in data.items()}
        return items if owner is None else guarded_dict(items, owner, self, depth)

    def _dump_key(self, key: Any, depth: int) -> Any:
        data = self.key.dump(self.key.capture_key(key, depth), depth)
        return data if self.key.kinds == (str,) else msgspec.json.encode(data).decode()

    def _load_key(self, text: Any, owner: None, depth: int) -> Any:
        try:
            data = msgspec.json.decode(text) if isinstance(text, str) else text
        except msgspec.DecodeError:
            data = text
        return self.key.load(data, None, depth)


class TypedDictShape(Shape):
    accepts = (dict,)
    kinds = (dict,)
    mutable = True
    item = None  # Each key has its own.

    def __init__(self, label: str) -> None:
        self.label = label
        self.key = Str(str)
        self.fields: dict[str, Shape] = {}
        self.required: set[str] = set()

    def parts(self) -> Iterable[Shape]:
        return self.fields.values()

    def finish(self) -> None:
        self.key.where = self.where

    def item_at(self, key: str) -> Shape:
        if key not in self.fields:
            raise Misfit(f"has no key {key!r} in {self.label}").invalid(self.where)
        return self.fields[key]

    def dump(self, value: Any, depth: int) -> Any:
        self._check_keys(value)
        depth = self.descend(depth)
        data = {}
        for key, item in value.items():
            try:
                data[self.key.dump(key, depth)] = self.fields[key].dump(item, depth)
            except Misfit as misfit:
                raise misfit.inside(key) from None
        return data

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        self._check_keys(data)
        depth = self.descend(depth)
        items = {}
        for key, item in data.items():
            try:
                items[key] = self.fields[key].load(item, owner, depth)
            except Misfit as misfit:
                raise misfit.inside(key) from None
        return items if owner is None else guarded_dict(items, owner, self, depth)

    def _check_keys(self, value: Any) -> None:
        if not isinstance(value, dict):
            raise self.misfit(value)
        if unknown := value.keys() - self.fields.keys():
            raise Misfit(f"has no key {min(unknown, key=str)!r} in {self.label}")
        if missing := self.required - value.keys():
            raise Misfit(f"lacks the required key {min(missing)!r} of {self.label}")


def _require_immutable(shape: Shape, role: str) -> None:
    if shape.mutable:
        remedy = "Use a scalar, a tuple, a frozenset or a frozen dataclass"
        raise unsupported(shape.where, f"has the mutable type {shape.label} as a {role}", remedy)
