"""The dict inside a State. Reads are the builtin's own; each write passes the guard and leaves its inverse.

Undoing a deletion has to put the key back in its old position, which a dict can't tell. A small dict is copied. A
large one starts, at its first deletion, to keep a rising rank for each key, and a rollback sorts by rank.
"""

from collections.abc import Callable
from itertools import count
from typing import Any, Self, SupportsIndex

from tasuki.state.guard import GUARDED_SLOTS, Guard, checked_key, guarded_copy, mutated, stored_key, writable
from tasuki.state.shape import Misfit, Shape

_SMALL = 32
_ABSENT: Any = object()
_set = dict.__setitem__
_rising = count()


class GuardedDict(dict[Any, Any]):
    __slots__ = (*GUARDED_SLOTS, "_ranks")
    _tasuki_owner: Any
    _tasuki_shape: Any
    _tasuki_depth: int
    _ranks: dict[Any, int] | None

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # Code that copies with `type(value)(...)`, as dataclasses.asdict does, gets an ordinary dict.
        return dict(*args, **kwargs)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())

    def __setitem__(self, key: Any, value: Any) -> None:
        # `writable`, flattened: this is the most common write to a container.
        guard, shape = self._tasuki_owner._tasuki_guard, self._tasuki_shape
        if not guard.changing:
            raise mutated(shape.where)
        old = self.get(key, _ABSENT)
        if old is _ABSENT:
            key = checked_key(self, key, shape.key)
            _set(self, key, guard.admit(_adopt, self, key, value, shape.item or shape.item_at(key)))
            guard.undo.append((_forget, self, key))
            if self._ranks is not None:
                self._ranks[key] = next(_rising)
        elif value is not old:
            _set(self, key, guard.admit(_adopt, self, key, value, shape.item or shape.item_at(key)))
            guard.undo.append((_set, self, key, old))

    def __delitem__(self, key: Any) -> None:
        guard = writable(self)
        guard.undo.append(self._before_deleting(key, self[key]))
        dict.__delitem__(self, key)

    def pop(self, key: Any, default: Any = _ABSENT) -> Any:
        writable(self)
        if default is not _ABSENT and key not in self:
            return default
        value = self[key]
        del self[key]
        return value

    def popitem(self) -> tuple[Any, Any]:
        guard = writable(self)
        if self:
            guard.undo.append(self._before_deleting(*next(reversed(self.items()))))
        return dict.popitem(self)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        writable(self)
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, /, *args: Any, **kwargs: Any) -> None:
        writable(self)
        for key, value in dict(*args, **kwargs).items():
            self[key] = value

    def clear(self) -> None:
        guard = writable(self)
        for key in self._tasuki_shape.required:
            self._refuse_deleting(key)
        guard.undo.append((_restore, self, self.copy(), self._ranks))
        dict.clear(self)
        self._ranks = None

    def __ior__(self, other: Any) -> Self:  # type: ignore[misc]
        self.update(other)
        return self

    def _before_deleting(self, key: Any, value: Any) -> tuple[Any, ...]:
        if key in self._tasuki_shape.required:
            self._refuse_deleting(key)
        if self._ranks is None:
            if len(self) <= _SMALL:
                return _restore, self, self.copy(), None
            self._ranks = dict(zip(self, _rising, strict=False))
        return _reinsert, self, stored_key(self, key, self._tasuki_shape.key), value, self._ranks.pop(key)

    def _refuse_deleting(self, key: str) -> None:
        raise Misfit(f"can't lose its required key {key!r}").invalid(self._tasuki_shape.where)

    def _sort_by_rank(self) -> None:
        if self._ranks is not None:
            keys = sorted(self, key=self._ranks.__getitem__)
            _restore(self, dict(zip(keys, map(self.__getitem__, keys), strict=True)), self._ranks)


def guarded_dict(items: dict[Any, Any], owner: Any, shape: Shape, depth: int) -> GuardedDict:
    self = dict.__new__(GuardedDict)
    dict.update(self, items)
    self._tasuki_owner = owner
    self._tasuki_shape = shape
    self._tasuki_depth = depth
    self._ranks = None
    return self


def _adopt(guard: Guard, items: GuardedDict, key: Any, value: Any, shape: Shape) -> None:
    if items.get(key) is value:
        _set(items, key, guarded_copy(value, shape, items._tasuki_owner, items._tasuki_depth))


def _forget(items: GuardedDict, key: Any) -> None:
    dict.__delitem__(items, key)
    if items._ranks is not None:
        del items._ranks[key]


def _reinsert(items: GuardedDict, key: Any, value: Any, rank: int) -> Callable[[], None]:
    assert items._ranks is not None
    _set(items, key, value)
    items._ranks[key] = rank
    return items._sort_by_rank


def _restore(items: GuardedDict, saved: dict[Any, Any], ranks: dict[Any, int] | None) -> None:
    dict.clear(items)
    dict.update(items, saved)
    items._ranks = ranks
