from __future__ import annotations

import copy
import functools
import inspect
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import ClassVar, NotRequired, TypedDict

import msgspec
import pytest

from tasuki.state import Journal, State, change, plain


class Totals(State):
    flights: int = 0
    gates: list[str] = []
    crew: dict[str, int] = field(default_factory=dict)
    unit: ClassVar[str] = "minutes"

    @property
    def busy(self) -> bool:
        return self.flights > 2

    @change
    def flown(self, gate: str = "A") -> int:
        """Counts a flight."""
        self.flights += 1
        self.gates.append(gate)
        return self.flights


def test_each_instance_has_its_own_defaults():
    first, second = Totals(), Totals.init_state("key")
    assert first.flown() == 1
    assert (first.gates, second.gates, Totals().gates) == (["A"], [], [])


def test_constructor_equality_and_repr():
    assert Totals(flights=3) == Totals(flights=3) != Totals()
    assert Totals(flights=3).busy
    assert repr(Totals(gates=["B"])) == "Totals(flights=0, gates=['B'], crew={})"
    assert msgspec.json.encode(plain(Totals())) == b'{"flights":0,"gates":[],"crew":{}}'


def test_constructor_checks_names_and_types(refused):
    with refused("value.invalid", "flihgts"):
        Totals(flihgts=3)
    with refused("value.invalid", "Totals.flights", "str '3'"):
        Totals(flights="3")


def test_a_field_without_a_default_must_be_given(refused):
    class Account(State):
        owner: str

    assert Account(owner="Ada").owner == "Ada"
    for make in (Account, lambda: Account.init_state("key")):
        with refused("value.invalid", "Account.owner"):
            make()
    with refused("state.unreadable", "Account.owner"):
        Account.state_from_json({})


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_belongs_to_no_host(running, duplicate):
    journal = running(Totals)
    other = duplicate(journal.state)
    other.flown()
    assert (journal.log, journal.state, other.gates) == ([], Totals(), ["A"])


def test_a_change_keeps_its_signature_and_docstring():
    assert list(inspect.signature(Totals.flown).parameters) == ["self", "gate"]
    assert Totals.flown.__doc__ == "Counts a flight."


def test_subclasses_inherit_and_override(running, restored, refused):
    class Night(Totals):
        flights = 10
        late: int = 0

        @change
        def flown(self, gate: str = "N") -> int:
            self.late += 1
            return super().flown(gate)

    journal = running(Night)
    assert journal.state.flown() == 11
    assert restored(journal) == Night(flights=11, gates=["N"], late=1)
    with refused("state.mutated", "overridden"):
        Totals.flown(journal.state)
    assert Totals().flown() == 1


def test_annotations_may_name_local_and_later_classes(running, restored):
    def define():
        class Note(TypedDict):
            text: str
            by: NotRequired[str]

        class Diary(State):
            date: date | None = None
            days: list[Day] = []

            @change
            def wrote(self, day: Day) -> None:
                self.days.append(day)

        @dataclass
        class Day:
            note: Note

        return Diary, Day

    diary, day = define()
    journal = running(diary)
    journal.state.wrote(day({"text": "rain"}))
    assert restored(journal).days == [day({"text": "rain"})]


def test_a_name_that_is_never_defined_is_reported_at_first_use(refused):
    class Lost(State):
        thing: Missing | None = None  # noqa: F821

    with refused("state.unsupported_type", "Lost.thing", "Missing"):
        Lost()


@pytest.mark.parametrize(
    "annotation",
    [deque[int], defaultdict[str, int], Callable[[], int], list[complex], Sequence[int], set[list[int]], Totals],
)
def test_a_type_that_cannot_be_guarded_is_refused_at_definition(refused, annotation):
    with refused("state.unsupported_type", "Bad.thing", "Use "):
        type("Bad", (State,), {"__annotations__": {"thing": annotation}})


@pytest.mark.parametrize(
    "members",
    [
        {"thing": []},
        {"thing": functools.cached_property(lambda self: 1)},
        {"thing": field(default_factory=itertools.count().__next__), "__annotations__": {"thing": int}},
    ],
)
def test_members_that_a_restore_would_not_reproduce_are_refused(refused, members):
    with refused("state.unsupported_type", "Bad.thing"):
        type("Bad", (State,), members)


def test_a_default_must_fit_its_type(refused):
    with refused("value.invalid", "Bad.total"):

        class Bad(State):
            total: int = None


def test_a_state_is_not_a_dataclass(refused):
    @dataclass
    class Bad(State):
        total: int = 0

    with refused("state.unsupported_type", "@dataclass"):
        Bad()


def test_changes_that_cannot_be_recorded_are_refused(refused):
    async def waits(self): ...
    def yields(self):
        yield

    def takes(self, thing: complex): ...

    for body in (waits, yields, lambda self, *things: None, lambda self, **things: None, staticmethod(takes)):
        with refused("state.unsupported_type"):
            change(body)
    with refused("state.unsupported_type", "Bad.takes(thing)"):
        type("Bad", (State,), {"takes": change(takes)})


def test_state_from_json_fills_defaults_and_names_misfits(refused):
    assert Totals.state_from_json({"flights": 2}) == Totals(flights=2)
    for data, word in [({"planes": 1}, "planes"), ({"gates": [1]}, "Totals.gates"), ([], "JSON object")]:
        with refused("state.unreadable", word):
            Totals.state_from_json(data)


@pytest.mark.parametrize("values", [{}, {"gates": ["seed"]}])
def test_cells_given_one_shared_instance_all_start_from_its_first_value(values):
    shared = Totals(**values)
    for _ in range(3):
        journal = Journal(shared)
        assert journal.state == Totals(**values)
        journal.log = []
        journal.state.flown()
    assert shared.flights == 1
