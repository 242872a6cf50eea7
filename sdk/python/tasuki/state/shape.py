"""A shape is a compiled annotation: it checks a value, turns it into JSON data, and builds it again.

`depth` is always the number of containers around the value. `owner` is the State that a loaded value will belong to,
or None for an ordinary, unguarded value.
"""

import reprlib
from collections.abc import Iterable
from typing import Any

from tasuki_proto import limits
from tasuki_proto.errors import TasukiError


class Misfit(Exception):
    """A value, or stored data, that does not fit a shape. Whoever started the walk knows which error that is."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path = ""

    def inside(self, name: str) -> "Misfit":
        self.path = f".{name}{self.path}"
        return self

    def invalid(self, where: str) -> TasukiError:
        return TasukiError(
            "value.invalid", f"{where}{self.path} {self.reason}. Convert the value, or change the declared type."
        )

    def unreadable(self, where: str) -> TasukiError:
        return unreadable(f"{where}{self.path} {self.reason}")


def unreadable(cause: str) -> TasukiError:
    return TasukiError(
        "state.unreadable", f"The data does not fit: {cause}. Keep the class able to read it, or migrate the data."
    )


def unsupported(where: str, problem: str, remedy: str) -> TasukiError:
    return TasukiError("state.unsupported_type", f"{where} {problem}. {remedy}.")


def dumped(shape: "Shape", value: Any) -> Any:
    try:
        return shape.dump(value, 0)
    except Misfit as misfit:
        raise misfit.invalid(shape.where) from None


def loaded(shape: "Shape", data: Any) -> Any:
    try:
        return shape.load(data, None, 0)
    except Misfit as misfit:
        raise misfit.unreadable(shape.where) from None


def describe(value: object) -> str:
    try:
        return f"{value.__class__.__name__} {reprlib.repr(value)}"
    except ValueError:  # An integer with too many digits to print.
        return value.__class__.__name__


class Shape:
    label = ""  # The annotation, for messages, and the tag within a union.
    where = ""  # The field or parameter that this shape is a part of.
    accepts: tuple[type, ...] = ()  # Python types that may fit, the declared one first.
    kinds: tuple[type, ...] = ()  # Types of the JSON data that `dump` gives.
    exact: type | None = None  # Values of just this type are their own JSON data.
    mutable = False  # Whether a value, or anything in it, can be altered in place.
    native = False  # Whether msgspec writes any checked value just as `dump` would.

    def dump(self, value: Any, depth: int, /) -> Any:
        raise NotImplementedError

    def load(self, data: Any, owner: Any, depth: int, /) -> Any:
        raise NotImplementedError

    def capture(self, value: Any, owner: Any, depth: int, /) -> Any:
        """The value as it will come back from storage."""
        return self.load(self.dump(value, depth), owner, depth)

    def capture_key(self, value: Any, depth: int) -> Any:
        """As `capture`, for a dict key or set member, which has to be found again by equality."""
        key = self.capture(value, None, depth)
        if key != value:
            raise Misfit(f"can't use {describe(value)} as a key or set member, as it would not come back equal")
        return key

    def parts(self) -> Iterable["Shape"]:
        return ()

    def finish(self) -> None:
        """Called once all parts exist, which in a recursive type is after construction."""

    def misfit(self, value: object) -> Misfit:
        return Misfit(f"expects {self.label}, not {describe(value)}")

    def descend(self, depth: int) -> int:
        if depth >= limits.NESTING:
            thing = f"{self.where} contains itself, or its nesting"
            raise limits.exceeded(thing, depth + 1, limits.NESTING, "levels or more")
        return depth + 1
