"""Reference-form tasklets as people write them."""

from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from decimal import Decimal
from types import SimpleNamespace
from typing import NamedTuple

import msgspec
import pydantic
import pytest

from support.embedded import dead_letters_of, refused, values_of
from support.forms import app_of, status_when
from support.logs import LoggedCell
from tasuki import NonRetryable


def reference(first, apply_change, **members):
    def run(input, state, ctx):
        ctx.apply(input)

    members = {"name": "node", "init_state": lambda key: first(), "apply_change": apply_change, "run": run} | members
    return SimpleNamespace(**members)


def in_place(alter):
    def apply_change(state, change):
        alter(state, change)
        return state

    return apply_change


@dataclass
class Seen:
    numbers: set[int] = field(default_factory=set)


@dataclass(slots=True)
class Tallies:
    counts: Counter[int] = field(default_factory=Counter)


@dataclass
class Groups:
    by_parity: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))


class Plain:
    def __init__(self):
        self.pairs = []

    def __repr__(self):
        return repr(self.pairs)


class Slotted:
    __slots__ = ("pairs",)
    __init__, __repr__ = Plain.__init__, Plain.__repr__


class Last(NamedTuple):
    n: int = 0


class Packed(msgspec.Struct):
    items: list[int] = []


class Model(pydantic.BaseModel):
    items: list[int] = []


def count(counts: dict[int, int], n: int) -> dict[int, int]:
    counts[n] += 1
    return counts


# The first state, how it changes, and how it reads after the changes 1, 2 and 1.
STATES = {
    "int": (int, lambda state, n: state + n, 4),
    "big int": (int, lambda state, n: state + n * 10**30, 4 * 10**30),
    "None at first": (lambda: None, lambda state, n: (state or Decimal(0)) + n, "4"),
    "tuple": (tuple, lambda state, n: (*state, n), [1, 2, 1]),
    "int keys": (dict, lambda state, n: state | {n: state.get(n, 0) + 1}, {"1": 2, "2": 1}),
    "set": (set, in_place(set.add), [1, 2]),
    "Counter": (Counter, in_place(lambda state, n: state.update([n])), {"1": 2, "2": 1}),
    "Counter declared as a dict": (Counter, count, {"1": 2, "2": 1}),
    "defaultdict": (lambda: defaultdict(int), count, {"1": 2, "2": 1}),
    "OrderedDict": (OrderedDict, in_place(OrderedDict.setdefault), {"1": None, "2": None}),
    "deque": (lambda: deque(maxlen=2), in_place(deque.append), [2, 1]),
    "dataclass": (Seen, in_place(lambda state, n: state.numbers.add(n)), {"numbers": [1, 2]}),
    "dataclass with a Counter": (Tallies, in_place(lambda s, n: count(s.counts, n)), {"counts": {"1": 2, "2": 1}}),
    "dataclass with a defaultdict": (
        Groups,
        in_place(lambda state, n: state.by_parity[n % 2].append(n)),
        {"by_parity": {"1": [1, 1], "0": [2]}},
    ),
    "plain object": (Plain, in_place(lambda state, n: state.pairs.append((n,))), {"pairs": [[1], [2], [1]]}),
    "object with slots": (Slotted, in_place(lambda state, n: state.pairs.append((n,))), {"pairs": [[1], [2], [1]]}),
    "namespace": (lambda: SimpleNamespace(n=0), lambda state, n: SimpleNamespace(n=state.n + n), {"n": 4}),
    "NamedTuple": (Last, lambda state, n: Last(n), [1]),
    "Struct": (Packed, in_place(lambda state, n: state.items.append(n)), {"items": [1, 2, 1]}),
    "model": (Model, in_place(lambda state, n: state.items.append(n)), {"items": [1, 2, 1]}),
}


@pytest.mark.parametrize("kind", STATES)
def test_a_state_survives_rollbacks_snapshots_and_restores(kind):
    first, apply_change, shown = STATES[kind]
    cell = LoggedCell(reference(first, apply_change))
    cell.apply(1)
    cell.apply(9, commit=False)
    cell.apply(2)
    cell.compact()
    cell.apply(1)
    cell.apply(9, 8, commit=False)
    assert repr(cell.restored().state) == repr(cell.live.state)
    assert isinstance(cell.restored().state, type(apply_change(first(), 1)))
    assert msgspec.json.decode(cell.live.to_json()) == shown


@dataclass
class Paid:
    amount: Decimal


@dataclass
class Refunded:
    amount: Decimal


def book(state: list[Paid | Refunded], change: Paid | Refunded):
    return [*state, change]


def test_annotated_changes_come_back_as_their_classes():
    cell, changes = LoggedCell(reference(list, book)), [Paid(Decimal("1.10")), Refunded(Decimal(1))]
    cell.apply(*changes)
    assert cell.restored().state == changes
    cell.compact()
    assert cell.restored().state == changes


def test_a_migration_may_return_values_of_the_declared_types():
    cell = LoggedCell(reference(list, book))
    cell.apply(Paid(Decimal(1)))
    cell.compact()
    cell.apply(Paid(Decimal(2)))
    migrations = {
        "migrate_state": lambda version, data: [Refunded(Decimal(each["amount"])) for each in data],
        "migrate_change": lambda version, data: Refunded(Decimal(data["amount"])),
    }
    cell.serve(reference(list, book, schema_version=2, min_readable_schema_version=1, **migrations))
    assert cell.live.state == [Refunded(Decimal(1)), Refunded(Decimal(2))]


def test_a_change_is_captured_at_the_call_or_refused():
    cell, change = LoggedCell(reference(list, in_place(list.append))), ("add", {1: [2]}, {"_tag": "set"})
    cell.apply(change)
    change[1][1].append(3)
    with refused("value.invalid", "Paid"):
        cell.apply(Paid(Decimal(1)))
    assert cell.live.state == cell.restored().state == [("add", {1: [2]}, {"_tag": "set"})]


def test_a_change_that_raises_halfway_leaves_nothing():
    cell = LoggedCell(reference(list, in_place(lambda state, n: state.extend(1 / each for each in n))))
    with cell.attempt() as journal:
        journal.apply([1])
        with pytest.raises(ZeroDivisionError):
            journal.apply([2, 0])
        assert journal.apply([4]) == [1, 0.25]
    assert cell.restored().state == [1, 0.25]


def share(state, n):
    if not state:
        state["a"] = state["b"] = []
    state["a"].append(n)
    return state


def tally(state: dict[str, dict[int, int]], n):
    state.setdefault("all", Counter())[n] += 1
    return state


@pytest.mark.parametrize(("apply_change", "word"), [(share, "two places"), (tally, "Counter")])
def test_a_state_that_would_come_back_equal_but_behave_otherwise_is_not_snapshotted(apply_change, word):
    cell, expected = LoggedCell(reference(dict, apply_change)), {}
    for n in range(600):
        cell.apply(n)
        apply_change(expected, n)
    cell.apply(-1, commit=False)
    cell.apply(-2)
    assert cell.live.state == cell.restored().state == apply_change(expected, -2)
    with refused("value.invalid", word):
        cell.compact()


def test_returning_none_is_a_mistake_unless_the_state_may_be_none():
    def replace(state: dict[str, int] | None, change):
        return change

    with refused("handler.invalid", "Return the state"):
        LoggedCell(reference(list, list.append)).apply(1)
    cell = LoggedCell(reference(dict, replace))
    cell.apply({"a": 1}, None)
    assert cell.restored().state is None


def test_an_attribute_added_with_a_default_needs_no_migration():
    class Wider(Plain):
        def __init__(self):
            super().__init__()
            self.label = "new"

    apply_change = in_place(lambda state, n: state.pairs.append(n))
    cell = LoggedCell(reference(Plain, apply_change))
    cell.apply(1)
    cell.compact()
    cell.serve(reference(Wider, apply_change))
    assert vars(cell.live.state) == {"pairs": [1], "label": "new"}


def test_cells_do_not_share_a_first_state_that_is_one_object():
    shared = []
    cell = LoggedCell(reference(lambda: shared, in_place(list.append)))
    cell.apply(1)
    assert cell.restored().state == [1]


async def test_options_may_be_methods(serve):
    client = await serve(reference(int, int.__add__, name=lambda: "node", mailbox_capacity=lambda: 3))
    assert (await client.operations.describe("r")).nodes[0].tasklet.mailbox_capacity == 3


async def test_a_state_that_cannot_be_stored_keeps_its_log_and_still_rolls_back(serve, embedded):
    def run(input, state, ctx):
        ctx.emit(ctx.apply(input))
        if input < 0:
            raise NonRetryable

    def tasklet():
        return reference(lambda: defaultdict(lambda: 10), count, run=run, compact_after_bytes=1)

    client = await serve(tasklet())
    await client.send_many("r", [1, -1, 1])
    assert await values_of(client, "r") == [{"1": 11}, {"1": 12}]
    assert "defaultdict" in (await status_when(client, lambda status: status.alerts)).alerts[""]
    await embedded.restart(app_of(tasklet()))
    assert await client.state("r", "node") == {"1": 12}


async def test_ctx_apply_needs_a_changeful_tasklet(form, serve):
    client = await serve(form.tasklet(lambda self, input, state, ctx: ctx.apply(input)))
    await client.send("r", 1)
    assert [letter.code for letter in await dead_letters_of(client, "r")] == ["handler.invalid"]
