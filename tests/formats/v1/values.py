"""One value of every type that could be stored in format 1."""

import enum
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import pydantic

T = TypeVar("T")


class Size(enum.Enum):
    LARGE = "l"


class Heading(enum.Enum):
    NORTH = (0, 1)


class Days(enum.Flag):
    SATURDAY = 1
    SUNDAY = 2


class Span(NamedTuple):
    low: int
    high: float


class Visit(TypedDict):
    on: date
    by: NotRequired[str]


@dataclass(frozen=True)
class Label:
    text: str


@dataclass
class Folder:
    folders: list["Folder"]


@dataclass
class Parcel(Generic[T]):
    content: T


class Frame(msgspec.Struct):
    body: bytes


class Price(pydantic.BaseModel):
    amount: Decimal


# By name: a type, and a value of it. Sets hold numbers or one member, so that their `repr` is the same in any process.
TYPED = {
    "none": (None, None),
    "bool": (bool, True),
    "int": (int, -(2**70)),
    "str": (str, '襷 "\n\u2028'),
    "floats": (list[float], [0.1, -0.0, 1e22, math.nan, math.inf, -math.inf]),
    "bytes": (bytes, b"\x00\xff"),
    "decimal": (Decimal, Decimal("12.30")),
    "uuid": (UUID, UUID(int=2**100 + 7)),
    "date": (date, date(2028, 2, 29)),
    "time": (time, time(23, 59, 1, 5, UTC)),
    "naive": (datetime, datetime(1969, 7, 20, 20, 17)),
    "offset": (datetime, datetime(2020, 1, 2, tzinfo=timezone(timedelta(hours=5, minutes=45)))),
    "zoned": (datetime, datetime(2020, 11, 1, 1, 30, fold=1, tzinfo=ZoneInfo("America/New_York"))),
    "timedelta": (timedelta, timedelta(days=-3, microseconds=1)),
    "enum": (Size, Size.LARGE),
    "enum_by_name": (Heading, Heading.NORTH),
    "flag": (Days, Days.SATURDAY | Days.SUNDAY),
    "literal": (Literal["a", 1], 1),
    "tuple": (tuple[int, bytes], (1, b"a")),
    "long_tuple": (tuple[Decimal, ...], (Decimal(1), Decimal(2))),
    "named_tuple": (Span, Span(1, 2.5)),
    "set": (set[int], {1, 2}),
    "frozenset": (frozenset[Label], frozenset({Label("a")})),
    "dict": (dict[str, int], {"z": 1, "a": 2}),
    "int_keys": (Mapping[int, str], {2: "a", 1: "b"}),
    "mixed_keys": (dict[int | str, int], {1: 1, "1": 2}),
    "tuple_keys": (dict[tuple[str, date], int], {("a", date(2020, 1, 2)): 1}),
    "typed_dict": (Visit, {"on": date(2020, 1, 2)}),
    "recursive": (Folder, Folder([Folder([])])),
    "generic": (Parcel[UUID], Parcel(UUID(int=1))),
    "struct": (Frame, Frame(b"b")),
    "model": (Price, Price(amount=Decimal("0.10"))),
    "optional": (list[Label | None], [None, Label("b")]),
    "tagged_records": (list[Label | Folder], [Folder([]), Label("c")]),
    "tagged_scalars": (list[str | Decimal | date | datetime], ["1", Decimal(1), date.min, datetime.min]),
    "tagged_dict": (float | str | dict[str, str], {"_tag": "float"}),
    "new_type": (Annotated[NewType("Count", int), "a note"], 3),
    "any": (Any, {"a": [1, 1.5, None, "b"]}),
}

# What the reference form stores with no annotation.
UNTYPED = {
    "json": {"a": [None, True, 2**70, 1.5, "b"]},
    "scalars": [
        TYPED[name][1] for name in ("floats", "bytes", "decimal", "uuid", "date", "time", "zoned", "timedelta")
    ],
    "collections": [(1, (2,)), {3}, frozenset({4}), deque([5], 9)],
    "mappings": [{1: 2}, {"_tag": 3}, Counter("aab"), OrderedDict(b=1, a=2), defaultdict(list, a=[1])],
}
