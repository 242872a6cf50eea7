"""Gives a decoded dataclass the defaults that its JSON left out.

msgspec leaves a plain default on the class, and writes only what is on the instance. So without this, a value that was
read and then emitted would lack those fields.
"""

from collections.abc import Callable, Iterator
from typing import Any, get_origin

from msgspec import NODEFAULT, inspect

_COLLECTIONS = list, tuple, set, frozenset


def filling(decode: Callable[[Any], Any], kind: Any) -> Callable[[Any], Any]:
    """`decode` itself, unless `kind` can hold a dataclass that has such defaults."""
    reachable = list(_reachable(inspect.type_info(kind), set()))
    if not any(map(_defaults, reachable)):
        return decode
    plans: dict[type, tuple[list[tuple[str, Any]], set[str]]] = {}
    for info in reachable:
        if isinstance(info, inspect.DataclassType | inspect.StructType):
            # A generic class comes once for each of its arguments, and an instance does not say which it has.
            _, nested = plans.setdefault(_class(info), (_defaults(info), set()))
            nested.update(field.name for field in info.fields if _has_defaults_within(field.type))

    def fill(value: Any) -> Any:
        if plan := plans.get(type(value)):
            for name, default in plan[0]:
                value.__dict__.setdefault(name, default)
            for name in plan[1]:
                fill(getattr(value, name))
        elif isinstance(value, dict):
            fill(list(value.values()))
        elif isinstance(value, _COLLECTIONS):
            for item in value:
                fill(item)
        return value

    return lambda body: fill(decode(body))


def _class(info: inspect.DataclassType | inspect.StructType) -> type:
    return get_origin(info.cls) or info.cls


def _defaults(info: inspect.Type) -> list[tuple[str, Any]]:
    if not isinstance(info, inspect.DataclassType):
        return []
    given = [(field.name, field.default) for field in info.fields if field.default is not NODEFAULT]
    # With slots, the class has a descriptor there, and msgspec sets the default itself.
    return [(name, default) for name, default in given if getattr(_class(info), name, NODEFAULT) is default]


def _has_defaults_within(info: inspect.Type) -> bool:
    return any(map(_defaults, _reachable(info, set())))


def _reachable(info: inspect.Type, seen: set[int]) -> Iterator[inspect.Type]:
    if id(info) in seen:
        return
    seen.add(id(info))
    yield info
    parts = [getattr(info, name) for name in ("type", "item_type", "value_type") if hasattr(info, name)]
    parts += [*getattr(info, "types", ()), *getattr(info, "item_types", ())]
    for part in parts + [field.type for field in getattr(info, "fields", ())]:
        yield from _reachable(part, seen)
