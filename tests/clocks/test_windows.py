from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import pytest

from support.embedded import dead_letters_of, refused, states_of, values_of
from support.forms import app_of, status_of, status_when
from tasuki import App, NonRetryable, Relay
from tasuki.windows import Session, Sliding, Tumbling, Window

MS = timedelta(milliseconds=1)
END = 10**6


@dataclass
class Hit:
    t: int
    k: str = "a"


@dataclass
class Range:
    low: int
    high: int


class Timed:
    def event_time(self, input: Hit) -> int:
        return input.t


def windows(kind, *mixins, members=(), **options):
    spans = {Tumbling: {"size": 10 * MS}, Sliding: {"size": 10 * MS, "slide": 5 * MS}, Session: {"gap": 10 * MS}}
    options = {"name": "node", "key_by": "k", "lateness": 100 * MS} | spans[kind] | options
    return type("Made", (*mixins, Timed, kind), dict(members), **options)()


def hits(*times, k="a"):
    return [Hit(time, k) for time in times]


async def closed(client):
    await client.advance("r", END)
    return [(window["start"], window["end"], window["value"]) for window in await values_of(client, "r")]


class Ints:
    expected = staticmethod(sum)

    def value(self, input: Hit) -> int:
        return input.t


class Floats:
    expected = staticmethod(lambda times: sum(times) / 4)

    def value(self, input: Hit) -> float:
        return input.t / 4


class Decimals:
    expected = staticmethod(lambda times: Decimal(sum(times)) / 10)

    def value(self, input: Hit) -> Decimal:
        return Decimal(input.t) / 10


class Lists:
    expected = staticmethod(list)

    def value(self, input: Hit) -> list[int]:
        return [input.t]


class Unannotated:
    expected = staticmethod(list)

    def value(self, input):
        return [input.t]


class Ranges:
    expected = staticmethod(lambda times: Range(min(times), max(times)))

    def value(self, input: Hit) -> Range:
        return Range(input.t, input.t)

    @staticmethod
    def combine(total: Range, value: Range) -> Range:
        total.low, total.high = min(total.low, value.low), max(total.high, value.high)
        return total


MEMBERS = {
    Tumbling: {(0, 10): [1, 9, 2], (10, 20): [17]},
    Sliding: {(-5, 5): [1, 2], (0, 10): [1, 9, 2], (5, 15): [9], (10, 20): [17], (15, 25): [17]},
    Session: {(1, 27): [1, 17, 9, 2]},
}


@pytest.mark.parametrize("values", [Ints, Floats, Decimals, Lists, Unannotated, Ranges])
@pytest.mark.parametrize("kind", MEMBERS)
async def test_open_windows_of_any_type_are_restored(serve, embedded, kind, values):
    seen = []

    def make(**options):
        def close(self, window, ctx):
            ctx.emit(window)
            seen.append(window)

        return windows(kind, values, members={"close": close}, **options)

    client = await serve(make(compact_after_bytes=1))
    await client.send_many("r", hits(1, 17))
    await status_when(client, lambda status: status.snapshots and not status.backlog)
    await embedded.restart(app_of(make()))
    await client.call("r", Hit(9))
    await embedded.restart(app_of(make()))
    await client.send("r", Hit(2))
    await closed(client)
    assert not await dead_letters_of(client, "r")
    assert seen == [Window("a", *span, values.expected(times)) for span, times in MEMBERS[kind].items()]
    assert await states_of(client, "r", "node") == {"a": {"totals": {}, "spans": {}}}
    assert (await status_of(client)).timers == 0


async def test_a_window_counts_by_default_and_closes_when_the_watermark_reaches_its_end(serve):
    client = await serve(windows(Tumbling, lateness=2 * MS))
    await client.send_many("r", hits(-1, 0, 11, 9))
    assert await values_of(client, "r") == [{"key": "a", "start": -10, "end": 0, "value": 1}]
    await client.send("r", Hit(12))
    assert (await values_of(client, "r"))[1:] == [{"key": "a", "start": 0, "end": 10, "value": 2}]


async def test_other_keys_close_a_quiet_keys_window_and_an_event_from_2099_moves_nothing(serve):
    client = await serve(windows(Tumbling, lateness=0 * MS))
    await client.send_many("r", [*hits(1, 2), Hit(4_070_908_800_000, "b"), *hits(3), *hits(9, k="b")])
    assert await values_of(client, "r") == []
    await client.send("r", Hit(10, "b"))
    assert sorted((w["key"], w["value"]) for w in await values_of(client, "r")) == [("a", 3), ("b", 1)]
    assert [letter.code for letter in await dead_letters_of(client, "r")] == ["clock.future_event"]


async def test_sessions_grow_both_ways_and_merge_but_not_across_a_whole_gap(serve):
    client = await serve(windows(Session))
    await client.send_many("r", hits(20, 30, 11, 50, 66, 58, 58))
    assert await closed(client) == [(11, 30, 2), (30, 40, 1), (50, 76, 4)]


@pytest.mark.parametrize("kind", MEMBERS)
async def test_a_late_input_is_a_dead_letter_unless_its_port_is_consumed(embedded, kind):
    relay = Relay.flow("r")
    relay.output("late", relay.add(windows(kind), name="heard").port("late"))
    relay.output("out", relay.add(windows(kind), name="unheard"))
    client = await embedded.start(App(relay))
    await client.send_many("r", hits(200, 99))
    assert await values_of(client, "r", "late") == [{"t": 99, "k": "a"}]
    [letter] = await dead_letters_of(client, "r")
    assert (letter.node, letter.code, letter.attempts) == ("unheard", "window.late", 1) and "lateness" in letter.error
    assert all(start > 99 for start, _, _ in await closed(client))


async def test_a_subclass_inherits_what_it_does_not_change(serve):
    class Base(Timed, Ints, Tumbling, size=10 * MS, lateness=100 * MS): ...

    class Narrow(Base, name="narrow"): ...

    class Wide(Narrow, name="node", size=20 * MS): ...

    client = await serve(Wide())
    await client.send_many("r", hits(15, 1))
    assert await closed(client) == [(0, 20, 16)]


async def test_a_key_with_no_open_window_is_deleted_after_a_minute(serve):
    client = await serve(windows(Tumbling))
    assert (await client.operations.describe("r")).nodes[0].tasklet.idle_ttl_seconds == 60


async def test_a_window_whose_close_failed_outlives_the_idle_sweep_and_can_be_redriven(serve):
    broken = True

    def close(self, window, ctx):
        if broken and window.key == "a":
            raise NonRetryable
        ctx.emit(window)

    client = await serve(windows(Tumbling, members={"close": close}, idle_ttl_seconds=1))
    await client.send_many("r", [*hits(1, 2), *hits(500, k="b")])
    await client.drain("r")
    assert await closed(client) == [(500, 510, 1)]
    await status_when(client, lambda status: status.expired)
    broken = False
    await client.redrive("r")
    assert (await closed(client))[1:] == [(0, 10, 2)]
    assert (await status_of(client)).timers == 0


async def later(self, *arguments): ...


def yielding(self, window, ctx):
    yield window


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"lateness": None}, "lateness="),
        ({"size": None}, "size="),
        ({"size": 60}, "timedelta"),
        ({"size": 0 * MS}, "at least 1"),
        ({"size": MS / 2}, "whole milliseconds"),
        ({"lateness": -MS}, "at least 0"),
        ({"gap": MS}, "no gap"),
        ({"max_lateness_seconds": 5}, "lateness="),
        ({"key_by": "missing"}, "missing"),
        ({"members": {"event_time": None}}, "event_time"),
        ({"members": {"event_time": lambda self: 0}}, "event_time(self, input)"),
        ({"members": {"combine": lambda self, total, value: total}}, "@staticmethod"),
        ({"members": {"combine": staticmethod(lambda self, total, value: total)}}, "combine(total, value)"),
        ({"members": {"run": lambda self, input, state, ctx: None}}, "run"),
        ({"members": {"value": later}}, "plain `def`"),
        ({"members": {"close": later}}, "plain `def`"),
        ({"members": {"close": yielding}}, "plain `def`"),
        ({"members": {"close": lambda self, window: None}}, "close(self, window, ctx)"),
    ],
)
def test_a_mistake_is_refused_where_the_class_is_defined(options, word):
    with refused("topology.invalid_setting", word):
        windows(Tumbling, **options)


def test_a_value_that_cannot_be_stored_is_blamed_on_the_method():
    def value(self, input) -> Counter[str]: ...

    with refused("state.unsupported_type", "Made.value", "Counter"):
        windows(Tumbling, members={"value": value})


@pytest.mark.parametrize("values", [Lists, Unannotated])
async def test_a_combine_that_returns_nothing_is_told_so(serve, values):
    client = await serve(windows(Tumbling, values, members={"combine": staticmethod(lambda a, b: a.extend(b))}))
    await client.send_many("r", hits(1, 2))
    assert [(d.attempts, "combine returned None" in d.error) for d in await dead_letters_of(client, "r")] == [(1, True)]
    assert await closed(client) == [(0, 10, [1])]


async def test_a_builtin_can_combine(serve):
    client = await serve(windows(Tumbling, Ints, members={"combine": staticmethod(max)}))
    await client.send_many("r", hits(1, 7, 2))
    assert await closed(client) == [(0, 10, 7)]
