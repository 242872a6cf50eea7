"""`State`, the class that users extend. An instance's `__dict__` holds its fields, in order, and nothing else."""

import dataclasses
import reprlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, dataclass_transform

from tasuki.state.guard import PRISTINE, UNHOSTED, Guard, guarded_copy, mutated
from tasuki.state.scalars import INT_ABOVE, INT_BELOW
from tasuki.state.schema import Schema
from tasuki.state.shape import Misfit, Shape, describe, unreadable, unsupported
from tasuki_proto.errors import TasukiError

AnyState = TypeVar("AnyState", bound="State")
_put = dict.__setitem__


@dataclass_transform(kw_only_default=True, field_specifiers=(dataclasses.field,))
class State:
    """The durable state of one Cell: annotated fields with defaults, altered only by `@change` methods."""

    __slots__ = ("__dict__", "_tasuki_guard")
    _tasuki_schema: ClassVar[Schema]
    _tasuki_depth: ClassVar[int] = 0

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._tasuki_schema = Schema(cls)
        cls._tasuki_schema.compile(last_chance=False)

    def __init__(self, /, **values: Any) -> None:
        schema = _schema(type(self))
        for name in values:
            if name not in schema.shapes:
                raise _no_such_field(self, name)
        for name in schema.required:
            if name not in values:
                raise _no_default(type(self), name)
        _fill(self, {name: guarded_copy(value, schema.shapes[name], self, 0) for name, value in values.items()})

    @classmethod
    def init_state(cls, key: str | None) -> Self:
        """The state of a Cell that has no changes yet."""
        # `_fill`, flattened: this runs once for every new or reloaded Cell.
        schema = cls._tasuki_schema
        if not schema.ready:
            schema.compile()
        if schema.required:
            raise _no_default(cls, schema.required[0])
        self = object.__new__(cls)
        fields = schema.template.copy()
        for name, shape, data in schema.unshared:
            fields[name] = shape.load(data, self, 0)
        _set_fields(self, fields)
        set_guard(self, PRISTINE)
        return self

    @classmethod
    def state_from_json(cls, data: Any) -> Self:
        """Builds a state from decoded JSON. A field that is missing takes its default."""
        return from_data(cls, data)

    def __eq__(self, other: object) -> bool:
        return self.__dict__ == other.__dict__ if type(other) is type(self) else NotImplemented

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.__dict__.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy, shallow or deep, shares nothing with this state and belongs to no host.
        shapes = self._tasuki_schema.shapes
        return from_data, (type(self), {name: shapes[name].dump(value, 0) for name, value in self.__dict__.items()})

    # A type checker that saw these would allow an assignment to any name.
    if not TYPE_CHECKING:

        def __setattr__(self, name, value):
            try:
                guard = self._tasuki_guard
            except AttributeError:
                raise unsupported(type(self).__name__, "has its own __init__", "Remove it, or @dataclass") from None
            # Counters are most of all writes, and the general path takes twice as long.
            if (
                type(value) is int
                and guard.changing
                and self._tasuki_schema.exact.get(name) is int
                and INT_BELOW < value < INT_ABOVE
            ):
                fields = self.__dict__
                guard.undo.append((_put, fields, name, fields[name]))
                fields[name] = value
            else:
                _assign(self, guard, name, value)

        def __delattr__(self, name):
            where = f"{type(self).__name__}.{name}"
            raise Misfit("can't be deleted").invalid(where) if self._tasuki_guard.changing else mutated(where)


State._tasuki_schema = Schema(State)
State._tasuki_schema.compile()
set_guard: Callable[[State, Guard], None] = vars(State)["_tasuki_guard"].__set__
_set_fields: Callable[[State, dict[str, Any]], None] = vars(State)["__dict__"].__set__


def plain(state: State) -> dict[str, Any]:
    """The state's fields by name, for encoding. The values are the live ones, and still guarded."""
    return state.__dict__.copy()


def from_data(cls: type[AnyState], data: Any) -> AnyState:
    schema = _schema(cls)
    if not isinstance(data, dict):
        raise unreadable(f"{cls.__name__} expects a JSON object, not {describe(data)}")
    for name in schema.required:
        if name not in data:
            raise unreadable(f"{cls.__name__}.{name} is missing and has no default")
    state = object.__new__(cls)
    values = {}
    for name, item in data.items():
        if name not in schema.shapes:
            raise unreadable(f"{cls.__name__} has no field {name!r}")
        try:
            values[name] = schema.shapes[name].load(item, state, 0)
        except Misfit as misfit:
            raise misfit.unreadable(f"{cls.__name__}.{name}") from None
    _fill(state, values)
    return state


def _schema(cls: type[State]) -> Schema:
    schema = cls._tasuki_schema
    if not schema.ready:
        schema.compile()
    return schema


def _fill(state: State, values: dict[str, Any]) -> None:
    schema = state._tasuki_schema
    fields = schema.template | values
    for name, shape, data in schema.unshared:
        if name not in values:
            fields[name] = shape.load(data, state, 0)
    _set_fields(state, fields)
    set_guard(state, UNHOSTED if values else PRISTINE)


def _assign(state: State, guard: Guard, name: str, value: Any) -> None:
    shape = state._tasuki_schema.shapes.get(name)
    if shape is None and isinstance(attribute := getattr(type(state), name, None), property):
        attribute.__set__(state, value)
    elif not guard.changing:
        if name != "__orig_class__":  # Set by `Generic`, which does not need it.
            raise mutated(f"{type(state).__name__}.{name}")
    elif shape is None:
        raise _no_such_field(state, name)
    else:
        fields = state.__dict__
        old = fields[name]
        if value is not old:
            fields[name] = guard.admit(_adopt, state, name, value, shape)
            guard.undo.append((_put, fields, name, old))


def _adopt(guard: Guard, state: State, name: str, value: Any, shape: Shape) -> None:
    if state.__dict__[name] is value:
        state.__dict__[name] = guarded_copy(value, shape, state, 0)


def _no_such_field(state: State, name: str) -> TasukiError:
    return TasukiError("value.invalid", f"{type(state).__name__} has no field {name!r}. Declare it with a type.")


def _no_default(cls: type, name: str) -> TasukiError:
    return TasukiError(
        "value.invalid",
        f"{cls.__name__}.{name} has no default. Give it one, or pass it to {cls.__name__}(...) in init_state.",
    )
