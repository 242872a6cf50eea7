import asyncio
from datetime import UTC, datetime

import pytest

from support.embedded import dead_letters_of, refused, values_of
from support.forms import ClassForm, app_of, status_of, status_when
from support.timing import HOUR_MS, alarms, first_values, obey, timeline, values_by_key, wall_ms
from tasuki import App, NonRetryable, Relay


def at(*times, **more):
    return [{"t": time} | more for time in times]


def forward(name, **members):
    """Passes each input on. Its timers emit an input of their scheduled time."""

    def run(self, input, state, ctx):
        ctx.emit({key: value for key, value in input.items() if key != name})
        obey(input.get(name, {}), ctx)

    def on_timer(self, firing, state, ctx):
        ctx.emit({"t": firing.scheduled_at - 1})

    defaults = {"on_timer": on_timer, "event_time": lambda self, input: input["t"]}
    return ClassForm().tasklet(run, name, **defaults | members)


async def test_an_input_behind_the_watermark_runs_and_is_late(form, serve):
    client = await serve(timeline(form, max_lateness_seconds=0.01))
    assert (await status_of(client)).watermark_ms is None
    await client.send_many("r", at(100, 90, 89, 105, 94, 95))
    assert await values_of(client, "r") == [100, 90, "late 89", 105, "late 94", 95]
    assert (await status_of(client)).watermark_ms == 95


@pytest.mark.parametrize("together", [True, False])
async def test_event_timers_fire_in_order_before_the_input_that_moved_the_watermark(form, serve, together):
    client = await serve(timeline(form))
    inputs = [{"t": 1, "event": {"c": 10, "b": 5, "a": 5}}, {"t": 4}, {"t": 5}, {"t": 20, "cancel": ["c"]}]
    inputs += [{"t": 20, "event": {"past": 3}, "then": {"event": {"chained": 4}}}, {"t": 21}]
    for batch in [inputs] if together else [[input] for input in inputs]:
        await client.send_many("r", batch)
        await client.drain("r")
    assert await values_of(client, "r") == [1, 4, "a", "b", 5, "c", 20, 20, "past", "chained", 21]


async def test_another_keys_progress_fires_a_quiet_keys_timer(form, serve):
    client = await serve(timeline(form, key_by="k"))
    await client.send_many("r", [{"k": "quiet", "t": 1, "event": {"a": 5, "b": 6}}, *at(5, k="busy")])
    assert await values_by_key(client) == {"quiet": [1, "a"], "busy": [5]}


async def test_the_watermark_and_event_timers_survive_a_restart(form, serve, embedded):
    client = await serve(timeline(form))
    await client.call("r", {"t": 10, "event": {"a": 11}})
    await embedded.restart(app_of(timeline(form)))
    await client.send_many("r", at(9, 11))
    assert await values_of(client, "r") == [10, "late 9", "a", 11]


async def test_an_event_more_than_a_day_ahead_is_a_dead_letter_and_moves_nothing(form, serve):
    client = await serve(timeline(form))
    near, far = wall_ms() + 23 * HOUR_MS, wall_ms() + 25 * HOUR_MS
    await client.send_many("r", [{"t": 1, "event": {"a": 5}}, *at(far, 2, near)])
    assert await values_of(client, "r") == [1, 2, "a", near]
    assert [(d.code, d.input) for d in await dead_letters_of(client, "r")] == [("clock.future_event", {"t": far})]
    with refused("clock.future_event", "milliseconds"):
        await client.call("r", {"t": far})


async def test_advance_comes_after_the_inputs_accepted_so_far_and_never_goes_back(form, serve, embedded):
    client = await serve(timeline(form, max_lateness_seconds=5))
    await embedded.stop_hosts()
    await client.send_many("r", [{"t": 1, "event": {"a": 1000, "b": 1001}}, {"t": 2}])
    await client.advance("r", datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC))
    await client.advance("r", 0)
    await client.send_many("r", at(999, 1000))
    await embedded.restart(app_of(timeline(form, max_lateness_seconds=5)))
    assert await values_of(client, "r") == [1, 2, "a", "late 999", 1000]


async def test_advance_needs_a_relay_with_event_time_and_a_time(serve):
    client = await serve(alarms())
    with refused("clock.no_event_time"):
        await client.advance("r", 1)
    with refused("relay.not_found"):
        await client.advance("other", 1)
    with refused("value.invalid"):
        await client.advance("r", "tomorrow")


async def test_an_idle_watermark_follows_the_wall_clock_less_the_lateness(form, serve):
    client = await serve(timeline(form, watermark_idle_seconds=0.05, max_lateness_seconds=3600))
    await client.send("r", {"t": 1, "event": {"old": wall_ms() - HOUR_MS + 100, "recent": wall_ms()}})
    assert await first_values(client, 2) == [1, "old"]
    assert await client.call("r", {"t": 2}) == ["late 2"]
    assert (await status_of(client)).timers == 1


async def test_each_cell_from_cells_for_sees_the_event_time(form, serve):
    client = await serve(timeline(form, cells_for=lambda self, input: input["to"]))
    inputs = [{"t": 1, "to": ["a", "b"], "event": {"x": 5}}, {"t": 5, "to": "c"}, {"t": 4, "to": ["b", "c"]}]
    await client.send_many("r", inputs)
    assert await values_by_key(client) == {"a": [1, "x"], "b": [1, "x", "late 4"], "c": [5, "late 4"]}


@pytest.mark.parametrize("behind", [False, True], ids=["first", "behind another node"])
async def test_an_input_for_no_cell_still_moves_the_watermark(serve, behind):
    front = [ClassForm().tasklet(lambda self, input, state, ctx: ctx.emit(input), "front", key_by="t")] * behind
    client = await serve(*front, timeline(cells_for=lambda self, input: input["to"]))
    await client.send_many("r", [{"t": 1, "to": "a", "event": {"x": 5}}, {"t": 5, "to": []}, {"t": 4, "to": "a"}])
    assert await values_of(client, "r") == [1, "x", "late 4"]


async def test_a_call_answers_with_its_own_values_and_not_those_of_the_timers_it_fired(form, serve):
    client = await serve(forward("first"), timeline(form))
    assert await client.call("r", {"t": 1, "event": {"a": 5}, "first": {"event": {"b": 4}}}) == [1]
    assert await client.call("r", {"t": 6}) == [6]
    assert await values_of(client, "r") == [1, 3, "a", 6]


async def test_a_later_node_takes_the_upstream_timers_values_first_and_ignores_its_own_lateness(form, serve):
    client = await serve(forward("first", key_by="k"), timeline(form, max_lateness_seconds=60))
    inputs = [{"k": key, "t": 1, "first": {"event": {"x": ms}}} for key, ms in (("a", 30), ("b", 10), ("c", 20))]
    await client.send_many("r", [*inputs, {"k": "d", "t": 1, "event": {"at 20": 20}}, *at(50, 49, k="d")])
    assert await values_of(client, "r") == [1, 1, 1, 1, 9, 19, "at 20", 29, 50, "late 49"]


async def test_after_a_fan_in_the_watermark_is_the_least(form, embedded):
    relay = Relay.flow("r")
    sources = [relay.add(forward("prompt")), relay.add(forward("patient", max_lateness_seconds=0.1))]
    relay.output("out", relay.add(timeline(form), after=sources))
    client = await embedded.start(App(relay))
    await client.send_many("r", [{"t": 0, "event": {"a": 50}}, *at(149, 60)])
    assert await values_of(client, "r") == [0, 0, 149, 149, 60, 60]
    assert (await status_of(client)).watermark_ms == 49
    await client.send_many("r", at(150, 49))
    assert (await values_of(client, "r"))[6:] == ["a", 150, 150, "late 49", "late 49"]


@pytest.mark.parametrize("front", [{"key_by": "t"}, {"concurrency": 4}], ids=["keyed", "concurrent"])
async def test_a_slow_cell_upstream_makes_nothing_late(form, serve, front):
    gate = asyncio.Event()

    async def run(self, input, state, ctx):
        if input["t"] == 1:
            await gate.wait()
        ctx.emit(input)

    client = await serve(form.tasklet(run, "front", **front), timeline(form))
    await client.send_many("r", at(1, 3, 2))
    await status_when(client, lambda status: status.settled == 2, "front")
    gate.set()
    assert await values_of(client, "r") == [1, 3, "late 2"]


async def test_a_redriven_input_and_a_wall_timers_value_take_their_place_as_if_just_accepted(form, serve):
    broken = True

    def run(self, input, state, ctx):
        if broken and input["t"] == 1:
            raise NonRetryable
        ctx.emit({"t": input["t"]})
        obey(input, ctx)

    on_timer = lambda self, firing, state, ctx: ctx.emit({"t": 2})  # noqa: E731
    client = await serve(form.tasklet(run, "front", on_timer=on_timer), timeline(form))
    await client.send_many("r", [{"t": 1}, {"t": 5, "after": {"a": 0}}])
    assert await first_values(client, 2) == [5, "late 2"]
    broken = False
    await client.redrive("r")
    assert await values_of(client, "r") == [5, "late 2", "late 1"]


async def test_a_held_cell_upstream_holds_the_node_up_and_its_mailbox_makes_no_sender_wait(serve):
    def run(self, input, state, ctx):
        if input["t"] == 0:
            raise NonRetryable
        ctx.emit(input)

    front = ClassForm().tasklet(run, "front", key_by="t", on_failure="hold")
    client = await serve(front, timeline(mailbox_capacity=1))
    await client.send_many("r", at(*range(50)))
    await status_when(client, lambda status: status.settled == 49 and status.parked, "front")
    assert (await status_of(client)).settled == 0
    await client.admin.release_cell("r", "front", 0, skip=True)
    assert await values_of(client, "r") == list(range(1, 50))


async def test_values_of_one_input_from_parallel_cells_come_in_one_order_whichever_is_slow(serve):
    gate = asyncio.Event()

    async def run(self, input, state, ctx):
        if ctx.key == input["slow"]:
            await gate.wait()
        ctx.emit({"t": int(ctx.key)})

    front = ClassForm().tasklet(run, "front", cells_for=lambda self, input: [1, 2])
    client = await serve(front, timeline(max_lateness_seconds=1))
    for settled, slow in (1, "1"), (3, "2"):
        gate.clear()
        await client.send("r", {"slow": slow})
        await status_when(client, lambda status, settled=settled: status.settled == settled, "front")
        gate.set()
        await client.drain("r")
    assert await values_of(client, "r") in ([1, 2, 1, 2], [2, 1, 2, 1])


async def test_an_idle_watermark_reaches_the_timers_of_a_later_node(serve):
    client = await serve(forward("first", watermark_idle_seconds=0.05), timeline())
    await client.send("r", {"t": 1, "event": {"a": 5}})
    assert await first_values(client, 2) == [1, "a"]
