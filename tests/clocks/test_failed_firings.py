import asyncio

import pytest

from support.embedded import dead_letters_of, refused, states_of, values_of
from support.forms import app_of, parked_cell, status_of
from support.timing import HOUR_MS, alarms, obey, timeline, values_after_timers
from tasuki import NonRetryable, Retry, TimerFiring

QUICK = Retry(attempts=3, initial_seconds=0.001)
both_kinds = pytest.mark.parametrize("kind", ["at", "event"])


@both_kinds
async def test_a_firing_is_retried_then_dead_lettered_and_keeps_its_key_through_a_redrive(form, serve, kind):
    attempts, broken = [], True

    def on_timer(self, firing, state, ctx):
        ctx.emit([firing.name, ctx.now(), firing.payload])
        if firing.name == "bad":
            attempts.append((ctx.attempt, ctx.idempotency_key))
            assert not broken

    client = await serve(timeline(form, key_by="k", on_timer=on_timer, retry=QUICK))
    await client.send("r", {"k": "a", "t": 9, kind: {"before": 1, "bad": 2, "after": 3}, "then": "p"})
    assert await values_after_timers(client) == [9, ["before", 1, "p"], ["after", 3, "p"]]
    [letter] = await dead_letters_of(client, "r")
    assert (letter.key, letter.attempts, letter.input["name"], letter.input["payload"]) == ("a", 3, "bad", "p")
    broken = False
    await client.redrive("r")
    assert (await values_of(client, "r"))[3:] == [["bad", 2, "p"]]
    assert attempts == [(attempt, attempts[0][1]) for attempt in (1, 2, 3, 1)]


@both_kinds
@pytest.mark.parametrize("skip", [False, True])
async def test_a_failed_firing_holds_its_cell(serve, kind, skip):
    broken = True

    def on_timer(self, firing, state, ctx):
        if broken:
            raise NonRetryable
        ctx.emit(firing.name)

    client = await serve(timeline(on_timer=on_timer, on_failure="hold"))
    await client.send("r", {"t": 5, kind: {"a": 1}})
    assert (await parked_cell(client, "handler.non_retryable")).reason == "held"
    await client.send("r", {"t": 6})
    broken = False
    await client.admin.release_cell("r", "node", skip=skip)
    assert await values_after_timers(client) == ([5, 6] if skip else [5, "a", 6])
    assert len(await dead_letters_of(client, "r")) == skip


@both_kinds
async def test_a_firing_times_out_like_an_input(form, serve, kind):
    async def run(self, input, state, ctx):
        obey(input, ctx)

    async def on_timer(self, firing, state, ctx):
        await asyncio.Future()

    options = {"timeout_seconds": 1, "retry": Retry(attempts=1), "event_time": lambda self, input: 5}
    client = await serve(form.tasklet(run, on_timer=on_timer, **options))
    await client.send("r", {kind: {"hung": 1}})
    await values_after_timers(client)
    assert [(d.code, d.input["name"]) for d in await dead_letters_of(client, "r")] == [("handler.timeout", "hung")]


async def test_a_payload_that_does_not_fit_its_annotation_is_not_retried(form, serve):
    def on_timer(self, firing: TimerFiring[int], state, ctx): ...

    client = await serve(alarms(form, on_timer=on_timer))
    await client.send("r", {"at": {"a": 0}, "then": "text"})
    await values_after_timers(client)
    assert [(d.attempts, "int" in d.error) for d in await dead_letters_of(client, "r")] == [(1, True)]


async def test_every_firing_has_an_idempotency_key_of_its_own(form, serve):
    keys = []

    def on_timer(self, firing, state, ctx):
        keys.append(ctx.idempotency_key)
        obey(firing.payload or {}, ctx)

    client = await serve(timeline(form, cells_for=lambda self, input: ["x", "y"], on_timer=on_timer))
    orders = {"event": {"a": 0, "b": 0}, "then": {"event": {"a": 0}}}
    await client.send_many("r", [{"t": 1} | orders] * 2)
    await values_after_timers(client)
    assert len(keys) == len(set(keys)) == 16


async def test_the_default_cap_is_ten_thousand(serve):
    client = await serve(alarms())
    await client.call("r", {"after": dict.fromkeys(map(str, range(10_000)), HOUR_MS)})
    with refused("timer.limit", "10,000"):
        await client.call("r", {"after": {"one more": HOUR_MS}})


async def test_only_the_input_that_passes_the_cap_fails_and_the_state_stays_right(form, serve, embedded):
    async def before(input, ctx):
        obey(input, ctx)

    async def on_timer(self, firing, state, ctx): ...

    def counter():
        return form.counter(before=before, on_timer=on_timer, max_timers_per_cell=2)

    client = await serve(counter())
    names = ["a", "b", "c", "a", "d", "b"]
    inputs = [{"n": 10**i, "after": {name: HOUR_MS}} for i, name in enumerate(names)]
    await client.send_many("r", [*inputs, {"n": 10**6, "after": {"e": HOUR_MS}, "cancel": ["a"]}])
    assert await values_of(client, "r") == [1, 11, 1011, 101011, 1101011]
    letters = await dead_letters_of(client, "r")
    assert [(d.code, d.attempts, d.input["n"]) for d in letters] == [("timer.limit", 1, 100), ("timer.limit", 1, 10**4)]
    await embedded.restart(app_of(counter()))
    assert await states_of(client, "r", "node") == {None: {"total": 1101011}}
    assert (await status_of(client)).timers == 2


@both_kinds
async def test_a_firing_that_passes_the_cap_fails_too(form, serve, kind):
    client = await serve(timeline(form, max_timers_per_cell=2))
    await client.send("r", {"t": 5, kind: {"greedy": 1}, "then": {"after": dict.fromkeys("abc", HOUR_MS)}})
    assert await values_after_timers(client) == [5]
    assert [(d.code, d.input["name"]) for d in await dead_letters_of(client, "r")] == [("timer.limit", "greedy")]
