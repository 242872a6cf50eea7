"""`@change`: the method that records a call and applies it, and the reader that applies the record again.

A record is one line of JSON, such as `{"@":"added","amount":3}`. No parameter can be named `@`.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import msgspec

from tasuki.annotations import annotations_of, signature_of
from tasuki.state.compiler import compile_shape
from tasuki.state.guard import PRISTINE, UNHOSTED, Guard
from tasuki.state.scalars import INT_DIGITS, Float
from tasuki.state.scope import Scope
from tasuki.state.shape import Misfit, Shape, loaded, unsupported
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError

NAME_KEY = "@"
Method = TypeVar("Method", bound=Callable[..., Any])

# Generated, because binding `*args, **kwargs` to names would cost more than all the rest of a change. Each `$` becomes
# a prefix that keeps these names apart from the parameters.
_METHOD = """
def method({signature}):
    $guard = {self}._tasuki_guard
    if $guard.changing:
        return $nested($guard, $body, {arguments})
    $log = $guard.log
    if $log is None:
        return $unhosted($method, {arguments})
    if $overridden:
        $change.refuse_if_overridden({self})
    {captures}
    try:
        $record = $encode($Record({data})) + b"\\n"
    except ValueError:
        $change.check({values})
        raise
    if $len($record) > {short}:
        $change.check({values})
        $change.check_size($record)
    $mark = $len($guard.undo)
    $guard.changing = True
    try:
        $result = $body({arguments})
        if $guard.pending is not None:
            $guard.adopt_pending()
        $log.append($record)
    except BaseException:
        $guard.pending = None
        $guard.unwind($mark)
        raise
    finally:
        $guard.changing = False
    return $result
"""
_CAPTURE = """
    if $type({name}) is $exact{n} or ($type({name}) is $float{n} and {name} - {name} == 0.0):
        $data{n} = {name}
    else:
        $data{n}, {name} = $capture($shape{n}, {name})
"""
_PREFIX = "_tasuki_"


def change(body: Method) -> Method:
    """Makes a method of a `State` the way to alter it: a call records its arguments, then applies the body.

    A restore runs the body again on the recorded arguments, so it must depend on nothing but them and the state.
    """
    return cast(Method, Change(body).method)


class Change:
    def __init__(self, body: Callable[..., Any]) -> None:
        self.body = body
        self.name = ""
        self.receiver, *self.parameters = _parameters(body)
        self.shapes: list[Shape] = []
        self.reader: type[msgspec.Struct] | None = None
        self.globals: dict[str, Any] = {}
        self._provide(body=body, change=self, overridden=False, nested=_nested, unhosted=_unhosted, capture=_capture)
        self._provide(encode=msgspec.json.Encoder().encode, len=len, type=type)
        self.method = self._generate_method()

    def compile(self, name: str, scope: Scope) -> None:
        where = f"{scope.cls.__name__}.{name}"
        annotations = annotations_of(inspect.unwrap(self.body))
        self.shapes = [
            compile_shape(annotations.get(p.name, Any), scope, f"{where}({p.name})", parameter=True)
            for p in self.parameters
        ]
        self.name = name
        for n, shape in enumerate(self.shapes):
            floats = float if isinstance(shape, Float) else None
            self._provide(**{f"shape{n}": shape, f"exact{n}": shape.exact, f"float{n}": floats})
        self._provide(Record=self._struct([(f"p{n}", Any) for n in range(len(self.shapes))]))
        self.reader = self._generate_reader()

    def mark_overridden(self) -> None:
        self._provide(overridden=True)

    def refuse_if_overridden(self, state: Any) -> None:
        if state._tasuki_schema.changes.get(self.name) is not self:
            raise TasukiError(
                "state.mutated",
                f"{self.body.__qualname__} is overridden in {type(state).__name__}, so a restore would run the other "
                "body. Call it only from inside a change.",
            )

    def check(self, *values: Any) -> None:
        """The checks that exact strings and integers skip. Only a long or unencodable record can fail them."""
        for shape, value in zip(self.shapes, values, strict=True):
            if shape.exact is not None:
                _capture(shape, value)

    def check_size(self, record: bytes) -> None:
        if len(record) > limits.VALUE_BYTES:
            raise limits.exceeded(f"The change {self.body.__qualname__}", len(record), limits.VALUE_BYTES)

    def _provide(self, **names: Any) -> None:
        self.globals.update({_PREFIX + name: value for name, value in names.items()})

    def _define(self, name: str, source: str) -> Any:
        exec(compile(source.replace("$", _PREFIX), f"<change {self.body.__qualname__}>", "exec"), self.globals)
        return self.globals.pop(name)

    def _arguments(self, receiver: str, values: list[str]) -> str:
        pairs = zip(self.parameters, values, strict=True)
        return ", ".join([receiver, *(f"{p.name}={v}" if p.kind is p.KEYWORD_ONLY else v for p, v in pairs)])

    def _generate_method(self) -> Any:
        everything = [self.receiver, *self.parameters]
        names = [p.name for p in self.parameters]
        source = _METHOD.format(
            signature=str(inspect.Signature([inspect.Parameter(p.name, p.kind) for p in everything]))[1:-1],
            self=self.receiver.name,
            arguments=self._arguments(self.receiver.name, names),
            captures="".join(_CAPTURE.format(name=name, n=n) for n, name in enumerate(names)),
            data=", ".join(f"$data{n}" for n in range(len(names))),
            values=", ".join(names),
            short=INT_DIGITS,
        )
        method = self._define("method", source)
        optional = [p for p in self.parameters if p.default is not p.empty]
        method.__defaults__ = tuple(p.default for p in optional if p.kind is not p.KEYWORD_ONLY)
        method.__kwdefaults__ = {p.name: p.default for p in optional if p.kind is p.KEYWORD_ONLY}
        functools.update_wrapper(method, self.body)
        method._tasuki_change = self
        self._provide(method=method)
        return method

    def _generate_reader(self) -> type[msgspec.Struct]:
        """A Struct for this change's records, whose `apply(state)` runs the body. msgspec checks the exact types."""
        fields: list[Any] = []
        values = []
        for n, (parameter, shape) in enumerate(zip(self.parameters, self.shapes, strict=True)):
            field: tuple[Any, ...] = (f"p{n}", shape.exact or Any)
            if parameter.default is not parameter.empty:
                default, _ = _capture(shape, parameter.default)
                field += (msgspec.field(default_factory=lambda data=default: data),)  # type: ignore[misc]
            fields.append(field)
            load = f"record.p{n} if $type(record.p{n}) is $float{n} else $load($shape{n}, record.p{n})"
            values.append(f"record.p{n}" if shape.exact else load)
        self._provide(load=loaded)
        apply = self._define("apply", f"def apply(record, state): $body({self._arguments('state', values)})")
        return self._struct(fields, kw_only=True, forbid_unknown_fields=True, namespace={"apply": apply})

    def _struct(self, fields: list[Any], **options: Any) -> type[msgspec.Struct]:
        rename = {f"p{n}": parameter.name for n, parameter in enumerate(self.parameters)}
        return msgspec.defstruct(self.name, fields, tag_field=NAME_KEY, tag=self.name, rename=rename, **options)


def _parameters(body: Any) -> list[inspect.Parameter]:
    where = getattr(body, "__qualname__", repr(body))
    if not inspect.isfunction(body) or not (parameters := list(signature_of(body).parameters.values())):
        raise unsupported(where, "is not an instance method", "Put @change on a plain method that takes self")
    suspending = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(test(function) for test in suspending for function in (body, inspect.unwrap(body))):
        raise unsupported(where, "is async or a generator", "Use a plain def, and pass it what you awaited")
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            problem = "takes any number of arguments, but a change records each by name"
            raise unsupported(f"{where}({parameter.name})", problem, "Take a list or a dict")
    return parameters


def _capture(shape: Shape, value: Any) -> tuple[Any, Any]:
    try:
        data = shape.dump(value, 0)
        return data, shape.load(data, None, 0)
    except Misfit as misfit:
        raise misfit.invalid(shape.where) from None


def _nested(guard: Guard, body: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    mark, admitted = len(guard.undo), len(guard.pending or ())
    try:
        return body(*args, **kwargs)
    except BaseException:
        if guard.pending is not None:
            del guard.pending[admitted:]
        guard.unwind(mark)
        raise


def _unhosted(method: Callable[..., Any], state: Any, /, *args: Any, **kwargs: Any) -> Any:
    if state._tasuki_guard not in (PRISTINE, UNHOSTED):
        raise TasukiError(
            "state.mutated",
            f"{method.__qualname__} was called while its Cell was not running a handler. Use a state only inside "
            "the handler that it was passed to.",
        )
    object.__setattr__(state, "_tasuki_guard", Guard(log=[]))
    try:
        return method(state, *args, **kwargs)
    finally:
        object.__setattr__(state, "_tasuki_guard", UNHOSTED)
