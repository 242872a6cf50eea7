import time
from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from support.embedded import dead_letters_of, refused, values_of
from support.forms import ClassForm, ReferenceForm, app_of
from support.timing import obey, timeline, values_after_timers, wall_ms
from tasuki import Retry, State, Tasklet, change


async def test_the_default_clock_is_the_wall_at_dispatch_and_stands_still(form, serve):
    def run(self, input, state, ctx):
        first = ctx.now()
        time.sleep(0.005)
        ctx.emit([first, ctx.now(), ctx.is_late])

    client = await serve(form.tasklet(run))
    before = wall_ms()
    [[first, second, is_late]] = await client.call("r", 1)
    assert type(first) is int and before - 1000 <= first == second <= wall_ms() + 1000 and is_late is False


async def test_event_time_is_milliseconds_or_a_datetime_and_naive_means_utc(form, serve):
    tokyo = timezone(timedelta(hours=9))
    moments = [-5, 0, 1.9, datetime(1970, 1, 1, 0, 0, 1), datetime(1970, 1, 1, 9, 0, 2, 999, tokyo)]
    moments.append(datetime(2020, 1, 1, tzinfo=UTC))
    client = await serve(timeline(form, event_time=lambda self, input: moments[input["i"]]))
    await client.send_many("r", [{"i": i} for i in range(len(moments))])
    assert await values_of(client, "r") == [-5, 0, 1, 1000, 2000, 1_577_836_800_000]


async def test_an_event_time_that_is_no_time_is_a_dead_letter_and_the_rest_keep_theirs(form, serve):
    moments = [1, None, "2020-01-01", 2, True, float("nan"), 10**30, date(2020, 1, 1), 3]
    client = await serve(timeline(form, event_time=lambda self, input: moments[input["i"]], retry=Retry(attempts=1)))
    await client.send_many("r", [{"i": i} for i in range(len(moments) + 1)])
    assert await values_of(client, "r") == [1, 2, 3]
    *invalid, raised = await dead_letters_of(client, "r")
    assert [(letter.code, "event_time" in letter.error) for letter in invalid] == [("value.invalid", True)] * 6
    assert "IndexError" in raised.error


async def test_the_logical_clock_counts_each_cells_committed_changes(form, serve, embedded):
    async def tell(input, ctx):
        ctx.emit(f"at {ctx.now()}")

    def counter():
        return form.counter(key_by="k", logical_clock=True, before=tell, compact_after_bytes=1)

    client = await serve(counter())
    await client.send_many("r", [{"k": "a", **more} for more in ({}, {"n": 0}, {"refuse": True}, {"failures": 1}, {})])
    assert (await values_of(client, "r"))[::2] == ["at 0", "at 1", "at 1", "at 2"]
    await embedded.restart(app_of(counter()))
    assert await client.call("r", {"k": "a", "delete": True}) == ["at 3", 4]
    assert [await client.call("r", {"k": key}) for key in "ab"] == [["at 0", 1]] * 2


async def test_the_logical_clock_stands_still_through_changes_and_serves_timers_too(serve):
    class Ticks(State):
        count: int = 0

        @change
        def tick(self) -> None:
            self.count += 1

    class Twice(Tasklet, name="node", logical_clock=True):
        def run(self, input, state: Ticks, ctx):
            state.tick()
            state.tick()
            ctx.emit(ctx.now())
            obey(input, ctx)

        def on_timer(self, firing, state, ctx):
            self.run({}, state, ctx)

    client = await serve(Twice())
    await client.send_many("r", [{}, {"after": {"a": 0, "b": 0}}])
    assert await values_after_timers(client) == [0, 2, 4, 6]


async def test_in_a_firing_now_is_the_scheduled_time(form, serve):
    def on_timer(self, firing, state, ctx):
        ctx.emit([firing.name, firing.kind, firing.scheduled_at, ctx.now(), ctx.is_late])

    client = await serve(timeline(form, on_timer=on_timer))
    await client.send("r", {"t": 50, "event": {"e": 7}, "at": {"w": 9}})
    assert await values_after_timers(client) == [50, ["e", "event", 7, 7, False], ["w", "wall", 9, 9, False]]


def changeless_logical(form):
    return form.tasklet(lambda self, input, state, ctx: None, logical_clock=True)


def both_clocks(form):
    return form.counter(logical_clock=True, event_time=lambda self, input: 0)


wrong_clocks = pytest.mark.parametrize(
    ("make", "code"), [(changeless_logical, "topology.unservable_clock"), (both_clocks, "topology.two_clocks")]
)


@wrong_clocks
def test_a_class_with_a_wrong_clock_is_refused_where_it_is_defined(make, code):
    with refused(code, "logical_clock"):
        make(ClassForm())


@wrong_clocks
async def test_a_reference_form_with_a_wrong_clock_is_refused_by_the_controller(embedded, make, code):
    app = app_of(make(ReferenceForm()))
    with refused(code, "logical_clock"):
        await embedded.start(app)


@pytest.mark.parametrize(
    "options",
    [
        {"max_lateness_seconds": 1},
        {"watermark_idle_seconds": 1},
        {"max_lateness_seconds": -1, "event_time": lambda self, input: 0},
        {"max_timers_per_cell": 0},
        {"concurrency": 2, "event_time": lambda self, input: 0},
        {"event_time": lambda self: 0},
        {"on_timer": lambda self, firing: 0},
    ],
    ids=lambda options: ",".join(options),
)
def test_a_time_setting_out_of_range_or_out_of_place_is_refused(options):
    with refused("topology.invalid_setting", next(iter(options))):
        ClassForm().tasklet(lambda self, input, state, ctx: None, **options)
