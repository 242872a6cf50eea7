"""A value that is read and passed on has the defaults that its JSON left out."""

from dataclasses import dataclass, field
from typing import Annotated, Generic, NamedTuple, TypedDict, TypeVar

import msgspec
import pytest

from tasuki import App, Ctx, Relay, Tasklet, values

T = TypeVar("T")


@dataclass(frozen=True)
class Parcel:
    region: str = "home"
    note: str | None = None


@dataclass(slots=True)
class Slotted:
    parcel: Parcel
    count: int = 1


@dataclass
class Box(Generic[T]):
    item: T
    size: int = 2


@dataclass
class Tree:
    branches: list["Tree"] = field(default_factory=list)
    age: int = 0


class Crate(msgspec.Struct):
    parcel: Parcel


class Label(TypedDict):
    parcel: Parcel


class Pair(NamedTuple):
    parcel: Parcel


WHOLE = {"region": "home", "note": None}


@pytest.mark.parametrize(
    ("kind", "given", "whole"),
    [
        (Parcel, {"region": "away"}, {"region": "away", "note": None}),
        (Annotated[Parcel, msgspec.Meta(title="it")] | None, {}, WHOLE),
        (dict[str, list[Parcel | None]], {"a": [{}, None]}, {"a": [WHOLE, None]}),
        (tuple[int, frozenset[Parcel]], [1, [{}]], [1, [WHOLE]]),
        (Slotted, {"parcel": {}}, {"parcel": WHOLE, "count": 1}),
        (Box[Parcel], {"item": {}}, {"item": WHOLE, "size": 2}),
        (
            tuple[Box[Parcel], Box[int]],
            [{"item": {}}, {"item": 1}],
            [{"item": WHOLE, "size": 2}, {"item": 1, "size": 2}],
        ),
        (Tree, {"branches": [{}]}, {"branches": [{"branches": [], "age": 0}], "age": 0}),
        (Crate, {"parcel": {}}, {"parcel": WHOLE}),
        (Label, {"parcel": {}}, {"parcel": WHOLE}),
        (Pair, [{}], [WHOLE]),
    ],
)
def test_at_any_depth(kind, given, whole):
    assert values.decode(values.encode(values.decode(values.encode(given), kind))) == whole


async def test_a_later_node_can_be_keyed_by_a_default(harness):
    class Forward(Tasklet, name="forward"):
        def run(self, input: Parcel, state: None, ctx: Ctx) -> None:
            ctx.emit(input)

    class Sort(Forward, name="sort", key_by="region"): ...

    h = await harness(App(Relay.flow("post", Forward(), Sort())))
    assert await h.call("post", {}) == [WHOLE]
