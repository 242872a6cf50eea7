"""Reads a tasklet's options and annotations into what the controller is told and what a host runs."""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tasuki import reference, schemas, values
from tasuki.context import Ctx
from tasuki.options import read_option, read_options
from tasuki.reflection import SCOPE, annotation, bind, callback_problems
from tasuki.routing import Router
from tasuki.state import CODEC, State
from tasuki.times import TimerFiring
from tasuki_proto import topology
from tasuki_proto.v1 import topology_pb2 as pb

_CALLBACKS = {
    "cells_for": ["input"],
    "event_time": ["input"],
    "init_state": ["key"],
    "state_from_json": ["data"],
    "migrate_state": ["version", "data"],
    "migrate_change": ["version", "change"],
}
# The handlers other than `run`, and what their first parameter is.
HOOKS = {"on_timer": "firing", "compensate": "outputs", "reconcile": "input"}

Handler = Callable[[Any, Any, Ctx], Any]


class Undo(NamedTuple):
    """A call of `compensate` or `reconcile`."""

    hook: str
    argument: Any


@dataclass(frozen=True, slots=True, eq=False)
class Definition:
    tasklet: Any
    spec: pb.Tasklet
    decode: Callable[[bytes], Any]
    # A changeful tasklet has one of these two.
    state_type: type[State] | None = None
    form: reference.Form | None = None
    # What runs its `cells_for` and `event_time`; and whether this is a router that does the second.
    router: "Definition | None" = None
    gives_event_times: bool = False
    # Set if it has `on_timer`.
    decode_payload: Callable[[bytes], Any] | None = None
    # These repeat `spec`, whose fields are slow to read for each Cell.
    logical_clock: bool = False
    keyed: bool = False
    schema_version: int = 1
    # By hook, for those of `compensate` and `reconcile` that it has: reads the first argument.
    undo_decoders: dict[str, Callable[[bytes], Any]] = field(default_factory=dict)

    @property
    def handler(self) -> Handler:
        return self.handler_with(lambda hook: hook)

    def handler_with(self, adapt: Callable[[Handler], Handler]) -> Handler:
        """Takes an input, a firing or an `Undo`. `adapt` makes a hook callable in the way that `run` is."""
        run: Handler = self.tasklet.run
        hooks = {name: adapt(getattr(self.tasklet, name)) for name in HOOKS if getattr(self.spec, name)}
        if not hooks:
            return run

        def handle(item: Any, state: Any, ctx: Ctx) -> Any:
            if ctx._position < 0:
                return hooks["on_timer"](item, state, ctx)
            return hooks[item.hook](item.argument, state, ctx) if type(item) is Undo else run(item, state, ctx)

        return handle

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.tasklet.run)

    def init_state(self, key: str) -> Any:
        return self._state_from("init_state", key if self.keyed else None, None)

    def state_from_json(self, data: Any) -> Any:
        return self._state_from("state_from_json", data, data)

    def _state_from(self, callback: str, argument: Any, default: Any) -> Any:
        """The tasklet's own callback comes before its State's."""
        make = getattr(self.tasklet, callback, None) or getattr(self.state_type, callback, None)
        state = make(argument) if make else default
        # A snapshot is read back as the declared class, so not even a subclass will do.
        if type(state) is self.state_type or not (self.state_type or isinstance(state, State)):
            return state
        if self.state_type:
            complaint = f"{callback} returned {state!r:.100}, not a {self.state_type.__name__}"
        else:
            complaint = f"its changes would not be stored; annotate run with `state: {type(state).__name__}`"
        raise topology.invalid(f"tasklet {self.spec.name!r}", complaint)


def with_routers(definitions: list[Definition]) -> list[Definition]:
    return [*definitions, *(definition.router for definition in definitions if definition.router)]


def check_class(cls: type) -> None:
    """Raise now for what is already known to be wrong. A base class may still lack its name or `run`."""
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
    if not (hasattr(cls, SCOPE) or hasattr(tasklet, "run")):
        raise topology.invalid(f"{tasklet!r:.100}", "a tasklet is an instance of a subclass of Tasklet")
    # A Tasklet's own attributes are its dependencies, whatever they are called. The reference form has no class to ask.
    options = cls if hasattr(cls, SCOPE) else tasklet
    if not hasattr(options, "name"):
        advice = f'write class {cls.__name__}(Tasklet, name="...")' if options is cls else 'give it name = "..."'
        raise topology.invalid(cls.__name__, f"it has no name; {advice}")
    try:
        return _define(tasklet, options)
    except NameError as error:
        complaint = f"an annotation of run or a hook, or of its input's fields, cannot be resolved ({error})"
        advice = "define or import that name at the top level of its module"
        raise topology.invalid(cls.__name__, f"{complaint}; {advice}") from None


def _define(tasklet: Any, options: Any) -> Definition:
    owner = f"tasklet {read_option(options, 'name')!r}"
    input_type, declared_state = _types(tasklet, owner)
    state_type = declared_state if isinstance(declared_state, type) and issubclass(declared_state, State) else None
    form = _reference_form(tasklet, owner, declared_state) if hasattr(tasklet, "apply_change") else None
    if not (state_type or declared_state in (type(None), Any) or hasattr(tasklet, "init_state")):
        raise topology.invalid(owner, f"its state is annotated as {declared_state!r}; use a subclass of State, or None")
    cells_for, event_time = getattr(tasklet, "cells_for", None), getattr(tasklet, "event_time", None)
    hooks = {name: _hook_decoder(tasklet, owner, name, input_type) for name in HOOKS if getattr(tasklet, name, None)}
    decode_payload = hooks.pop("on_timer", None)
    spec = pb.Tasklet(state_codec=reference.CODEC if form else CODEC if state_type else "", cells_for=bool(cells_for))
    spec.event_time, spec.on_timer = bool(event_time), bool(decode_payload)
    spec.compensate, spec.reconcile = "compensate" in hooks, "reconcile" in hooks
    try:
        decode, spec.input_schema = values.decoder(input_type), schemas.json_schema(input_type)
    except TypeError as error:
        advice = "use builtins, dataclasses, TypedDicts, Pydantic models or msgspec Structs (tagged, in a union)"
        raise topology.invalid(owner, f"its input type is not supported ({error}); {advice}") from None
    problems = [*read_options(options, spec, owner, input_type), *callback_problems(tasklet, owner, _CALLBACKS)]
    # With no class statement to point at, the rest is left to the controller, which reports the whole app at once.
    if problems or isinstance(tasklet, type):
        topology.raise_all([*problems, *topology.tasklet_problems(spec)])
    router_spec = pb.Tasklet(name=spec.name, timeout_seconds=spec.timeout_seconds)
    router = Definition(Router(cells_for, event_time), router_spec, decode, gives_event_times=bool(event_time))
    return Definition(
        tasklet,
        spec,
        decode,
        state_type,
        form,
        router=router if cells_for or event_time else None,
        decode_payload=decode_payload,
        logical_clock=spec.logical_clock,
        undo_decoders=hooks,
        keyed=bool(spec.key_by or spec.cells_for),
        schema_version=spec.schema_version or 1,
    )


def _hook_decoder(tasklet: Any, owner: str, name: str, input_type: Any) -> Callable[[bytes], Any]:
    hook = getattr(tasklet, name)
    is_generator = inspect.isgeneratorfunction(hook) or inspect.isasyncgenfunction(hook)
    if not (parameters := bind(tasklet, name, 3)) or is_generator:
        raise topology.invalid(owner, f"it needs the form {name}(self, {HOOKS[name]}, state, ctx), with no yield")
    kind, what = annotation(tasklet, hook, parameters[0]), f"the type of {name}'s {HOOKS[name]}"
    if name == "on_timer":
        kind = typing.get_args(kind)[0] if typing.get_origin(kind) is TimerFiring else Any
        what = "its timers' payload type"
    elif name == "reconcile" and kind is Any:
        kind = input_type
    elif name == "compensate" and not _takes_a_list(kind):
        raise topology.invalid(owner, f"compensate gets a list of all that the Cell emitted, not a {kind!r}")
    try:
        return values.decoder(kind)
    except TypeError as error:
        raise topology.invalid(owner, f"{what} is not supported ({error})") from None


def _takes_a_list(kind: Any) -> bool:
    origin = typing.get_origin(kind) or kind
    return origin in (Any, object, tuple, typing.Annotated) or (isinstance(origin, type) and issubclass(list, origin))


def _reference_form(tasklet: Any, owner: str, declared_state: Any) -> reference.Form:
    names = bind(tasklet, "apply_change", 2)
    if not (names and len(names) == 2 and hasattr(tasklet, "init_state")):
        raise topology.invalid(owner, "the reference form needs init_state(key) and apply_change(state, change)")
    state_type, change_type = (annotation(tasklet, tasklet.apply_change, name) for name in names)
    state_type = declared_state if state_type is Any else state_type
    if isinstance(state_type, type) and issubclass(state_type, State):
        raise topology.invalid(owner, "a State is changed by its @change methods; remove apply_change")
    return reference.Form(tasklet, state_type, change_type)


def _types(tasklet: Any, owner: str) -> tuple[Any, Any]:
    """The annotations of `run`'s input and state."""
    names = bind(tasklet, "run", 3)
    no_run = topology.invalid(owner, "it needs a method run(self, input, state, ctx)")
    if names is None:
        raise no_run
    if inspect.isgeneratorfunction(tasklet.run) or inspect.isasyncgenfunction(tasklet.run):
        raise topology.invalid(owner, "run is a generator; call ctx.emit(value) instead of yield")
    if len(names) < 2:
        raise topology.invalid(owner, "run takes *args, which hides its types; a decorator needs functools.wraps")
    input_type, state_type = (annotation(tasklet, tasklet.run, name) for name in names[:2])
    if state_type is Ctx:
        raise no_run
    return input_type, state_type
