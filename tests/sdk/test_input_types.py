from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict
from uuid import UUID

import msgspec
import pydantic
import pytest

from support.embedded import dead_letters_of, refused
from tasuki import App, Ctx, Relay, Tasklet


class Colour(Enum):
    RED = "red"


@dataclass
class Plain:
    n: int
    tags: list[str] = field(default_factory=list)
    since: datetime = datetime(2020, 1, 1)


class Renamed(msgspec.Struct, rename="camel", tag=True):
    user_id: int


class Other(msgspec.Struct, tag=True):
    pass


class Typed(TypedDict):
    n: int
    note: NotRequired[str]


class Model(pydantic.BaseModel):
    user_id: int = pydantic.Field(alias="userId")
    day: date | None = None


class Pair(NamedTuple):
    n: int
    text: str


@dataclass
class Nested:
    plain: Plain
    models: list[Model]
    next: "Nested | None" = None


def receiver(kind):
    class Receiver(Tasklet, name="receiver"):
        seen = []

        def run(self, input: kind, state: None, ctx: Ctx) -> None:
            self.seen.append(input)
            ctx.emit(input)

    return Receiver()


@pytest.mark.parametrize(
    ("kind", "sent", "expected"),
    [
        (int, "66", 66),
        (int, 2**80, 2**80),
        (bool | None, "true", True),
        (object, {"a": [1]}, {"a": [1]}),
        (bytes, b"\xff", b"\xff"),
        (dict[int, set[float]], {"1": [2]}, {1: {2.0}}),
        (
            tuple[Decimal, UUID, Colour, datetime],
            ["1.10", "0" * 32, "red", "2020-01-01T00:00:00Z"],
            (Decimal("1.10"), UUID(int=0), Colour.RED, datetime(2020, 1, 1, tzinfo=UTC)),
        ),
        (Annotated[Literal["a"], {"unhashable": "note"}], "a", "a"),
        (Plain, {"n": "1", "unknown": 0}, Plain(1)),
        (Renamed | Other, {"type": "Renamed", "userId": "1"}, Renamed(1)),
        (Typed, {"n": "1", "unknown": 0}, {"n": 1}),
        (Pair, ["1", "a"], Pair(1, "a")),
        (Model, {"userId": "1", "day": "2020-01-02", "unknown": 0}, Model(userId=1, day=date(2020, 1, 2))),
        (Model | None, {"userId": 1}, Model(userId=1)),
        (Nested, {"plain": {"n": "1"}, "models": [{"userId": "2"}]}, Nested(Plain(1), [Model(userId=2)])),
    ],
)
async def test_an_input_is_read_leniently_as_its_type_and_crosses_an_edge_unchanged(embedded, kind, sent, expected):
    tasklet, relay = receiver(kind), Relay.flow("r")
    relay.output("out", relay.add(tasklet, after=relay.add(tasklet, name="first")))
    client = await embedded.start(App(relay))
    await client.call("r", sent)
    assert tasklet.seen == [expected, expected]
    assert type(tasklet.seen[0]) is type(expected)


@pytest.mark.parametrize(("kind", "name"), [(Plain, "n"), (Typed, "n"), (Renamed, "userId"), (Model, "userId")])
async def test_an_input_that_does_not_fit_is_a_dead_letter_naming_the_field(flow, kind, name):
    client = await flow(receiver(kind))
    await client.send_many("r", [{name: "x"}, {}])
    letters = await dead_letters_of(client, "r")
    assert [(letter.code, letter.attempts) for letter in letters] == [("input.invalid", 1)] * 2
    assert all(name in letter.error.partition(":")[2] for letter in letters)


async def test_a_run_without_annotations_gets_json_data(flow):
    class Bare(Tasklet, name="bare"):
        def run(self, value, state, context):
            context.emit([value, state])

    assert await (await flow(Bare())).call("r", {"a": 1}) == [[{"a": 1}, None]]


def test_a_type_that_json_cannot_carry_is_refused_at_definition():
    class Opaque:
        pass

    class Holder(pydantic.BaseModel, arbitrary_types_allowed=True):
        opaque: Opaque

    for kind in Opaque, list[Opaque], Holder, Plain | Nested, dict[str, Any] | Plain:
        with refused("topology.invalid_setting", "input type"):
            receiver(kind)
