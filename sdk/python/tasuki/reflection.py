"""Reads the methods and annotations of users' classes."""

import inspect
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from tasuki.annotations import annotations_of, signature_of
from tasuki_proto import topology
from tasuki_proto.errors import TasukiError

# Set on every subclass of `Tasklet` and `Task`: the local names around its definition.
SCOPE = "_tasuki_scope"


def take_options(cls: type, options: Mapping[str, object], known: frozenset[str]) -> None:
    """Call from `__init_subclass__`, with the class keywords."""
    if unknown := sorted(options.keys() - known):
        complaint = f"there is no option {unknown[0]!r}; the options are {', '.join(sorted(known))}"
        raise topology.invalid(cls.__name__, complaint)
    for option, value in options.items():
        setattr(cls, option, value)
    # Annotations that are strings may name classes from the function that is defining this one.
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name in ("__init_subclass__", "__new__"):
        frame = frame.f_back
    scope = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
    setattr(cls, SCOPE, getattr(cls, SCOPE, {}) | scope)


def callback_problems(target: Any, owner: str, callbacks: dict[str, list[str]]) -> Iterator[TasukiError]:
    for name, parameters in callbacks.items():
        if (callback := getattr(target, name, None)) is None:
            continue
        if inspect.iscoroutinefunction(callback) or inspect.isgeneratorfunction(callback):
            yield topology.invalid(owner, f"{name} must be a plain `def` that returns its result")
        elif bind(target, name, len(parameters)) is None:
            yield topology.invalid(owner, f"it needs the form {name}(self, {', '.join(parameters)})")


def bind(target: Any, method: str, count: int) -> list[str] | None:
    """The names of the method's first parameters, if it can be called with that many arguments."""
    is_unbound = isinstance(target, type) and inspect.isfunction(inspect.getattr_static(target, method, None))
    try:
        bound = signature_of(getattr(target, method, None)).bind(*range(count + is_unbound))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return [name for name, position in bound.arguments.items() if isinstance(position, int)][is_unbound:]


def annotation(target: Any, method: Any, parameter: str) -> Any:
    """One at a time, as the others may name what is imported only for type checkers."""
    method = inspect.unwrap(method)
    written = annotations_of(method).get(parameter, Any)
    return resolve(target if isinstance(target, type) else type(target), written, getattr(method, "__globals__", {}))


def resolve(cls: type, written: Any, module_names: dict[str, Any] | None = None) -> Any:
    """A type with any strings in it looked up, as from within the class."""
    if module_names is None:
        module_names = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    inner = {name: value for base in cls.__mro__[::-1] for name, value in vars(base).items() if isinstance(value, type)}
    holder = types.SimpleNamespace(__annotations__={"it": written})
    return typing.get_type_hints(holder, module_names, getattr(cls, SCOPE, {}) | inner, include_extras=True)["it"]
