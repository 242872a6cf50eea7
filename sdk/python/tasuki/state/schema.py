"""What a State class declares: its fields, their defaults and its changes."""

import dataclasses
import functools
import inspect
import operator
import re
import threading
from typing import Any, ClassVar, get_origin

import msgspec

from tasuki.annotations import annotations_of
from tasuki.state.changes import Change
from tasuki.state.compiler import compile_shape
from tasuki.state.records import cached_properties
from tasuki.state.scope import Scope, Surroundings
from tasuki.state.shape import Misfit, Shape, unsupported

_CLASS_VARIABLE = re.compile(r"""['"]?(\w+\.)?ClassVar\b""")
_compiling = threading.RLock()


class Schema:
    """Compiled with its class or, if an annotation names something defined later, for the first instance."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        self.ready = False
        self.surroundings: Surroundings | None = Surroundings(cls)
        self.shapes: dict[str, Shape] = {}
        self.exact: dict[str, type | None] = {}
        self.template: dict[str, Any] = {}  # Every field in order, with its default if instances can share it.
        self.unshared: list[tuple[str, Shape, Any]] = []  # The JSON data of each mutable default.
        self.required: list[str] = []
        self.converted: list[tuple[str, Shape]] = []  # Fields that msgspec can't write as they are.
        self.changes: dict[str, Change] = {}
        self.decoder: msgspec.json.Decoder[Any] | None = None

    def compile(self, *, last_chance: bool = True) -> None:
        with _compiling:
            if self.ready:
                return
            undefined = [*self._compile_fields(), *self._compile_changes()]
            if undefined:
                if last_chance:
                    where, error = undefined[0]
                    remedy = "Define or import the type where the class can see it at run time"
                    raise unsupported(where, f"has an annotation that can't be resolved: {error}", remedy)
                return
            self.exact = {name: shape.exact for name, shape in self.shapes.items()}
            self.converted = [(name, shape) for name, shape in self.shapes.items() if not shape.native]
            if readers := [change.reader for change in self.changes.values()]:
                self.decoder = msgspec.json.Decoder(functools.reduce(operator.or_, readers))
            self.surroundings = None
            self.ready = True

    def _scope(self, base: type) -> Scope:
        schema = vars(base).get("_tasuki_schema")
        surroundings = (schema and schema.surroundings) or self.surroundings
        assert surroundings is not None
        return Scope(base, surroundings)

    def _compile_fields(self) -> list[tuple[str, NameError]]:
        declared = {
            name: (annotation, base)
            for base in reversed(self.cls.__mro__)
            for name, annotation in annotations_of(base).items()
            if not name.startswith("_tasuki_")
        }
        self._refuse_unguarded_members(declared)
        self.shapes, self.template, self.unshared, self.required = {}, {}, [], []
        undefined = []
        for name, (annotation, base) in declared.items():
            if _is_class_variable(annotation):
                continue
            where = f"{self.cls.__name__}.{name}"
            inherited = vars(base).get("_tasuki_schema")
            try:
                if inherited is not None and inherited.ready:
                    # The names in its annotation may have been local to a function that has returned.
                    shape = inherited.shapes[name]
                else:
                    shape = compile_shape(annotation, self._scope(base), where)
            except NameError as error:
                undefined.append((where, error))
            else:
                self._add_field(name, shape)
        return undefined

    def _add_field(self, name: str, shape: Shape) -> None:
        self.shapes[name] = shape
        self.template[name] = None
        try:
            data = _default_data(getattr(self.cls, name, dataclasses.MISSING), shape)
            if data is dataclasses.MISSING:
                self.required.append(name)
            elif shape.mutable:
                self.unshared.append((name, shape, data))
            else:
                self.template[name] = shape.load(data, None, 0)
        except Misfit as misfit:
            raise misfit.invalid(f"The default of {shape.where}") from None

    def _refuse_unguarded_members(self, declared: dict[str, Any]) -> None:
        for name in cached_properties(self.cls):
            raise unsupported(f"{self.cls.__name__}.{name}", "is cached and would go stale", "Use a plain property")
        for name, value in vars(self.cls).items():
            where = f"{self.cls.__name__}.{name}"
            if name in ("__init__", "__post_init__", "__setattr__") and self.cls.__base__ is not object:
                raise unsupported(where, "can't be defined on a State", "Give the fields defaults, or use init_state")
            is_constant = name.isupper() or name.startswith("__")
            if isinstance(value, list | dict | set | dataclasses.Field) and name not in declared and not is_constant:
                raise unsupported(where, "has no annotation, so all Cells would share it", "Give it a type or ClassVar")

    def _compile_changes(self) -> list[tuple[str, NameError]]:
        self.changes = {}
        undefined = []
        for base in self.cls.__mro__:
            for name, member in vars(base).items():
                change = getattr(member, "_tasuki_change", None) if inspect.isfunction(member) else None
                if change is None:
                    continue
                try:
                    if change.reader is None:
                        change.compile(name, self._scope(base))
                except NameError as error:
                    undefined.append((f"{base.__name__}.{name}", error))
                    continue
                if self.changes.setdefault(change.name, change) is not change:
                    change.mark_overridden()
        return undefined


def _is_class_variable(annotation: Any) -> bool:
    if isinstance(annotation, str):
        return _CLASS_VARIABLE.match(annotation) is not None
    return annotation is ClassVar or get_origin(annotation) is ClassVar


def _default_data(default: Any, shape: Shape) -> Any:
    if isinstance(default, dataclasses.Field):
        if default.default_factory is not dataclasses.MISSING:
            data = shape.dump(default.default_factory(), 0)
            if data != shape.dump(default.default_factory(), 0):
                problem = "has a default_factory whose result varies, so a restore would start from another value"
                raise unsupported(shape.where, problem, "Pass the value to a change")
            return data
        default = default.default
    return default if default is dataclasses.MISSING else shape.dump(default, 0)
