"""Sets that iterate in an order fixed by their members.

A builtin set's order depends on the process's hash seed and on the set's history. A change that looped over one
would do something else when it is folded on another host.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from enum import Enum
from typing import Any, SupportsIndex

_DERIVING = (
    *("__or__", "__and__", "__sub__", "__xor__", "__ror__", "__rand__", "__rsub__", "__rxor__"),
    *("union", "intersection", "difference", "symmetric_difference", "copy"),
)


def ordered(members: Iterable[Any]) -> list[Any]:
    items = list(members)
    items.sort(key=None if set(map(type, items)) in ({str}, {int}) else rank)
    return items


def rank(value: Any) -> tuple[str, Any]:
    """A sort key under which values of any storable types compare."""
    if isinstance(value, Enum):
        return type(value).__name__, value.name or ""
    if isinstance(value, int | float | Decimal):
        return "number", value
    if isinstance(value, tuple):
        return "tuple", [rank(item) for item in value]
    if isinstance(value, frozenset):
        return "frozenset", sorted(map(rank, value))
    if dataclasses.is_dataclass(value):
        return type(value).__name__, [rank(getattr(value, field.name)) for field in dataclasses.fields(value)]
    return type(value).__name__, repr(value) if isinstance(value, bytes) else str(value)


class OrderedSet(set[Any]):
    """An ordinary mutable set, but for its order: a change's set argument, or a set derived in a change."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return iter(ordered(set.__iter__(self)))

    def __repr__(self) -> str:
        return "{" + ", ".join(map(repr, OrderedSet.__iter__(self))) + "}" if self else "set()"

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return OrderedSet, (list(self),)

    def pop(self) -> Any:
        if not self:
            raise KeyError("pop from an empty set")
        member = min(set.__iter__(self), key=rank)
        self.remove(member)
        return member

    def _derived(self, result: set[Any]) -> set[Any]:
        return OrderedSet(result)


class OrderedFrozenSet(frozenset[Any]):
    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return iter(ordered(frozenset.__iter__(self)))

    def __repr__(self) -> str:
        return "frozenset({" + ", ".join(map(repr, self)) + "})" if self else "frozenset()"

    def _derived(self, result: frozenset[Any]) -> frozenset[Any]:
        return OrderedFrozenSet(result)


def _keeping_order(operation: Callable[..., Any]) -> Callable[..., Any]:
    def derive(self: Any, *others: Any) -> Any:
        result = operation(self, *others)
        return result if result is NotImplemented else self._derived(result)

    return derive


for _name in _DERIVING:
    setattr(OrderedSet, _name, _keeping_order(getattr(set, _name)))
    setattr(OrderedFrozenSet, _name, _keeping_order(getattr(frozenset, _name)))
