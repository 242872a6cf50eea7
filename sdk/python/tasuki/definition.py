"""Reads a tasklet's options and annotations into what the controller is told and what a host runs."""

import inspect
import os
import types
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tasuki import schemas, values
from tasuki.context import Ctx
from tasuki.options import Retry
from tasuki.state import CODEC, State
from tasuki_proto import topology
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import topology_pb2 as pb

# Set on every `Tasklet` subclass: the local names around its definition.
_SCOPE = "_tasuki_scope"
_KINDS = {"name": "a string", "mailbox_capacity": "a whole number above 0", "retry_attempts": "a whole number above 0"}


@dataclass(frozen=True, slots=True)
class Definition:
    tasklet: Any
    spec: pb.Tasklet
    decode: Callable[[bytes], Any]
    # None for a tasklet that records no changes.
    state_type: type[State] | None

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.tasklet.run)

    def init_state(self, key: str) -> Any:
        given = key if self.spec.key_by else None
        if hasattr(self.tasklet, "init_state"):
            state = self.tasklet.init_state(given)
            if isinstance(state, State) and not self.state_type:
                complaint = f"its changes would not be stored; annotate run with `state: {type(state).__name__}`"
                raise topology.invalid(f"tasklet {self.spec.name!r}", complaint)
            return state
        return self.state_type.init_state(given) if self.state_type else None


def check_class(cls: type, scope: dict[str, Any]) -> None:
    """Raise now for what is already known to be wrong. A base class may still lack its name or `run`."""
    setattr(cls, _SCOPE, getattr(cls, _SCOPE, {}) | scope)
    if hasattr(cls, "name") and hasattr(cls, "run"):
        try:
            _define(cls, cls)
        except NameError:
            # An annotation names a class that comes later in the file.
            return


def define(tasklet: Any) -> Definition:
    if isinstance(tasklet, type):
        raise topology.invalid(tasklet.__name__, f"a relay takes an instance; write {tasklet.__name__}()")
    cls = type(tasklet)
    if isinstance(tasklet, list | tuple):
        raise topology.invalid(cls.__name__, "give its items as separate arguments")
    if not (hasattr(cls, _SCOPE) or hasattr(cls, "run")):
        raise topology.invalid(f"{tasklet!r:.100}", "a tasklet is an instance of a subclass of Tasklet")
    # An instance's own attributes are its dependencies, whatever they are called.
    if not hasattr(cls, "name"):
        raise topology.invalid(cls.__name__, f'it has no name; write class {cls.__name__}(Tasklet, name="...")')
    try:
        return _define(tasklet, cls)
    except NameError as error:
        complaint = f"an annotation of run, or of its input's fields, cannot be resolved ({error})"
        advice = "define or import that name at the top level of its module"
        raise topology.invalid(cls.__name__, f"{complaint}; {advice}") from None


def _define(tasklet: Any, options: Any) -> Definition:
    owner = f"tasklet {options.name!r}"
    input_type, state_type = _types(tasklet, owner)
    spec = pb.Tasklet(state_codec=CODEC if state_type else "")
    try:
        decode, spec.input_schema = values.decoder(input_type), schemas.json_schema(input_type)
    except TypeError as error:
        advice = "use builtins, dataclasses, TypedDicts, Pydantic models or msgspec Structs (tagged, in a union)"
        raise topology.invalid(owner, f"its input type is not supported ({error}); {advice}") from None
    problems = list(_read_options(options, spec, owner, input_type))
    topology.raise_all([*problems, *topology.tasklet_problems(spec)])
    return Definition(tasklet, spec, decode, state_type)


def _types(tasklet: Any, owner: str) -> tuple[Any, type[State] | None]:
    run: Any = getattr(tasklet, "run", None)
    is_unbound = isinstance(tasklet, type) and inspect.isfunction(inspect.getattr_static(tasklet, "run"))
    no_run = topology.invalid(owner, "it needs a method run(self, input, state, ctx)")
    try:
        bound = inspect.signature(run).bind(*range(3 + is_unbound))
    except TypeError:
        raise no_run from None
    if inspect.isgeneratorfunction(run) or inspect.isasyncgenfunction(run):
        raise topology.invalid(owner, "run is a generator; call ctx.emit(value) instead of yield")
    names = [name for name, position in bound.arguments.items() if isinstance(position, int)][is_unbound:]
    if len(names) < 2:
        raise topology.invalid(owner, "run takes *args, which hides its types; a decorator needs functools.wraps")
    input_type, state_type = (_annotation(tasklet, run, name) for name in names[:2])
    if state_type is Ctx:
        raise no_run
    is_state = isinstance(state_type, type) and issubclass(state_type, State)
    if not is_state and state_type not in (type(None), Any) and not hasattr(tasklet, "init_state"):
        raise topology.invalid(owner, f"its state is annotated as {state_type!r}; use a subclass of State, or None")
    return input_type, state_type if is_state else None


def _annotation(tasklet: Any, run: Any, parameter: str) -> Any:
    """One at a time, as the others may name what is imported only for type checkers."""
    run = inspect.unwrap(run)
    holder = types.SimpleNamespace(__annotations__={"it": getattr(run, "__annotations__", {}).get(parameter, Any)})
    cls = tasklet if isinstance(tasklet, type) else type(tasklet)
    inner = {name: value for base in cls.__mro__[::-1] for name, value in vars(base).items() if isinstance(value, type)}
    scope = getattr(cls, _SCOPE, {}) | inner
    return typing.get_type_hints(holder, getattr(run, "__globals__", {}), scope, include_extras=True)["it"]


def _read_options(options: Any, spec: pb.Tasklet, owner: str, input_type: Any) -> Iterator[TasukiError]:
    given = {name: getattr(options, name, None) for name in ("name", "timeout_seconds", "mailbox_capacity")}
    if given["mailbox_capacity"] is None and (text := os.environ.get("TASUKI_MAILBOX_CAPACITY")):
        if text.isdecimal():
            given["mailbox_capacity"] = int(text)
        else:
            yield topology.invalid(owner, f"TASUKI_MAILBOX_CAPACITY is {text!r}; it must be a whole number")
    retry = getattr(options, "retry", None)
    if isinstance(retry, Retry):
        given |= {f"retry_{name}": getattr(retry, name) for name in ("attempts", "initial_seconds", "max_seconds")}
    elif retry is not None:
        yield topology.invalid(owner, f"retry is {retry!r}; write retry=Retry(attempts=...)")
    for name, value in given.items():
        try:
            if value is not None:
                setattr(spec, name, value)
        except (TypeError, ValueError):
            yield topology.invalid(owner, f"{name} is {value!r}; it must be {_KINDS.get(name, 'a number')}")

    on_failure = getattr(options, "on_failure", "dead_letter")
    spec.hold_on_failure = on_failure == "hold"
    if on_failure not in ("dead_letter", "hold"):
        yield topology.invalid(owner, f"on_failure is {on_failure!r}; it must be 'dead_letter' or 'hold'")
    key_by = getattr(options, "key_by", None)
    if isinstance(key_by, str) and all(key_by.split(".")):
        spec.key_by.extend(schemas.json_path(input_type, key_by.split(".")))
    elif key_by is not None:
        yield topology.invalid(owner, f"key_by is {key_by!r}; it must be the name of a field")
