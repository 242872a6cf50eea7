"""Shapes of values that have no parts."""

import base64
import math
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from tasuki.state.shape import Misfit, Shape, describe

# Python and msgspec refuse to read an integer of more than 4,300 characters.
INT_DIGITS = 4299
INT_ABOVE: int = 10**INT_DIGITS
INT_BELOW = -INT_ABOVE
NoneType = type(None)


class Atom(Shape):
    """A value that is its own JSON data, so that to dump, load or capture it is one check."""

    native = True

    def __init__(self, cls: type) -> None:
        self.label = "None" if cls is NoneType else cls.__name__
        self.exact = cls
        self.accepts = self.kinds = (cls,)

    def check(self, value: Any, _: Any = None, __: int = 0) -> Any:
        if type(value) is not self.exact:
            raise self.misfit(value)
        return value

    dump = load = capture = check


class Int(Atom):
    def check(self, value: Any, _: Any = None, __: int = 0) -> Any:
        if type(value) is not int:
            if not isinstance(value, int):
                raise self.misfit(value)
            value = int.__int__(value)
        if not INT_BELOW < value < INT_ABOVE:
            raise Misfit(f"can't store an integer of more than {INT_DIGITS:,} digits")
        return value

    dump = load = capture = check


class Str(Atom):
    def check(self, value: Any, _: Any = None, __: int = 0) -> Any:
        if type(value) is not str:
            if not isinstance(value, str):
                raise self.misfit(value)
            value = str.__str__(value)
        if not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError:
                raise Misfit(f"can't store {describe(value)}, which holds a lone surrogate") from None
        return value

    dump = load = capture = check


class Float(Shape):
    label = "float"
    accepts = (float, int)
    kinds = (float, str)

    def dump(self, value: Any, depth: int) -> Any:
        if type(value) is not float:
            value = self._convert(value)
        if math.isfinite(value):
            return value
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        if type(data) is float:
            return data
        return float(data) if data in ("NaN", "Infinity", "-Infinity") else self._convert(data)

    def capture(self, value: Any, owner: Any, depth: int) -> Any:
        if type(value) is float and math.isfinite(value):
            return value
        return super().capture(value, owner, depth)

    def _convert(self, value: object) -> float:
        if isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 1024 and float(value) == value):
            return float(value)
        raise self.misfit(value)


class Converted(Shape):
    """A value with a pair of functions to and from its JSON form."""

    def __init__(
        self, accepts: tuple[type, ...], write: Callable[[Any], Any], read: Callable[[Any], Any], kind: type = str
    ) -> None:
        self.label = accepts[0].__name__
        self.accepts = accepts
        self.kinds = (kind,)
        self.write = write
        self.read = read

    def dump(self, value: Any, depth: int) -> Any:
        if type(value) is self.accepts[0]:
            return self.write(value)
        if isinstance(value, self.accepts):
            data = self.write(value)
            if self.load(data, None, depth) == value:
                return data
        raise self.misfit(value)

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        try:
            return self.read(data)
        except (ValueError, TypeError, AttributeError, ArithmeticError, LookupError, OSError):
            raise self.misfit(data) from None


class Choice(Shape):
    """One of a fixed set of values: an enum or a Literal."""

    def __init__(self, label: str, values: Iterable[Any]) -> None:
        self.label = label
        # Keyed by type too, since 1 == True == an IntEnum's member.
        self.forms = {(type(value), value): _form(value) for value in values}
        self.values = {(type(data), data): value for (_, value), data in self.forms.items()}
        self.accepts = tuple(dict.fromkeys(cls for cls, _ in self.forms))
        self.kinds = tuple(dict.fromkeys(cls for cls, _ in self.values))

    def dump(self, value: Any, depth: int) -> Any:
        try:
            return self.forms[type(value), value]
        except (KeyError, TypeError):
            raise self.misfit(value) from None

    def load(self, data: Any, owner: Any, depth: int) -> Any:
        try:
            return self.values[type(data), data]
        except (KeyError, TypeError):
            raise self.misfit(data) from None


def _form(value: object) -> object:
    if isinstance(value, Enum):
        by_value = all(type(member.value) in (str, int, bool, NoneType) for member in type(value))
        return value.value if by_value else value.name
    return _write_bytes(value) if isinstance(value, bytes) else value


def _write_bytes(value: bytes) -> str:
    return base64.b64encode(value).decode()


def _read_decimal(data: object) -> Decimal:
    return Decimal(str(data))


def _write_clock(value: datetime | time) -> str:
    text = value.isoformat()
    zone = value.tzinfo
    if isinstance(zone, ZoneInfo) and zone.key:
        text += f"[{zone.key}]"
    elif zone is not None and type(value).fromisoformat(text) != value:
        raise Misfit(f"can't store the time zone {describe(zone)}; use zoneinfo.ZoneInfo or datetime.timezone")
    return text + "[fold=1]" if value.fold else text


def _read_clock(cls: type[datetime] | type[time], data: str) -> datetime | time:
    text, *notes = data.split("[")
    value = cls.fromisoformat(text)
    for note in notes:
        value = value.replace(fold=1) if note == "fold=1]" else value.replace(tzinfo=ZoneInfo(note.removesuffix("]")))
    return value


_SCALARS: dict[type, Callable[[], Shape]] = {
    NoneType: lambda: Atom(NoneType),
    bool: lambda: Atom(bool),
    int: lambda: Int(int),
    str: lambda: Str(str),
    float: Float,
    bytes: lambda: Converted((bytes, bytearray), _write_bytes, lambda data: base64.b64decode(data, validate=True)),
    Decimal: lambda: Converted((Decimal, int), lambda value: str(Decimal(value)), _read_decimal),
    UUID: lambda: Converted((UUID,), str, UUID),
    date: lambda: Converted((date,), date.isoformat, date.fromisoformat),
    time: lambda: Converted((time,), _write_clock, lambda data: _read_clock(time, data)),
    datetime: lambda: Converted((datetime,), _write_clock, lambda data: _read_clock(datetime, data)),
    timedelta: lambda: Converted(
        (timedelta,),
        lambda value: msgspec.to_builtins(timedelta(value.days, value.seconds, value.microseconds)),
        lambda data: msgspec.convert(data, timedelta),
    ),
}


def scalar(cls: type) -> Shape | None:
    if issubclass(cls, Flag):
        return Converted((cls,), lambda flags: flags.value, cls, int)
    if issubclass(cls, Enum):
        return Choice(cls.__name__, cls)
    return _SCALARS[cls]() if cls in _SCALARS else None
