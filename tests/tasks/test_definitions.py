"""How a task is declared, and the mistakes that are refused when its class is defined."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

import msgspec
import pydantic
import pytest

from support import payments_app
from support.embedded import refused
from support.scripted_tasks import echo, ending, entries_of, parked, scripted
from tasuki import App, Next, Retry, RunningTask, Task, TaskId, phase

T = TypeVar("T")


@dataclass
class A: ...


@dataclass
class B:
    count: int = 0


class Begins:
    def initial(self, input):
        return A()


class Handles(Begins):
    @phase
    def a(self, task: RunningTask[Any, A]):
        return Next.complete(task.input)


async def test_a_payment_charges_notes_it_and_waits_for_its_email(embedded):
    client = await embedded.start(payments_app.app)
    outcome = await client.execute(payments_app.Payment, payments_app.Order("visa", "to"), conversation="c")
    assert (outcome.status, outcome.result, outcome.error) == ("completed", "receipt for visa", None)
    assert await entries_of(client, "c") == [("charged", {"receipt": "receipt for visa"})]
    checkpoint = (await client.get(outcome.id)).checkpoint
    assert checkpoint == {"_tag": "Notify", "receipt": "receipt for visa", "child": checkpoint["child"]}
    assert (await client.wait(checkpoint["child"])).result == 2


def test_a_tag_with_no_handler_is_refused():
    with refused("topology.phase_missing", "'t'", "no handler for B"):

        class Lacking(Handles, Task[int, A | B], name="t"): ...


def test_a_tag_with_two_handlers_is_refused():
    with refused("topology.duplicate_phase", "a and again", "handle A"):

        class Twice(Handles, Task[int, A], name="t"):
            @phase
            def again(self, task: RunningTask[int, A]): ...


@pytest.mark.parametrize("annotation", [RunningTask, RunningTask[int, B], A, Any])
def test_a_phase_must_name_a_member_of_the_union(annotation):
    with refused("topology.invalid_setting", "stray must name a checkpoint"):

        class Stray(Handles, Task[int, A], name="t"):
            @phase
            def stray(self, task: annotation): ...


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *(("version", value) for value in (0, -1, 1.5, "1", True, None)),
        *(("name", value) for value in ("", 5, "tasuki.call")),
        ("max_running", 0),
        ("max_starts_per_second", 0),
        ("max_starts_per_second", float("nan")),
        ("retention_seconds", -1),
        ("retries", 3),
    ],
)
def test_a_bad_option_is_refused_by_name(option, value):
    with pytest.raises(Exception, match=option) as caught:
        echo(**{option: value})
    assert caught.value.code.startswith("topology.")


@pytest.mark.parametrize(
    ("options", "word"),
    [({"retry": 3}, "Retry("), ({"retry": Retry(attempts=0)}, "attempts"), ({"timeout_seconds": 0}, "timeout_seconds")],
)
def test_a_bad_option_of_a_phase_is_refused(options, word):
    with refused("topology.invalid_setting", word):
        scripted(**options)


@pytest.mark.parametrize("union", [int, dict, A | None, Any, A | dataclass(type("A", (), {}))])
def test_a_checkpoint_is_a_union_of_records_with_distinct_names(union):
    with refused("topology.invalid_setting", "its checkpoint is"):

        class Odd(Handles, Task[int, union], name="t"): ...


def test_a_checkpoint_that_is_not_a_json_object_is_refused():
    class Row(msgspec.Struct, array_like=True):
        count: int

    for kind in Row, pydantic.RootModel[list[int]]:
        with refused("topology.invalid_setting", "JSON object"):

            class Odd(Begins, Task[int, kind], name="t"):
                @phase
                def only(self, task: RunningTask[int, kind]): ...


def test_types_are_needed_and_must_have_a_json_form():
    with refused("topology.invalid_setting", "needs its types"):

        class Bare(Handles, Task, name="t"): ...

    for input, result in (Begins, int), (int, Begins):
        with refused("topology.invalid_setting", "not supported", "Begins"):

            class Opaque(Handles, Task[input, A, result], name="t"): ...


async def _async_initial(self, input): ...


def _yields(self, task: RunningTask[int, A]):
    yield


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"initial": _async_initial}, "initial must be a plain `def`"),
        ({"initial": lambda self: A()}, "initial(self, input)"),
        ({"migrate": lambda self, input: input}, "migrate(self, input, checkpoint, from_version)"),
        ({"abort": lambda self: None}, "abort(self, task)"),
        ({"a": phase(lambda self: None)}, "a(self, task)"),
        ({"a": phase(_yields)}, "no yield"),
    ],
)
def test_a_method_of_the_wrong_form_is_refused(members, words):
    with pytest.raises(Exception) as caught:

        class Odd(type("Members", (Handles,), members), Task[int, A], name="t"): ...

    assert words in caught.value.message


def test_initial_is_needed():
    with refused("topology.invalid_setting", "initial(self, input)"):

        class Endless(Task[int, A], name="t"):
            a = Handles.a


def test_an_app_takes_instances_of_named_tasks():
    class Nameless(Handles, Task[int, A]): ...

    with refused("topology.invalid_setting", "Payment()"):
        App(payments_app.Payment)
    with refused("topology.invalid_setting", "name="):
        App(Nameless())
    with refused("topology.invalid_setting", "keywords"):
        phase(Retry())


async def test_two_kinds_of_one_name_are_refused(embedded):
    with refused("topology.duplicate_kind", "'echo'"):
        await embedded.start(App(echo(), echo()))


class Early(Task["int", "Late", "list[int]"], name="early"):
    def initial(self, input: "int") -> "Late":
        return Late(input)

    @phase
    def only(self, task: "RunningTask[int, Late]") -> "OnlyForTypeCheckers":  # noqa: F821
        return Next.complete([task.checkpoint.count])


@dataclass
class Late:
    count: "int"


async def test_annotations_may_be_strings_that_name_later_or_local_classes(embedded):
    @dataclass
    class Local: ...

    class Inner(Task[int, "Local | Late"], name="inner"):
        def initial(self, input):
            return Local()

        @phase
        def both(self, task: "RunningTask[int, Local | Late]"):
            return Next.goto(Late(7)) if task.checkpoint == Local() else Next.complete(task.checkpoint.count)

    client = await embedded.start(App(Early(), Inner()))
    assert (await client.execute(Early, 3)).result == [3]
    assert (await client.execute(Inner, 3)).result == 7


def test_an_annotation_that_never_resolves_is_refused_by_the_app():
    class Lost(Handles, Task[int, "Nowhere"], name="t"): ...

    with refused("topology.invalid_setting", "Nowhere"):
        App(Lost())


@dataclass
class Plain:
    at: datetime
    child: TaskId[B]


class Packed(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    seen_at: datetime


class Model(pydantic.BaseModel, extra="forbid"):
    seen_at: datetime = pydantic.Field(alias="seenAt")


async def test_checkpoints_of_each_form_come_back_from_storage_with_their_types(embedded):
    moment = datetime(2026, 1, 2, tzinfo=UTC)

    class Forms(Task[Model, Plain | Packed | Model, Packed], name="forms"):
        def initial(self, input):
            return Plain(input.seen_at, "child")

        @phase
        def plain(self, task: RunningTask[Model, Plain]):
            assert task.checkpoint.child.result_type is B
            return Next.receive(Packed(task.checkpoint.at), "go")

        @phase
        def packed(self, task: RunningTask[Model, Packed]):
            return Next.receive(Model(seenAt=task.checkpoint.seen_at), "go", timeout=0)

        @phase
        def model(self, task: RunningTask[Model, Model]):
            assert task.checkpoint == task.input
            return Next.complete(Packed(task.checkpoint.seen_at))

    client = await embedded.start(App(Forms()))
    id = await client.start(Forms, Model(seenAt=moment))
    [state] = await parked(client, id)
    assert state.checkpoint == {"_tag": "Packed", "seenAt": "2026-01-02T00:00:00Z"}
    await client.signal(id, "go")
    assert (await client.wait(id)).unwrap() == Packed(moment)


async def test_types_reach_a_task_through_generic_base_classes(embedded):
    class Lists(Begins, Task[T, A, list[T]], Generic[T]):
        @phase
        def wrap(self, task: RunningTask[T, A]):
            return Next.complete([task.input])

    class Deeper(Lists[dict[str, T]]): ...

    class Counts(Deeper[B], name="counts"): ...

    class Renamed(Counts, name="renamed", version=3): ...

    client = await embedded.start(App(Counts(), Renamed()))
    for kind in Counts, Renamed:
        assert (await client.execute(kind, {"x": {"count": 2}})).result == [{"x": B(2)}]
        with refused("input.invalid", "count"):
            await client.start(kind, {"x": {"count": "two"}})


async def test_a_generic_base_class_may_leave_its_checkpoint_open(embedded):
    class Starts(Task[T, T, T], Generic[T]):
        def initial(self, input):
            return input

        @phase
        def only(self, task: RunningTask[T, T]):
            return Next.complete(task.checkpoint)

    class Counts(Starts[B], name="counts"): ...

    client = await embedded.start(App(Counts()))
    assert (await client.execute(Counts, B(2))).result == B(2)


async def test_input_checkpoint_and_result_are_validated_by_their_types(embedded):
    nexts = [Next.complete("1"), Next.goto(B("1")), Next.goto(Late(1)), Next.goto(B), Next.complete(object())]

    class Typed(Begins, Task[int, A | B, int], name="typed"):
        @phase(retry=Retry())
        def any(self, task: RunningTask[int, A | B]):
            assert task.attempt == 1
            return nexts[task.input]

    client = await embedded.start(App(Typed(), echo()))
    for index, words in enumerate(["the result", "$.count", "add it to the task's union", "write B(...)", "JSON"]):
        outcome = await client.execute(Typed, index)
        assert ending(outcome) == ("faulted", "value.invalid") and words in outcome.error.message
    with refused("input.invalid", "'typed'"):
        await client.start(Typed, "x")
    assert ending(await client.execute("typed", "x")) == ("faulted", "input.invalid")
    assert (await client.execute("echo", {"any": [1, None]})).result == {"any": [1, None]}


async def test_a_task_faults_if_initial_raises(embedded):
    class Broken(Handles, Task[int, A], name="broken"):
        def initial(self, input):
            return 1 / input

    client = await embedded.start(App(Broken()))
    assert "ZeroDivisionError" in (await client.execute(Broken, 0)).error.message
    assert ending(await client.execute(Broken, 1)) == ("faulted", "value.invalid")
