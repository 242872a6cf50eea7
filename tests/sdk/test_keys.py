from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Annotated, Any, TypedDict
from uuid import UUID

import msgspec
import pydantic
import pytest

from support.embedded import dead_letters_of, refused, states_of, values_of
from tasuki import Ctx, State, Tasklet, change

ID = UUID("abcdef00-0000-4000-8000-000000000001")


class Count(State):
    n: int = 0

    @change
    def add(self) -> None:
        self.n += 1


class Colour(Enum):
    RED = "red"


class Level(IntEnum):
    LOW = 1


def counter(kind, key_by="key"):
    class Counter(Tasklet, name="counter", key_by=key_by):
        def run(self, input: kind, state: Count, ctx: Ctx) -> None:
            state.add()
            ctx.emit(ctx.key)

    return Counter()


def keyed(kind):
    return msgspec.defstruct("Keyed", [("key", kind)])


@pytest.mark.parametrize(
    ("kind", "spellings", "text"),
    [
        (int, [7, "7"], "7"),
        (int | None, [-(2**70), str(-(2**70))], str(-(2**70))),
        (Any, [7, "7"], "7"),
        (str, ["007"], "007"),
        (bool, [True, "true"], "true"),
        (UUID, [ID, str(ID).upper(), ID.hex], str(ID)),
        (Colour, [Colour.RED, "red"], "red"),
        (Level, [Level.LOW, "1"], "1"),
    ],
)
async def test_a_key_is_spelt_one_way_for_its_type(flow, kind, spellings, text):
    client = await flow(counter(keyed(kind)))
    await client.send_many("r", [{"key": key} for key in spellings])
    assert await values_of(client, "r") == [text] * len(spellings)
    for key in spellings:
        assert await client.state("r", "counter", key) == {"n": len(spellings)}


class User(msgspec.Struct, rename="camel"):
    user_id: int


class UserModel(pydantic.BaseModel):
    user_id: int = pydantic.Field(alias="userId")


class InDict(TypedDict):
    user: User


@dataclass
class InDataclass:
    user: Annotated[UserModel, "note"] | None


class InStruct(msgspec.Struct):
    user: User | None


class InModel(pydantic.BaseModel):
    user: UserModel | None


@pytest.mark.parametrize("kind", [InDict, InDataclass, InStruct, InModel, dict[str, User]])
async def test_a_dotted_path_is_written_with_python_names(flow, kind):
    client = await flow(counter(kind, "user.user_id"))
    assert await client.call("r", {"user": {"userId": "7"}}) == ["7"]


async def test_a_missing_null_or_unusable_key_is_a_dead_letter(flow):
    client = await flow(counter(Any, "a.b"))
    bad = [{}, {"a": None}, {"a": {"b": None}}, {"a": {"b": [1]}}, {"a": {"b": 1.5}}, 7]
    await client.send_many("r", [*bad, {"a": {"b": "k"}}])
    letters = await dead_letters_of(client, "r")
    assert [(each.code, each.key, each.input) for each in letters] == [("input.bad_key", None, each) for each in bad]
    assert all("a.b" in letter.error for letter in letters)
    assert await states_of(client, "r", "counter") == {"k": {"n": 1}}


async def test_a_key_may_be_a_kibibyte_long(flow):
    client = await flow(counter(keyed(str)))
    assert await client.call("r", {"key": "k" * 1024}) == ["k" * 1024]
    with refused("limit.exceeded", "key", "1,025", "1,024"):
        await client.call("r", {"key": "k" * 1025})


async def test_an_unkeyed_tasklet_has_one_cell_and_an_empty_key(flow):
    client = await flow(counter(Any, None))
    await client.send_many("r", [1, 2])
    assert await values_of(client, "r") == ["", ""]
    assert await client.state("r", "counter") == {"n": 2}


@pytest.mark.parametrize(
    ("kind", "key_by", "words"),
    [
        (keyed(str), "kye", "its fields: key"),
        (keyed(float), "key", "number"),
        (keyed(list[str]), "key", "array"),
        (int, "key", "no field"),
        (Any, "", "name of a field"),
        (Any, "a..b", "name of a field"),
        (Any, ["a", "b"], "name of a field"),
        (Any, lambda input: input.key, "name of a field"),
    ],
)
def test_a_key_rule_that_cannot_work_is_refused_at_definition(kind, key_by, words):
    with refused("topology.invalid_setting", words):
        counter(kind, key_by)
