"""Finds what a snapshot would keep equal and yet alter, so that later changes would fold to another state."""

from collections import deque
from collections.abc import Iterable
from typing import Any

import msgspec

from tasuki.reference.terms import SPECIAL, attributes, is_ordinary
from tasuki.state.records import is_model
from tasuki.state.shape import describe

_ATOMS = {type(None), bool, int, float, str, bytes}


def flaw_in(state: object, *, declared: bool) -> str | None:
    """The state must have been dumped, which shows that it is finite."""
    seen: set[int] = set()
    waiting = [state]
    while waiting:
        value = waiting.pop()
        if declared and isinstance(value, SPECIAL):
            return f"holds {describe(value)}, which its annotation would not bring back. Use a dict or a list"
        mutable, parts = _opened(value)
        if mutable:
            if id(value) in seen:
                return f"holds one {describe(value)} in two places, which would come back as two. Copy it"
            seen.add(id(value))
        waiting += [part for part in parts if type(part) not in _ATOMS]
    return None


def _opened(value: Any) -> tuple[bool, Iterable[object]]:
    """Whether it can be altered in place, and what it holds that might be."""
    if isinstance(value, dict):
        return True, value.values()
    if isinstance(value, list | tuple | deque):
        return not isinstance(value, tuple), value
    if isinstance(value, msgspec.Struct):
        return not value.__struct_config__.frozen, msgspec.structs.astuple(value)
    if is_model(type(value)):
        return not value.model_config.get("frozen"), vars(value).values()
    if is_ordinary(value):
        return not getattr(getattr(value, "__dataclass_params__", None), "frozen", False), attributes(value).values()
    return isinstance(value, set), ()
