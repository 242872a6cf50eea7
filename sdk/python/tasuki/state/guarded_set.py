"""The set inside a State. Each write passes the guard and leaves its inverse. In a change it iterates in order."""

from collections.abc import Iterable, Iterator
from collections.abc import Set as AbstractSet
from typing import Any, Self, SupportsIndex

from tasuki.state.guard import GUARDED_SLOTS, checked_key, stored_key, writable
from tasuki.state.ordered_sets import OrderedSet, ordered
from tasuki.state.shape import Shape


class GuardedSet(OrderedSet):
    __slots__ = (*GUARDED_SLOTS, "_to_pop")
    _tasuki_owner: Any
    _tasuki_shape: Any
    _tasuki_depth: int
    # Every member and perhaps some former ones, last first, so that a run of pops sorts once.
    _to_pop: list[Any] | None

    def __new__(cls, members: Iterable[Any] = ()) -> Any:
        return set(members)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return OrderedSet if self._tasuki_owner._tasuki_guard.changing else set, (list(self),)

    def __iter__(self) -> Iterator[Any]:
        return super().__iter__() if self._tasuki_owner._tasuki_guard.changing else set.__iter__(self)

    def _derived(self, result: set[Any]) -> set[Any]:
        return OrderedSet(result) if self._tasuki_owner._tasuki_guard.changing else result

    def add(self, member: Any) -> None:
        guard = writable(self)
        if member not in self:
            member = checked_key(self, member, self._tasuki_shape.item)
            _add(self, member)
            guard.undo.append((set.discard, self, member))

    def discard(self, member: Any) -> None:
        guard = writable(self)
        if member in self:
            guard.undo.append((_add, self, stored_key(self, member, self._tasuki_shape.item)))
            set.discard(self, member)

    def remove(self, member: Any) -> None:
        writable(self)
        if member not in self:
            raise KeyError(member)
        self.discard(member)

    def pop(self) -> Any:
        writable(self)
        if not self:
            raise KeyError("pop from an empty set")
        if self._to_pop is None:
            self._to_pop = ordered(set.__iter__(self))[::-1]
        while (member := self._to_pop.pop()) not in self:
            pass
        self.discard(member)
        return member

    def clear(self) -> None:
        writable(self).undo.append((_add, self, *set.__iter__(self)))
        set.clear(self)
        self._to_pop = None

    def update(self, *others: Iterable[Any]) -> None:
        writable(self)
        for member in set[Any]().union(*others):
            self.add(member)

    def difference_update(self, *others: Iterable[Any]) -> None:
        writable(self)
        for member in set[Any]().union(*others):
            self.discard(member)

    def intersection_update(self, *others: Iterable[Any]) -> None:
        self.difference_update(set.difference(self, set.intersection(self, *others)))

    def symmetric_difference_update(self, other: Iterable[Any]) -> None:
        writable(self)
        for member in set(other):
            if member in self:
                self.discard(member)
            else:
                self.add(member)

    def __ior__(self, other: AbstractSet[Any]) -> Self:  # type: ignore[misc]
        self.update(other)
        return self

    def __iand__(self, other: AbstractSet[object]) -> Self:
        self.intersection_update(other)
        return self

    def __isub__(self, other: AbstractSet[object]) -> Self:
        self.difference_update(other)
        return self

    def __ixor__(self, other: AbstractSet[Any]) -> Self:  # type: ignore[misc]
        self.symmetric_difference_update(other)
        return self


def guarded_set(members: list[Any], owner: Any, shape: Shape, depth: int) -> GuardedSet:
    self = set.__new__(GuardedSet)
    _add(self, *members)
    self._tasuki_owner = owner
    self._tasuki_shape = shape
    self._tasuki_depth = depth
    return self


def _add(self: GuardedSet, *members: Any) -> None:
    set.update(self, members)
    self._to_pop = None
