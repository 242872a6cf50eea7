"""The list inside a State. Reads are the builtin's own; each write passes the guard and leaves its inverse."""

import operator
from collections.abc import Iterable
from itertools import compress, count
from typing import Any, Self, SupportsIndex

from tasuki.state.guard import GUARDED_SLOTS, Guard, guarded_copy, writable
from tasuki.state.shape import Shape

_set = list.__setitem__
_delete = list.__delitem__
# Where to look for an item that later insertions and deletions may have shifted, before searching the whole list.
_SHIFTS = sorted(range(-8, 9), key=abs)


class GuardedList(list[Any]):
    __slots__ = GUARDED_SLOTS
    _tasuki_owner: Any
    _tasuki_shape: Any
    _tasuki_depth: int

    def __new__(cls, items: Iterable[Any] = ()) -> Any:
        # Code that copies with `type(value)(...)`, as dataclasses.asdict does, gets an ordinary list.
        return list(items)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def append(self, value: Any) -> None:
        guard = writable(self)
        list.append(self, guard.admit(adopt_item, self, len(self), value, self._tasuki_shape.item))
        guard.undo.append((_delete, self, -1))

    def extend(self, values: Iterable[Any]) -> None:
        writable(self)
        values = list(values)
        self[len(self) :] = values

    def insert(self, index: SupportsIndex, value: Any) -> None:
        self[index:index] = (value,)

    def pop(self, index: SupportsIndex = -1) -> Any:
        guard = writable(self)
        value = list.pop(self, index)
        guard.undo.append((list.insert, self, operator.index(index) % (len(self) + 1), value))
        return value

    def remove(self, value: Any) -> None:
        writable(self)
        self.pop(self.index(value))

    def clear(self) -> None:
        del self[:]

    def reverse(self) -> None:
        writable(self).undo.append((list.reverse, self))
        list.reverse(self)

    def sort(self, *, key: Any = None, reverse: bool = False) -> None:
        save_whole(self)
        list.sort(self, key=key, reverse=reverse)

    def __setitem__(self, index: Any, value: Any) -> None:
        guard = writable(self)
        if isinstance(index, slice):
            self._set_slice(guard, index, list(value))
            return
        old = self[index]
        if value is not old:
            index = operator.index(index) % len(self)
            _set(self, index, guard.admit(adopt_item, self, index, value, self._tasuki_shape.item))
            guard.undo.append((_set, self, index, old))

    def __delitem__(self, index: Any) -> None:
        if not isinstance(index, slice):
            self.pop(index)
        elif index.step in (None, 1):
            self[index] = ()
        else:
            save_whole(self)
            _delete(self, index)

    def __iadd__(self, values: Iterable[Any]) -> Self:  # type: ignore[misc]
        self.extend(values)
        return self

    def __imul__(self, times: SupportsIndex) -> Self:
        self[:] = self * times
        return self

    def _set_slice(self, guard: Guard, index: slice, values: list[Any]) -> None:
        start, _, step = index.indices(len(self))
        shape = self._tasuki_shape.item
        values = [guard.admit(adopt_item, self, at, v, shape) for at, v in zip(count(start, step), values)]
        old = self[index]
        _set(self, index, values)
        guard.undo.append((_set, self, slice(start, start + len(values)) if step == 1 else index, old))

    def _adopt_at(self, guard: Guard, index: int) -> None:
        value = self[index]
        _set(self, index, guarded_copy(value, self._tasuki_shape.item, self._tasuki_owner, self._tasuki_depth))
        # If the value is in the list twice this may be its first place, which earlier inverses expect it to be in.
        guard.undo.append((_set, self, index, value))

    def _adopt_moved(self, guard: Guard, identities: set[int]) -> None:
        for index in list(compress(count(), map(identities.__contains__, map(id, self)))):
            self._adopt_at(guard, index)


def guarded_list(items: list[Any], owner: Any, shape: Shape, depth: int) -> GuardedList:
    self = list.__new__(GuardedList)
    list.extend(self, items)
    self._tasuki_owner = owner
    self._tasuki_shape = shape
    self._tasuki_depth = depth
    return self


def save_whole(items: GuardedList) -> None:
    """Comes before a write that takes time in proportion to the list anyway."""
    writable(items).undo.append((_set, items, slice(None), items[:]))


def adopt_item(guard: Guard, items: GuardedList, index: int, value: Any, shape: Shape) -> bool:
    for shift in _SHIFTS:
        if 0 <= index + shift < len(items) and items[index + shift] is value:
            items._adopt_at(guard, index + shift)
            return False
    return True
