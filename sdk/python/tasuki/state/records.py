"""The shape of a dataclass, a msgspec Struct or a Pydantic model.

A record is rebuilt without its constructor. `__post_init__` and validators ran when the user made it, and running
them again on every copy and restore could alter it.
"""

import dataclasses
import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from tasuki.state.guarded_record import guarded_class
from tasuki.state.shape import Misfit, Shape, unsupported

TAG = "_tag"
_PLACEHOLDER: list[None] = []
Default = Callable[[], Any] | None


class RecordShape(Shape):
    kinds = (dict,)

    def __init__(
        self,
        cls: type,
        frozen: bool,
        defaults: dict[str, Default],
        build: Callable[[Any, dict[str, Any]], Any],
        put: Callable[[Any, str, Any], None] = object.__setattr__,
    ) -> None:
        self.cls = cls
        self.label = cls.__name__
        self.accepts = (cls,)
        self.frozen = frozen
        self.mutable = not frozen
        self.defaults = defaults
        self.build = build
        self.put = put
        self.fields: dict[str, Shape] = {}
        self.caches = cached_properties(cls)

    def parts(self) -> Iterable[Shape]:
        return self.fields.values()

    def finish(self) -> None:
        if self.mutable and self.caches:
            problem = f"holds {self.label}, whose cached_property {self.caches[0]} would go stale"
            raise unsupported(self.where, problem, "Use a plain property")

    @functools.cached_property
    def guarded(self) -> type:
        return guarded_class(self.cls, tuple(self.defaults), self.build, self.put)

    def dump(self, value: Any, depth: int) -> Any:
        # An instance of a subclass would come back as the declared class.
        if value.__class__ is not self.cls:
            raise self.misfit(value)
        if type(value) is self.cls:
            self._refuse_extras(value)
        depth = self.descend(depth)
        data = {}
        for name, shape in self.fields.items():
            try:
                data[name] = shape.dump(getattr(value, name, dataclasses.MISSING), depth)
            except Misfit as misfit:
                raise misfit.inside(name) from None
        return data

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        if not isinstance(data, dict):
            raise self.misfit(data)
        depth = self.descend(depth)
        if data.keys() != self.fields.keys():
            data = self._complete(data, depth)
        values = {}
        for name, shape in self.fields.items():
            try:
                values[name] = shape.load(data[name], owner, depth)
            except Misfit as misfit:
                raise misfit.inside(name) from None
        if owner is None or self.frozen:
            return self.build(self.cls, values)
        record = self.build(self.guarded, values)
        self.put(record, "_tasuki_owner", owner)
        self.put(record, "_tasuki_shape", self)
        self.put(record, "_tasuki_depth", depth)
        return record

    def _refuse_extras(self, value: Any) -> None:
        for name in getattr(value, "__dict__", ()):
            if name not in self.fields and name not in self.caches and name != "__orig_class__":
                raise Misfit(f"would lose {self.label}.{name}, which is not a declared field")

    def _complete(self, data: dict[str, Any], depth: int) -> dict[str, Any]:
        for name in data:
            if name not in self.fields and (name, data[name]) != (TAG, self.label):
                raise Misfit(f"has no field {name!r} in {self.label}")
        data = dict(data)
        for name, default in self.defaults.items():
            if name not in data:
                if default is None:
                    raise Misfit(f"lacks {self.label}.{name}, which has no default")
                data[name] = self.fields[name].dump(default(), depth)
        return data


def cached_properties(cls: type) -> list[str]:
    members = (member for base in cls.__mro__ for member in vars(base).items())
    return [name for name, value in members if isinstance(value, functools.cached_property)]


def is_model(kind: object) -> bool:
    """Whether this is a Pydantic model class."""
    # A program that has not imported Pydantic has no models, and should not pay for the import.
    pydantic = sys.modules.get("pydantic.main")
    return pydantic is not None and isinstance(kind, type) and pydantic.BaseModel in kind.__mro__


def record(cls: Any, where: str) -> RecordShape | None:
    """The class's shape, with its fields still to be compiled."""
    if issubclass(cls, msgspec.Struct):
        return _struct(cls)
    if is_model(cls):
        return _model(cls, where)
    if hasattr(cls, "__dataclass_fields__"):
        defaults = {f.name: _default(f.default, f.default_factory) for f in dataclasses.fields(cls)}
        return RecordShape(cls, cls.__dataclass_params__.frozen, defaults, _build_dataclass)
    return None


def _default(value: Any, factory: Any) -> Default:
    if factory is not dataclasses.MISSING:
        return factory  # type: ignore[no-any-return]
    return None if value is dataclasses.MISSING else lambda: value


def _struct(cls: type[msgspec.Struct]) -> RecordShape:
    # msgspec.structs.fields would evaluate the annotations, and it can't see a function's local names.
    defaults: dict[str, Default] = dict.fromkeys(cls.__struct_fields__)
    for name, value in zip(reversed(cls.__struct_fields__), reversed(cls.__struct_defaults__), strict=False):
        if value is not msgspec.NODEFAULT:
            is_factory = type(value).__name__ == "Factory" and type(value).__module__.startswith("msgspec")
            defaults[name] = _default(value, value.factory if is_factory else dataclasses.MISSING)
    return RecordShape(cls, cls.__struct_config__.frozen, defaults, _build_struct, msgspec.structs.force_setattr)


def _model(cls: Any, where: str) -> RecordShape:
    if cls.__private_attributes__ or cls.model_config.get("extra") == "allow":
        problem = f"holds {cls.__name__}, whose private or extra attributes can't be stored"
        raise unsupported(where, problem, "Declare each as a field")
    defaults: dict[str, Default] = {
        name: None if field.is_required() else functools.partial(field.get_default, call_default_factory=True)
        for name, field in cls.model_fields.items()
    }
    return RecordShape(cls, cls.model_config.get("frozen", False), defaults, _build_model)


def _build_dataclass(cls: Any, values: dict[str, Any]) -> Any:
    self = object.__new__(cls)
    for name, value in values.items():
        object.__setattr__(self, name, value)
    return self


def _build_struct(cls: Any, values: dict[str, Any]) -> Any:
    # Starting from lists keeps the Struct known to the garbage collector, which a guarded one needs: it is in a cycle.
    maker = _without_post_init(cls)
    self = maker(**dict.fromkeys(values, _PLACEHOLDER))
    if maker is not cls:
        vars(object)["__class__"].__set__(self, cls)
    for name, value in values.items():
        msgspec.structs.force_setattr(self, name, value)
    return self


@functools.cache
def _without_post_init(cls: Any) -> Any:
    """A Struct can be made only by a constructor, so this gives one with the same layout that checks nothing."""
    if not hasattr(cls, "__post_init__"):
        return cls
    return type(cls)(cls.__name__, (cls,), {"__post_init__": lambda self: None})


def _build_model(cls: Any, values: dict[str, Any]) -> Any:
    self = object.__new__(cls)
    object.__setattr__(self, "__dict__", values)
    object.__setattr__(self, "__pydantic_fields_set__", set(values))
    if not cls.__pydantic_root_model__:
        object.__setattr__(self, "__pydantic_extra__", None)
        object.__setattr__(self, "__pydantic_private__", None)
    return self
