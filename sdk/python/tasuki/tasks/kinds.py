"""Reads a task's class into what the controller is told and what a host runs."""

import inspect
import types
import typing
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from tasuki import reflection, schemas, texts, values
from tasuki.options import Retry, set_options
from tasuki.tasks import codecs
from tasuki_proto import topology
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb

# Set on a handler: its retry and its timeout.
PHASE = "_tasuki_phase"
ABORT = "abort"
_KIND = "_tasuki_kind"
_OPTIONS = "name", "version", "max_running", "max_starts_per_second", "retention_seconds"
_CALLBACKS = {"initial": ["input"], "migrate": ["input", "checkpoint", "from_version"]}

# For each generic base class, what its type variables stand for.
Bindings = dict[type, dict[Any, Any]]


class Declared:
    """What `Task` derives from, so that this module need not import it."""


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    spec: pb.Kind
    input: codecs.Codec
    checkpoints: codecs.Checkpoints
    result: codecs.Codec
    # The name of each checkpoint's handler.
    phases: dict[type, str]


def of_class(cls: type) -> Kind:
    """Raises `NameError` while an annotation cannot be resolved."""
    if _KIND not in vars(cls):
        setattr(cls, _KIND, _read(cls))
    kind: Kind = getattr(cls, _KIND)
    return kind


def of(task: object) -> Kind:
    """For a subclass of `Task`, or an instance of one."""
    cls = task if isinstance(task, type) else type(task)
    if not (issubclass(cls, Declared) and hasattr(cls, "name")):
        raise topology.invalid(f"{task!r:.100}", 'a task is declared as class Name(Task[...], name="...")')
    try:
        return of_class(cls)
    except NameError as error:
        advice = "define or import that name at the top level of its module"
        raise topology.invalid(cls.__name__, f"an annotation cannot be resolved ({error}); {advice}") from None


def prepare_start(kind: object, input: object) -> tuple[str, int, bytes, Any]:
    """From a task's class or its name: the name, the version or zero, the input as JSON, and the result's type."""
    body = values.encode(input, what="a task's input")
    if isinstance(kind, str):
        return texts.checked(kind, "a task's kind"), 0, body, Any
    known = of(kind)
    try:
        known.input.decode(body)
    except (TypeError, ValueError) as error:
        raise TasukiError("input.invalid", f"the input does not fit task {known.spec.name!r}: {error}") from None
    return known.spec.name, known.spec.version, body, known.result.type


def _read(cls: type) -> Kind:
    owner, spec = f"task {getattr(cls, 'name', '')!r}", pb.Kind()
    bindings: Bindings = {}
    input_type, union, result_type = _type_arguments(cls, owner, bindings)
    classes = codecs.members(union)
    if not all(map(codecs.is_record, classes)) or len({each.__name__ for each in classes}) < len(classes):
        forms = "dataclasses, msgspec Structs or Pydantic models, each with a name of its own"
        raise topology.invalid(owner, f"its checkpoint is {union!r}; write Task[Input, A | B], where those are {forms}")
    if odd := [each.__name__ for each in classes if not codecs.is_object(each)]:
        raise topology.invalid(owner, f"its checkpoint {odd[0]} must be written as a JSON object; give it named fields")
    try:
        spec.input_schema = schemas.json_schema(input_type)
        for each in *classes, result_type:
            schemas.json_schema(each)
        input, result = codecs.Codec(input_type, "the input"), codecs.Codec(result_type, "the result")
        checkpoints = codecs.Checkpoints(classes)
    except TypeError as error:
        raise topology.invalid(owner, f"one of its types is not supported ({error})") from None
    phases: dict[type, str] = {}
    problems = [
        *set_options(spec, {name: getattr(cls, name, None) for name in _OPTIONS}, owner),
        *reflection.callback_problems(cls, owner, _CALLBACKS),
        *_read_phases(cls, owner, spec, classes, phases, bindings),
    ]
    if not hasattr(cls, "initial"):
        problems.append(topology.invalid(owner, "it needs a method initial(self, input), for its first checkpoint"))
    topology.raise_all(problems or topology.kind_problems(spec))
    return Kind(spec, input, checkpoints, result, phases)


def _type_arguments(cls: type, owner: str, bindings: Bindings) -> list[Any]:
    """Those of `Task`, through any generic classes in between, which are added to `bindings`."""

    def find(base: Any, given: dict[Any, Any]) -> list[Any] | None:
        origin = typing.get_origin(base) or base
        if not (isinstance(origin, type) and issubclass(origin, Declared)):
            return None
        arguments = [_substituted(each, given) for each in typing.get_args(base)]
        if Declared in origin.__bases__:
            return arguments or None
        bound = bindings[origin] = dict(zip(getattr(origin, "__parameters__", ()), arguments, strict=False))
        bases = vars(origin).get("__orig_bases__", origin.__bases__)
        return next(filter(None, (find(each, bound) for each in bases)), None)

    if (found := find(cls, {})) is None:
        raise topology.invalid(owner, "it needs its types; write Task[Input, A | B, Result]")
    return [reflection.resolve(cls, each) for each in found]


def _substituted(kind: Any, given: dict[Any, Any]) -> Any:
    if isinstance(kind, typing.TypeVar):
        return given.get(kind, Any)
    parameters = () if isinstance(kind, type) else getattr(kind, "__parameters__", ())
    return kind[tuple(given.get(each, Any) for each in parameters)] if parameters else kind


def _read_phases(
    cls: type, owner: str, spec: pb.Kind, classes: list[type], phases: dict[type, str], bindings: Bindings
) -> Iterator[TasukiError]:
    for name, handler in inspect.getmembers_static(cls):
        if not (name == ABORT or isinstance(getattr(handler, PHASE, None), tuple)):
            continue
        parameters = reflection.bind(cls, name, 1)
        if not parameters or inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
            yield topology.invalid(owner, f"it needs the form {name}(self, task), with no yield")
            continue
        handled = [] if name == ABORT else _handled(cls, name, handler, parameters[0], bindings)
        if name != ABORT and not (handled and all(each in classes for each in handled)):
            form = f"task: RunningTask[Input, {classes[0].__name__}]"
            yield topology.invalid(owner, f"{name} must name a checkpoint from the task's union, as in `{form}`")
            continue
        for each in handled:
            if phases.setdefault(each, name) != name:
                message = f"in {owner}, both {phases[each]} and {name} handle {each.__name__}. Keep one."
                yield TasukiError("topology.duplicate_phase", message)
        yield from _read_options(handler, f"{name} of {owner}", spec, [each.__name__ for each in handled] or [""])
    for each in classes:
        if each not in phases:
            form = f"@phase def ...(self, task: RunningTask[Input, {each.__name__}])"
            yield TasukiError("topology.phase_missing", f"{owner} has no handler for {each.__name__}. Add `{form}`.")


def _handled(cls: type, name: str, handler: Any, parameter: str, bindings: Bindings) -> list[Any]:
    annotation = reflection.annotation(cls, handler, parameter)
    if given := bindings.get(next(base for base in cls.__mro__ if name in vars(base))):
        annotation = reflection.resolve(cls, _substituted(annotation, given))
    arguments = typing.get_args(annotation) if isinstance(typing.get_origin(annotation), type) else ()
    return codecs.members(arguments[1]) if len(arguments) > 1 and not isinstance(annotation, types.UnionType) else []


def _read_options(handler: Any, owner: str, spec: pb.Kind, tags: list[str]) -> Iterator[TasukiError]:
    retry, timeout_seconds = getattr(handler, PHASE, (None, None))
    given = {"timeout_seconds": timeout_seconds}
    if isinstance(retry, Retry):
        given |= {f"retry_{name}": value for name, value in asdict(retry).items()}
    elif retry is not None:
        yield topology.invalid(owner, f"retry is {retry!r}; write retry=Retry(attempts=...)")
    if retry or timeout_seconds is not None:
        for tag in tags:
            yield from set_options(spec.phases[tag], given, owner)
