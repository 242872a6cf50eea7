import math
from dataclasses import dataclass
from typing import Any

import pydantic
import pytest

from support.embedded import dead_letters_of, refused, values_of
from tasuki import Ctx, State, Tasklet, change
from tasuki.values import encode

LIMIT = 16 * 2**20


@dataclass
class Reading:
    level: Any


class Model(pydantic.BaseModel):
    level: Any


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("value", "path"),
    [
        (math.nan, "value is nan"),
        ({"a": [None, math.inf]}, "value['a'][1]"),
        (Reading(-math.inf), "value.level"),
        (Model(level=math.nan), "value.level"),
        (Reading({"f": open}), "value.level['f']"),
        (Model(level=object()), "value.level"),
        ({"a": "\ud800"}, "value['a']"),
        ({"a": {(1, 2): 3}}, "value['a']"),
        (Reading, "value"),
        ((n for n in ()), "generator"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_json_would_alter_is_refused_naming_the_field(value, path):
    with refused("value.invalid", path):
        encode(value)


def test_text_and_numbers_that_only_look_suspect_pass():
    assert encode([None, "null", "[" * 300, b"\xcb\x7f\xf8", 2**80]).startswith(b'[null,"null"')


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with refused("limit.exceeded", "128"):
        encode(loop)


async def test_values_may_nest_128_deep(flow, echo):
    client = await flow(echo)
    assert await client.call("r", nested(128)) == [nested(128)]
    with refused("limit.exceeded", "128"):
        await client.send("r", nested(129))


async def test_the_largest_values_pass_together_through_every_place_they_can_go(flow, echo):
    class Twice(Tasklet, name="twice"):
        def run(self, input: str, state: None, ctx: Ctx) -> None:
            ctx.emit(input)
            ctx.emit(input)

    client, largest = await flow(Twice(), echo), "x" * (LIMIT - 2)
    assert await client.call("r", largest, timeout=None) == await values_of(client, "r") == [largest] * 2
    with refused("limit.exceeded", f"{LIMIT + 1:,}", f"{LIMIT:,}"):
        await client.send("r", largest + "x")


async def test_the_largest_input_can_be_a_dead_letter(flow, summer):
    client, largest = await flow(summer), "x" * (LIMIT - 2)
    await client.send("r", largest)
    assert [letter.input for letter in await dead_letters_of(client, "r")] == [largest]


async def test_a_refused_emit_or_change_fails_its_input_without_retries(flow):
    class Notes(State):
        text: str = ""

        @change
        def write(self, text: str) -> None:
            self.text = text

    class Writer(Tasklet, name="writer"):
        def run(self, input: str, state: Notes, ctx: Ctx) -> None:
            verb, what = input.split()
            value = "x" * (LIMIT + 1) if what == "huge" else object()
            ctx.emit(value) if verb == "emit" else state.write(value)

    client = await flow(Writer())
    await client.send_many("r", ["emit huge", "write huge", "emit object", "write object"])
    letters = await dead_letters_of(client, "r")
    assert [(each.code, each.attempts) for each in letters] == [("limit.exceeded", 1)] * 2 + [("value.invalid", 1)] * 2
