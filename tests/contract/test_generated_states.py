"""Live state equals restored state, for generated types, changes, rollbacks and snapshots."""

import dataclasses
import enum
from collections import Counter, OrderedDict, deque
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace
from typing import Any, NamedTuple, TypedDict
from uuid import UUID

import msgspec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.forms import annotated
from support.logs import LoggedCell
from tasuki import State, Tasklet, change
from tasuki_proto import limits


class Kind(NamedTuple):
    annotation: Any
    values: st.SearchStrategy

    def __repr__(self):
        return repr(self.annotation)


Colour = enum.Enum("Colour", ["RED", "GREEN"])
TEXT = st.text(max_size=3) | st.sampled_from(["_tag", "@", "NaN", "1", "\n"])
BUILT_IN = [
    Kind(int, st.integers() | st.just(-(10**40))),
    Kind(str, TEXT),
    Kind(bool, st.booleans()),
    Kind(float, st.floats(allow_nan=False)),
    Kind(bytes, st.binary(max_size=3)),
    Kind(Decimal, st.decimals(allow_nan=False)),
    Kind(UUID, st.uuids()),
    Kind(date, st.dates()),
    Kind(datetime, st.datetimes()),
    Kind(timedelta, st.timedeltas()),
]


def record(maker, a, b):
    cls = maker("Record", [("a", a.annotation), ("b", b.annotation)])
    return Kind(cls, st.tuples(a.values, b.values).map(lambda pair: cls(a=pair[0], b=pair[1])))


def pair(a, b):
    return Kind(tuple[a.annotation, b.annotation], st.tuples(a.values, b.values))


def kinds(declared):
    scalars = st.sampled_from(BUILT_IN + [Kind(Colour, st.sampled_from(Colour))] * declared)
    keys = scalars | st.builds(pair, scalars, scalars)

    def mapping(key, item, cls=dict):
        values = st.dictionaries(key.values, item.values, max_size=2).map(cls)
        return Kind(cls[key.annotation, item.annotation] if cls is not Counter else cls, values)

    def around(inner):
        common = [
            inner.map(lambda k: Kind(list[k.annotation], st.lists(k.values, max_size=2))),
            inner.map(lambda k: Kind(k.annotation | None, st.none() | k.values)),
            keys.map(lambda k: Kind(set[k.annotation], st.sets(k.values, max_size=2))),
            keys.map(lambda k: Kind(frozenset[k.annotation], st.frozensets(k.values, max_size=2))),
            st.builds(lambda a, b: Kind(a.annotation | b.annotation, a.values | b.values), inner, scalars),
            st.builds(pair, inner, inner),
            st.builds(mapping, keys, inner),
        ]
        if declared:
            makers = [dataclasses.make_dataclass, msgspec.defstruct, NamedTuple, lambda n, f: TypedDict(n, dict(f))]
            return st.one_of(*common, st.builds(record, st.sampled_from(makers), inner, inner))
        queues = inner.map(lambda k: Kind(deque, st.lists(k.values, max_size=2).map(deque)))
        return st.one_of(*common, queues, st.builds(mapping, keys, inner, st.sampled_from([OrderedDict, Counter])))

    return st.recursive(scalars, around, max_leaves=4)


def histories(kind):
    changes = st.lists(st.tuples(st.sampled_from(["set", "push", "pop"]), kind.values), min_size=1, max_size=2)
    attempts = st.tuples(changes, st.sampled_from(["commit", "rollback", "snapshot"]))
    return st.tuples(st.just(kind), st.lists(attempts, min_size=1, max_size=4))


def alter(state, verb, value):
    if verb == "set":
        state.one = value
    elif verb == "push":
        state.many.append(value)
    elif state.many:
        state.one = state.many.pop(0)


def class_form(kind):
    def altered(self, verb: str, value: kind) -> None:
        alter(self, verb, value)

    fields = {"one": kind | None, "many": list[kind]}
    generated = annotated("Generated", (State,), fields, {"one": None, "many": [], "altered": change(altered)})

    class Keep(Tasklet, name="keep"):
        def run(self, input: Any, state: generated, ctx): ...

    return Keep(), lambda verb, value: {"name": "altered", "args": {"verb": verb, "value": value}}


def reference_form(kind=None):
    class Plain:
        def __init__(self, one, many):
            self.one, self.many = one, many

    def apply_change(state, change):
        alter(state, *change)
        return state

    cls = Plain
    if kind:
        cls = dataclasses.make_dataclass("Generated", [("one", kind | None), ("many", list[kind])])
        apply_change.__annotations__ = {"state": cls, "change": tuple[str, kind]}
    members = {"init_state": lambda key: cls(None, []), "apply_change": apply_change, "run": lambda i, s, c: None}
    return SimpleNamespace(name="keep", **members), lambda *change: change


def check(tasklet, as_change, history):
    cell, expected = LoggedCell(tasklet), SimpleNamespace(one=None, many=[])
    for changes, ending in history:
        cell.apply(*(as_change(*each) for each in changes), commit=ending != "rollback")
        for each in changes if ending != "rollback" else ():
            alter(expected, *each)
        if ending == "snapshot":
            cell.compact()
        live, restored = cell.live.state, cell.restored().state
        assert (live.one, live.many) == (restored.one, restored.many) == (expected.one, expected.many)
        assert isinstance(restored.one, type(expected.one))


quick = settings(derandomize=True, max_examples=80, deadline=None, database=None, suppress_health_check=HealthCheck)


@quick
@given(kinds(declared=True).flatmap(histories))
def test_with_declared_types_in_both_forms(case):
    kind, history = case
    check(*class_form(kind.annotation), history)
    check(*reference_form(kind.annotation), history)


@quick
@given(kinds(declared=False).flatmap(histories))
def test_with_no_annotations(case):
    check(*reference_form(), case[1])


def test_a_state_larger_than_one_value_may_be_migrates(monkeypatch):
    tasklet, as_change = class_form(str)
    cell = LoggedCell(tasklet)
    cell.apply(*[as_change("push", "x" * 100)] * 100)
    cell.compact()
    monkeypatch.setattr(limits, "VALUE_BYTES", 1000)

    class Newer(type(tasklet), schema_version=2, min_readable_schema_version=1):
        def migrate_state(self, version, data):
            return data

    cell.serve(Newer())
    assert len(cell.live.state.many) == 100
