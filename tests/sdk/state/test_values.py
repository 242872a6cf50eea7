import enum
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import pydantic
import pytest

from tasuki.state import State, change
from tasuki_proto import limits

T = TypeVar("T")
Nested = int | list["Nested"]


class Color(enum.Enum):
    RED = "red"


class Corner(enum.Enum):
    ORIGIN = (0, 0)


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: float = 0.0


class Row(TypedDict):
    when: date
    note: NotRequired[str]


@dataclass
class Tree:
    children: list["Tree"] = field(default_factory=list)


@dataclass(frozen=True)
class Key:
    name: str


@dataclass
class SubTree(Tree): ...


@dataclass
class Box(Generic[T]):
    item: T


@dataclass
class Doubled:
    amount: int

    def __post_init__(self):
        self.amount *= 2


class Packet(msgspec.Struct):
    body: bytes
    hops: list[int] = []


class Halved(msgspec.Struct):
    amount: float

    def __post_init__(self):
        self.amount /= 2


class Model(pydantic.BaseModel):
    price: Decimal
    tags: set[str] = set()


def holder(annotation):
    class Holder(State):
        held: list[annotation] = []

        @change
        def put(self, value: annotation) -> None:
            self.held.append(value)

    return Holder


@pytest.mark.parametrize(
    ("annotation", "value", "data"),
    [
        (None, None, None),
        (bool, True, True),
        (int, -(10**4298), -(10**4298)),
        (float, 1e22, 1e22),
        (float, -math.inf, "-Infinity"),
        (str, "襷\n\u2028", "襷\n\u2028"),
        (bytes, b"\xff", "/w=="),
        (Decimal, Decimal("1.50"), "1.50"),
        (UUID, UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (date, date(2024, 2, 29), "2024-02-29"),
        (time, time(1, 2, tzinfo=UTC), "01:02:00+00:00"),
        (datetime, datetime(2024, 1, 1), "2024-01-01T00:00:00"),
        (datetime, datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=9))), "2024-01-01T00:00:00+09:00"),
        (
            datetime,
            datetime(2024, 11, 3, 1, 30, fold=1, tzinfo=ZoneInfo("America/Chicago")),
            "2024-11-03T01:30:00-06:00[America/Chicago][fold=1]",
        ),
        (timedelta, timedelta.max, "P999999999DT86399.999999S"),
        (timedelta, timedelta(microseconds=-1), "-PT0.000001S"),
        (Color, Color.RED, "red"),
        (Corner, Corner.ORIGIN, "ORIGIN"),
        (Access, Access.READ | Access.WRITE, 3),
        (Literal[1, True, "a"], True, True),
        (Annotated[NewType("Id", int), "note"], 7, 7),
        (tuple[int, str], (1, "a"), [1, "a"]),
        (tuple[list[int], ...], ([1], []), [[1], []]),
        (Point, Point(1, 2.0), [1, 2.0]),
        (set[int], {10, 9}, [9, 10]),
        (frozenset[Key], frozenset({Key("b"), Key("a")}), [{"name": "a"}, {"name": "b"}]),
        (dict[int, str], {2**70: "a", 1: "b"}, {str(2**70): "a", "1": "b"}),
        (dict[int | str, int], {1: 1, "1": 2}, {"1": 1, '"1"': 2}),
        (dict[tuple[str, int], int], {("a", 1): 2}, {'["a",1]': 2}),
        (dict[date, Color], {date(2024, 1, 1): Color.RED}, {"2024-01-01": "red"}),
        (Row, {"when": date(2024, 1, 1)}, {"when": "2024-01-01"}),
        (Tree, Tree([Tree()]), {"children": [{"children": []}]}),
        (Box[Decimal], Box(Decimal(1)), {"item": "1"}),
        (Doubled, Doubled(1), {"amount": 2}),
        (Halved, Halved(1), {"amount": 0.5}),
        (Packet, Packet(b"", [1]), {"body": "", "hops": [1]}),
        (Model, Model(price=Decimal(2)), {"price": "2", "tags": []}),
        (Any, {"a": [1, 1.0, None]}, {"a": [1, 1.0, None]}),
        (Any | None, {"_tag": 1}, {"_tag": 1}),
        (Nested, [1, [2]], [1, [2]]),
        (Tree | None, Tree(), {"children": []}),
        (float | int, 1, 1),
        (int | bool, True, True),
        (Tree | Key, Key("a"), {"_tag": "Key", "name": "a"}),
        (Decimal | str, "1", "1"),
        (Decimal | str, Decimal(1), {"_tag": "Decimal", "value": "1"}),
        (date | datetime, datetime(2024, 1, 1), {"_tag": "datetime", "value": "2024-01-01T00:00:00"}),
        (float | str | dict[str, str], {"_tag": "float"}, {"_tag": "dict[str, str]", "value": {"_tag": "float"}}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_equal_and_of_its_type(running, restored, annotation, value, data):
    journal = running(holder(annotation))
    journal.state.put(value)
    assert msgspec.json.decode(journal.to_json()) == {"held": [data]}
    [back] = restored(journal).held
    assert back == value
    assert value == back
    assert isinstance(back, type(value))


def test_nan_is_carried(running, restored):
    journal = running(holder(float))
    journal.state.put(math.nan)
    assert math.isnan(restored(journal).held[0])


@pytest.mark.parametrize(
    ("annotation", "value", "seen"),
    [
        (float, 3, 3.0),
        (int, True, 1),
        (Decimal, 3, Decimal(3)),
        (dict[str, int], Counter("a"), {"a": 1}),
        (Sequence[int], (1, 2), [1, 2]),
        (Mapping[str, float], {"a": 1}, {"a": 1.0}),
    ],
)
def test_the_body_sees_an_argument_as_a_restore_will(annotation, value, seen):
    class Echo(State):
        @change
        def echo(self, value: annotation):
            return value

    assert repr(Echo().echo(value)) == repr(seen)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (int, "1"),
        (int, 1.5),
        (int, -(10**4299)),
        (int, 10**5000),
        (float, 2**53 + 1),
        (str, "\ud800"),
        (date, datetime(2024, 1, 1)),
        (Color, "red"),
        (Literal[1], True),
        (list[int], (1,)),
        (tuple[int, int], (1,)),
        (set[float], {math.nan}),
        (dict[float, int], {math.nan: 1}),
        (Row, {}),
        (Row, {"when": date.min, "other": 1}),
        (Tree, SubTree()),
        (Tree, Tree([1])),
        (Any, (1,)),
        (Any, math.nan),
        (dict, {1: 2}),
        (int | None, "a"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_would_not_come_back_is_refused(running, refused, annotation, value):
    journal = running(holder(annotation))
    with refused("value.invalid", "Holder.put(value)"):
        journal.state.put(value)
    assert (journal.log, journal.state.held) == ([], [])


def test_an_attribute_that_is_not_a_field_is_not_dropped_silently(refused):
    tree = Tree()
    tree.height = 3
    with refused("value.invalid", "Tree.height"):
        holder(Tree)().put(tree)


def test_a_model_with_private_attributes_is_refused(refused):
    class Secretive(pydantic.BaseModel):
        _secret: int = 0

    with refused("state.unsupported_type", "Secretive"):
        holder(Secretive)


def test_records_take_defaults_for_fields_added_later():
    assert holder(Packet).state_from_json({"held": [{"body": ""}]}).held == [Packet(b"")]
    assert holder(Point).state_from_json({"held": [[1]]}).held == [Point(1)]
    assert holder(Model).state_from_json({"held": [{"price": "1"}]}).held == [Model(price=1)]


def test_a_type_can_grow_into_a_union_and_shrink_back():
    assert holder(Tree | Key).state_from_json({"held": [{"name": "a"}]}).held == [Key("a")]
    assert holder(Key).state_from_json({"held": [{"_tag": "Key", "name": "a"}]}).held == [Key("a")]


@pytest.mark.parametrize("annotation", [Any, Nested])
def test_nesting_is_limited_however_it_is_reached(running, restored, refused, annotation):
    class Deep(State):
        root: annotation = 0

        @change
        def put(self, value: annotation) -> None:
            self.root = value

        @change
        def deepen(self) -> None:
            inner = self.root
            while inner:
                inner = inner[0]
            inner.append([])

    deepest, cycle = [], []
    cycle.append(cycle)
    for _ in range(limits.NESTING - 1):
        deepest = [deepest]
    journal = running(Deep)
    journal.state.put(deepest)
    for write in (lambda: journal.state.put([deepest]), lambda: journal.state.put(cycle), journal.state.deepen):
        with refused("limit.exceeded", "Deep.", "128"):
            write()
    assert restored(journal).root == deepest


def test_a_record_is_limited_in_size(running, refused):
    journal = running(holder(str))
    with refused("limit.exceeded", "Holder.put", "16,777,216"):
        journal.state.put("x" * limits.VALUE_BYTES)
    assert journal.state.held == []
