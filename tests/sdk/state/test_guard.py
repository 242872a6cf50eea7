import bisect
import copy
import dataclasses
import gc
import heapq
import json
import os
import random
import subprocess
import sys
import weakref
from heapq import heappush
from typing import Any, TypedDict

import msgspec
import pydantic
import pytest

from tasuki.state import State, change


@dataclasses.dataclass(order=True)
class Position:
    qty: int = 0
    lots: list[int] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(slots=True)
class Slotted:
    qty: int = 0
    lots: list[int] = dataclasses.field(default_factory=list)


class Struct(msgspec.Struct, order=True, tag=True, gc=False):
    qty: int = 0
    lots: list[int] = []


class Model(pydantic.BaseModel):
    qty: int = 0
    lots: list[int] = []


@dataclasses.dataclass(frozen=True)
class Frozen:
    lots: list[int]


class Row(TypedDict):
    qty: int


class Book(State):
    total: int = 0
    items: list[int] = [1, 2, 3]
    other: list[int] = []
    index: dict[str, list[int]] = {"a": [1]}
    tags: set[str] = {"a", "b"}
    position: Position = Position()
    positions: list[Position] = []
    slotted: Slotted = Slotted()
    struct: Struct = Struct()
    model: Model = Model()
    frozen: Frozen = Frozen([])
    pair: tuple[int, list[int]] = (0, [])
    row: Row = {"qty": 0}
    extra: Any = {"deep": [{}]}

    @change
    def do(self, code: str) -> None:
        exec(code, globals(), {"s": self})


WRITES = """
s.total = 1; s.total += 1; s.items = []; s.items += [1]; s.items *= 2; s.items.append(1); s.items.extend([1])
s.items.insert(-9, 1); s.items.insert(9, 1); s.items.pop(); s.items.pop(-3); s.items.remove(2); s.items.clear()
s.items.reverse(); s.items.sort(reverse=True); s.items[-1] = 0; s.items[1:] = [5]; s.items[::-2] = [7, 8]
s.items[2:1] = [4]; del s.items[0]; del s.items[:2]; del s.items[::2]; bisect.insort(s.items, 2)
heapq.heappush(s.items, 0); heappush(s.items, 0); heapq.heappop(s.items); heapq.heapreplace(s.items, 9)
heapq.heappushpop(s.items, 9); s.index['b'] = []; s.index['a'].append(2); del s.index['a']; s.index.pop('a')
s.index.popitem(); s.index.clear(); s.index.update(b=[]); s.index.setdefault('b', []); s.index |= {'b': []}
s.tags.add('c'); s.tags.discard('a'); s.tags.remove('a'); s.tags.pop(); s.tags.clear(); s.tags.update('xy')
s.tags |= {'c'}; s.tags &= {'a'}; s.tags -= {'a'}; s.tags ^= {'a', 'c'}; s.tags.intersection_update('a')
s.position.qty = 1; s.position.lots.append(1); s.slotted.qty = 1; s.struct.qty = 1; s.struct.lots.append(1)
s.model.qty = 1; s.model.lots = [1]; s.frozen.lots.append(1); s.pair[1].append(1); s.row['qty'] = 1
s.extra['deep'][0]['k'] = 1
"""
each_write = pytest.mark.parametrize("code", WRITES.strip().replace("\n", "; ").split("; "))
assert bisect and heapq and heappush  # Used by the writes above.


@each_write
def test_a_write_outside_a_change_is_refused_naming_the_field(running, refused, code):
    [name] = [name for name in vars(Book()) if f"s.{name}" in code]
    for state in (Book(), running(Book).state):
        with refused("state.mutated", f"Book.{name}"):
            exec(code, globals(), {"s": state})
        assert state == Book()


@each_write
def test_a_write_in_a_change_acts_as_on_plain_values_and_rolls_back(running, restored, code):
    journal = running(Book)
    expected = type("Plain", (), copy.deepcopy(vars(Book())))()
    exec(code.replace("s.tags.pop()", "s.tags.remove('a')"), globals(), {"s": expected})
    journal.state.do(code)
    assert vars(restored(journal)) == {name: getattr(expected, name) for name in vars(Book())} != vars(Book())
    assert journal.rollback()
    assert repr(journal.state) == repr(Book())


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("s.total = 1.5", "total"),
        ("s.total = 10**5000", "total"),
        ("s.typo = 1", "typo"),
        ("del s.total", "total"),
        ("s.items.extend([4, 'x'])", "items"),
        ("s.index[1] = []", "index"),
        ("s.index['b'] = l = []; l.append('x')", "index"),
        ("s.tags.add(1)", "tags"),
        ("s.position.qty = None", "position"),
        ("s.position.typo = 1", "position"),
        ("del s.struct.qty", "struct"),
        ("s.row['typo'] = 1", "row"),
        ("s.row.clear()", "row"),
        ("del s.row['qty']", "row"),
        ("s.extra['k'] = {1}", "extra"),
    ],
)
def test_a_write_that_does_not_fit_fails_the_change(running, refused, code, name):
    journal = running(Book)
    with refused("value.invalid", name):
        journal.state.do("s.other.append(1); " + code)
    assert (journal.state, journal.log, journal.broken) == (Book(), [], False)


def test_a_new_value_can_be_altered_until_the_change_ends(refused):
    book = Book()
    book.do("p = s.position = Position(); p.qty += 1; l = []; s.index['k'] = l; l.append(1)")
    assert (book.position.qty, book.index["k"]) == (1, [1])
    with refused("state.mutated", "index"):
        book.index["k"].append(2)


@pytest.mark.parametrize("shift", [0, 3, 50])
def test_a_new_item_is_guarded_wherever_it_has_moved(refused, shift):
    book = Book()
    book.do(f"s.positions += [Position()] * 2; s.positions[:0] = [Position(1) for _ in range({shift})]")
    book.do("s.positions.append(s.positions[0]); s.positions.reverse()")
    assert len(set(map(id, book.positions))) == shift + 3
    for position in book.positions:
        with refused("state.mutated", "positions"):
            position.qty = 2


def test_no_two_places_share_a_value_after_a_change():
    book = Book()
    book.do("s.other = s.index['k'] = s.items")
    book.do("s.items.clear(); s.other.pop()")
    assert (book.items, book.other, book.index["k"]) == ([], [1, 2], [1, 2, 3])


def test_assigning_a_value_to_its_own_place_copies_nothing():
    book = Book()
    items, inner = book.items, book.index["a"]
    book.do("s.items += [4]; s.index['a'] += [2]")
    assert book.items is items
    assert book.index["a"] is inner


@pytest.mark.parametrize("name", ["items", "index", "tags", "position", "slotted", "struct", "model"])
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_guarded_value_is_ordinary(name, duplicate):
    other = duplicate(getattr(Book(), name))
    assert type(other) is type(getattr(Book, name))
    assert other == getattr(Book, name)


def test_derived_values_are_ordinary():
    book = Book()
    derived = [book.items[:], book.items + book.other, book.index | {}, book.tags | {"c"}, book.tags.copy()]
    assert [type(value) for value in derived] == [list, list, dict, set, set]
    dataclasses.asdict(book.position)["lots"].append(1)
    dataclasses.replace(book.position, qty=1).qty = 2
    msgspec.structs.replace(book.struct, qty=1).qty = 2
    book.model.model_copy(update={"qty": 1}, deep=True).lots.append(1)
    assert book == Book()


def test_guarded_values_compare_print_and_encode_as_plain_ones():
    book = Book()
    for name in ("items", "index", "position", "slotted", "struct", "frozen"):
        guarded, original = getattr(book, name), getattr(Book, name)
        assert msgspec.json.encode(guarded) == msgspec.json.encode(original)
        assert repr(guarded) == repr(original)
    assert book.position < Position(1) and Struct(-1) < book.struct <= book.struct
    assert json.dumps(book.index) == '{"a": [1]}'
    assert sorted(msgspec.json.decode(msgspec.json.encode(book.tags))) == ["a", "b"]
    assert book.model.model_dump_json() == Model().model_dump_json()


def test_a_guarded_heap_is_laid_out_as_a_plain_one():
    book, heap, rng = Book(), [], random.Random(0)
    for n in range(300):
        name = rng.choice(["heappush", "heappush", "heappop", "heapreplace", "heappushpop"]) if heap else "heappush"
        call = f"heapq.{name}(HEAP" + (")" if name == "heappop" else f", Position({rng.randrange(20)}, [{n}]))")
        book.do(call.replace("HEAP", "s.positions"))
        exec(call, globals(), {"HEAP": heap})
        assert book.positions == heap
    assert all(type(position) is not Position for position in book.positions)


def test_a_state_that_is_let_go_is_collected(running):
    class Flat(msgspec.Struct, gc=False):
        qty: int = 0

    class Held(Book):
        flat: Flat = Flat()

    reference = weakref.ref(running(Held).state)
    gc.collect()
    assert reference() is None


SETS = """
from tasuki.state import State, change

class Sets(State):
    tags: set[str] = set("abcdefgh")

    @change
    def walk(self, more: set[str], frozen: frozenset[tuple[str, int]]):
        return [*self.tags, *more, *frozen, *(self.tags - more), *({"y", "z"} | more), self.tags.pop(), more.pop()]

print(Sets().walk(set("aqrstu"), frozenset(zip("vwxyz", range(5)))))
"""


def test_set_order_in_a_change_does_not_depend_on_the_hash_seed():
    def run(seed):
        return subprocess.check_output([sys.executable, "-c", SETS], env={**os.environ, "PYTHONHASHSEED": seed})

    assert run("1") == run("2")
