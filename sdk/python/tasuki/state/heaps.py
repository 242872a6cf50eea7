"""Sends heapq's writes through the guard. Its C functions would write straight into a guarded list.

The algorithms here leave items exactly where heapq's do, so a log folds the same with or without them.
"""

import functools
import heapq
import operator
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, ModuleType
from typing import Any

from tasuki.state.guard import Guard, writable
from tasuki.state.guarded_list import GuardedList, adopt_item, save_whole

Before = Callable[[Any, Any], Any]
_set = list.__setitem__


def guard_heapq() -> None:
    """Replaces heapq's mutators, in heapq and in every module that has imported them. Repeating it is harmless."""
    for name, module in list(sys.modules.items()):
        if name != "_heapq" and issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # `vars` would make a lazy module load.
            for alias, value in list(names.items()):
                if type(value) is BuiltinFunctionType and id(value) in _WRAPPERS:
                    names[alias] = _WRAPPERS[id(value)]


def _push(heap: GuardedList, before: Before, item: Any) -> None:
    heap.append(item)
    _follow(heap, item, _rise(heap, before, len(heap) - 1, heap[-1]))


def _pop(heap: GuardedList, before: Before) -> Any:
    last = heap.pop()
    if not heap:
        return last
    top = heap[0]
    _sink(heap, before, last)
    return top


def _replace(heap: GuardedList, before: Before, item: Any) -> Any:
    writable(heap)
    top = heap[0]
    heap[0] = item
    _follow(heap, item, _sink(heap, before, heap[0]))
    return top


def _push_pop(heap: GuardedList, before: Before, item: Any) -> Any:
    writable(heap)
    return _replace(heap, before, item) if heap and before(heap[0], item) else item


def _sink(heap: GuardedList, before: Before, item: Any) -> int:
    """Fills the hole at the root from below, down to a leaf, then lets `item` rise from there."""
    path, end = [0], len(heap)
    while (child := 2 * path[-1] + 1) < end:
        path.append(child + 1 if child + 1 < end and not before(heap[child], heap[child + 1]) else child)
    while len(path) > 1 and before(item, heap[path[-1]]):
        path.pop()
    return _shift(heap, path, item)


def _rise(heap: GuardedList, before: Before, index: int, item: Any) -> int:
    path = [index]
    while index > 0 and before(item, heap[index := (index - 1) // 2]):
        path.append(index)
    return _shift(heap, path, item)


def _shift(heap: GuardedList, path: list[int], item: Any) -> int:
    """Moves each item on the path one step back along it, and puts `item` at its end."""
    old = [heap[index] for index in path]
    writable(heap).undo.append((_write, heap, path, old))
    _write(heap, path, [*old[1:], item])
    return path[-1]


def _write(heap: GuardedList, path: list[int], items: list[Any]) -> None:
    for index, item in zip(path, items, strict=True):
        _set(heap, index, item)


def _follow(heap: GuardedList, item: Any, index: int) -> None:
    """Tells the guard where a new mutable item ended up, which saves a search when it is adopted."""
    guard: Guard = writable(heap)
    if guard.pending and guard.pending[-1][1] is heap and guard.pending[-1][3] is item:
        guard.pending[-1] = (adopt_item, heap, index, item, heap._tasuki_shape.item)


def _wrap(original: Callable[..., Any], guarded: Callable[..., Any], before: Before) -> Callable[..., Any]:
    # Fixed signatures, because every heap in the process pays for the wrapper, asyncio's included.
    def alone(heap: Any, /) -> Any:
        return guarded(heap, before) if type(heap) is GuardedList else original(heap)

    def with_item(heap: Any, item: Any, /) -> Any:
        return guarded(heap, before, item) if type(heap) is GuardedList else original(heap, item)

    return functools.wraps(original)(with_item if guarded in (_push, _replace, _push_pop) else alone)


def _heapify(original: Callable[..., Any], heap: GuardedList, before: Before) -> None:
    save_whole(heap)
    original(heap)


def _wrappers() -> dict[int, Callable[..., Any]]:
    operations = {"heappush": _push, "heappop": _pop, "heapreplace": _replace, "heappushpop": _push_pop}
    orders: dict[str, Before] = {"{}": operator.lt, "{}_max": lambda a, b: b < a, "_{}_max": lambda a, b: b < a}
    wrappers = {}
    for name in (*operations, "heapify"):
        for pattern, before in orders.items():
            if (original := getattr(heapq, pattern.format(name), None)) is not None:
                guarded: Any = operations.get(name) or functools.partial(_heapify, original)
                wrappers[id(original)] = _wrap(original, guarded, before)
    return wrappers


_WRAPPERS = _wrappers()
