"""The subclass that stands for a mutable dataclass, Struct or model inside a State."""

import copy
import functools
import operator
from collections.abc import Callable
from typing import Any

import msgspec

from tasuki.state.guard import GUARDED_SLOTS, Guard, guarded_copy, writable
from tasuki.state.shape import Misfit, Shape


@functools.cache
def guarded_class(cls: Any, names: tuple[str, ...], build: Callable[..., Any], put: Callable[..., None]) -> type:
    """Library code may make instances of this class that no State owns. Those behave as the plain class does."""

    def unguarded(self: Any) -> Any:
        return build(cls, {name: getattr(self, name) for name in names})

    def set_attribute(self: Any, name: str, value: Any) -> None:
        if not hasattr(self, "_tasuki_owner"):
            cls.__setattr__(self, name, value)
            return
        guard = writable(self)
        shape = self._tasuki_shape.fields.get(name)
        if shape is not None:
            old = getattr(self, name)
            if value is not old:
                put(self, name, guard.admit(adopt, self, name, value, shape))
                guard.undo.append((put, self, name, old))
        elif isinstance(attribute := getattr(cls, name, None), property):
            attribute.__set__(self, value)
        else:
            raise Misfit(f"has no field {name!r} in {cls.__name__}").invalid(self._tasuki_shape.where)

    def delete_attribute(self: Any, name: str) -> None:
        if hasattr(self, "_tasuki_owner"):
            writable(self)
            raise Misfit(f"can't lose {cls.__name__}.{name}").invalid(self._tasuki_shape.where)
        cls.__delattr__(self, name)

    def adopt(guard: Guard, record: Any, name: str, value: Any, shape: Shape) -> None:
        if getattr(record, name) is value:
            put(record, name, guarded_copy(value, shape, record._tasuki_owner, record._tasuki_depth))

    def comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        return lambda self, other: compare(unguarded(self), unguarded(other) if type(other) is type(self) else other)

    namespace: dict[str, Any] = {
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        # Generated comparisons and dataclasses.replace go by `__class__`.
        "__class__": property(lambda self: cls),
        "__setattr__": set_attribute,
        "__delattr__": delete_attribute,
        "__copy__": unguarded,
        "__deepcopy__": lambda self, memo=None: copy.deepcopy(unguarded(self), memo),
        "__reduce_ex__": lambda self, protocol: unguarded(self).__reduce_ex__(protocol),
    }
    options: dict[str, Any] = {}
    if issubclass(cls, msgspec.Struct):
        # A Struct can't have extra slots, and its comparisons go by the real type.
        config = cls.__struct_config__
        options = {"dict": True, "gc": True, "tag": config.tag}
        if config.eq:
            for name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
                namespace[name] = comparison(getattr(operator, name))
    else:
        namespace["__slots__"] = GUARDED_SLOTS
    guarded: type = type(cls)(cls.__name__, (cls,), namespace, **options)
    return guarded
