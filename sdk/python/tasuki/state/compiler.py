"""Turns the annotation of one field or parameter into its shape, or refuses it."""

import collections
import types
import typing
from collections import abc
from typing import Any, ForwardRef, TypeVar, get_args, get_origin

from tasuki.annotations import annotations_of
from tasuki.state.containers import DictShape, ListShape, SetShape, TupleShape, TypedDictShape
from tasuki.state.records import RecordShape, is_model, record
from tasuki.state.scalars import Choice, NoneType, scalar
from tasuki.state.scope import Scope
from tasuki.state.shape import Shape, unsupported
from tasuki.state.unions import Forward, JsonShape, UnionShape

# By name, because typing_extensions has its own copies of some.
_QUALIFIERS = ("Annotated", "Final", "Required", "NotRequired", "ReadOnly")
_JSON_ATOM = NoneType | bool | int | float | str
_REMEDIES: dict[Any, str] = {
    collections.deque: "Use a list",
    collections.defaultdict: "Use a dict, with setdefault or get",
    collections.Counter: "Use a dict[..., int], with get",
    collections.OrderedDict: "Use a dict, which keeps its order",
    bytearray: "Use bytes",
    abc.Sequence: "Use a list or a tuple",
    abc.Collection: "Use a list, a tuple or a set",
    abc.Iterable: "Use a list, a tuple or a set",
}
_REMEDY = "Use a builtin type, an enum, a dataclass, a TypedDict, a msgspec Struct or a Pydantic model"


def compile_shape(annotation: Any, scope: Scope, where: str, *, parameter: bool = False) -> Shape:
    """Raises NameError if the annotation uses a name that is not defined yet."""
    compiler = _Compiler(where, parameter)
    shape = compiler.compile(annotation, scope)
    shapes = compiler.shapes
    while holders := [s for s in shapes if not s.mutable and any(part.mutable for part in s.parts())]:
        for holder in holders:
            holder.mutable = True
    for each in shapes:
        each.finish()
    return shape


class _Compiler:
    def __init__(self, where: str, parameter: bool) -> None:
        self.where = where
        self.parameter = parameter
        self.shapes: list[Shape] = []
        self.classes: dict[Any, Shape] = {}
        self.unfinished_names: dict[Any, Forward] = {}

    def compile(self, annotation: Any, scope: Scope) -> Shape:
        shape = self._shape(annotation, scope)
        if not shape.where:
            shape.where = self.where
            self.shapes.append(shape)
        return shape

    def _shape(self, annotation: Any, scope: Scope) -> Shape:
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if annotation is Any or annotation is object:
            return JsonShape(self.where)
        if isinstance(annotation, str | ForwardRef):
            source = _source(annotation)
            return self._named((source, scope.cls), source, _evaluate(annotation, scope), scope)
        if type(origin).__name__ == "TypeAliasType":
            inner = Scope(scope.cls, scope.surroundings, self._bind(origin.__type_params__, arguments, scope))
            return self._named(origin, origin.__name__, origin.__value__, inner)
        if isinstance(annotation, TypeVar):
            return scope.variables.get(annotation) or self.compile(annotation.__bound__ or Any, scope)
        if isinstance(annotation, typing.NewType):
            return self.compile(annotation.__supertype__, scope)
        if _qualifier(origin):
            return self.compile(arguments[0] if arguments else Any, scope)
        if origin is typing.Union or origin is types.UnionType:
            return UnionShape([self.compile(argument, scope) for argument in arguments])
        if origin is typing.Literal:
            return self._literal(arguments)
        cls = NoneType if origin is None else origin
        if isinstance(cls, type):
            shape = scalar(cls) or self._container(annotation, cls, scope) or self._class(cls, arguments, scope)
            if shape is not None:
                return shape
        name = getattr(cls, "__name__", repr(annotation))
        remedy = _REMEDIES.get(cls, _REMEDY) if isinstance(cls, type) else _REMEDY
        raise unsupported(self.where, f"uses the type {name}, which can't be guarded and stored", remedy)

    def _named(self, key: Any, name: str, annotation: Any, scope: Scope) -> Shape:
        if key in self.unfinished_names:
            return self.unfinished_names[key]
        forward = self.unfinished_names[key] = Forward(name)
        forward.target = self.compile(annotation, scope)
        del self.unfinished_names[key]
        return forward.target

    def _literal(self, values: tuple[Any, ...]) -> Shape:
        shape = Choice(f"Literal[{', '.join(map(repr, values))}]", values)
        if len(shape.values) != len(shape.forms):
            raise unsupported(self.where, f"is {shape.label}, two of whose values look alike in JSON", "Use one enum")
        return shape

    def _container(self, annotation: Any, cls: type, scope: Scope) -> Shape | None:
        arguments = get_args(annotation)
        first = arguments[0] if arguments else Any
        if cls in (list, abc.MutableSequence):
            return ListShape(self.compile(first, scope))
        if self.parameter and cls in (abc.Sequence, abc.Collection, abc.Iterable):
            return ListShape(self.compile(first, scope), cls)
        if cls in (set, frozenset, abc.Set, abc.MutableSet):
            return SetShape(self.compile(_JSON_ATOM if first is Any else first, scope), cls is frozenset)
        if cls in (dict, abc.Mapping, abc.MutableMapping):
            key = self.compile(str if first is Any else first, scope)
            return DictShape(key, self.compile(arguments[1] if len(arguments) > 1 else Any, scope))
        if cls is tuple:
            if not hasattr(annotation, "__args__") or arguments[1:] == (...,):
                return TupleShape([self.compile(first, scope)], repeats=True)
            return TupleShape([self.compile(argument, scope) for argument in arguments])
        return None

    def _class(self, cls: Any, arguments: tuple[Any, ...], outer: Scope) -> Shape | None:
        variables = self._bind(getattr(cls, "__parameters__", ()), arguments, outer)
        key = (cls, *((shape.label, shape.accepts) for shape in variables.values()))
        if key in self.classes:
            return self.classes[key]
        scope = Scope(cls, outer.surroundings, variables)
        # Each shape is remembered before its fields are compiled, since they may lead back to it.
        if issubclass(cls, dict) and hasattr(cls, "__required_keys__"):
            self.classes[key] = typed_dict = TypedDictShape(cls.__name__)
            self._fill_typed_dict(typed_dict, cls, scope)
        elif issubclass(cls, tuple) and hasattr(cls, "_fields"):
            self.classes[key] = named_tuple = TupleShape([], cls=cls)
            named_tuple.items = [self._field(name, scope) for name in cls._fields]
        elif (shape := record(cls, self.where)) is not None:
            self.classes[key] = shape
            self._fill_record(shape, cls, scope)
        return self.classes.get(key)

    def _bind(self, variables: tuple[Any, ...], arguments: tuple[Any, ...], scope: Scope) -> dict[Any, Shape]:
        return {name: self.compile(argument, scope) for name, argument in zip(variables, arguments, strict=False)}

    def _fill_record(self, shape: RecordShape, cls: Any, scope: Scope) -> None:
        for name in shape.defaults:
            if is_model(cls):
                shape.fields[name] = self.compile(cls.model_fields[name].annotation, scope)
            else:
                shape.fields[name] = self._field(name, scope)

    def _field(self, name: str, scope: Scope) -> Shape:
        variables = dict(scope.variables)
        for base in scope.cls.__mro__:
            inner = Scope(base, scope.surroundings, variables)
            if name in (annotations := annotations_of(base)):
                return self.compile(annotations[name], inner)
            for parent in vars(base).get("__orig_bases__", ()):
                variables |= self._bind(getattr(get_origin(parent), "__parameters__", ()), get_args(parent), inner)
        return self.compile(Any, scope)

    def _fill_typed_dict(self, shape: TypedDictShape, cls: Any, scope: Scope) -> None:
        for name, annotation in annotations_of(cls).items():
            shape.fields[name] = self.compile(annotation, scope)
            # `__required_keys__` misses a qualifier that is inside a string annotation.
            required = name in cls.__required_keys__
            annotation = _evaluate(annotation, scope)
            while qualifier := _qualifier(get_origin(annotation)):
                required = {"Required": True, "NotRequired": False}.get(qualifier, required)
                annotation = get_args(annotation)[0]
            if required:
                shape.required.add(name)


def _qualifier(origin: Any) -> str | None:
    name = getattr(origin, "__name__", None)
    return name if name in _QUALIFIERS and origin.__module__.startswith("typing") else None


def _source(annotation: str | ForwardRef) -> str:
    return annotation if isinstance(annotation, str) else annotation.__forward_arg__


def _evaluate(annotation: Any, scope: Scope) -> Any:
    if isinstance(annotation, str | ForwardRef):
        return scope.evaluate(_source(annotation), getattr(annotation, "__forward_module__", None))
    return annotation
