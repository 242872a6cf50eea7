import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from support.embedded import dead_letters_of, refused, states_of, values_of
from support.forms import ClassForm, app_of, status_of, status_when
from support.timing import HOUR_MS, alarms, first_values, obey, timeline, values_after_timers, values_by_key, wall_ms
from tasuki import NonRetryable, Tasklet, TimerFiring


async def test_timers_fire_once_in_order_and_never_early(form, serve):
    def on_timer(self, firing, state, ctx):
        ctx.emit([firing.name, firing.scheduled_at, wall_ms()])

    client = await serve(alarms(form, on_timer=on_timer))
    before = wall_ms()
    await client.send("r", {"after": {"second": 120, "first": 60}, "at": {"past": before - HOUR_MS}})
    names, scheduled, fired = zip(*await values_after_timers(client), strict=True)
    assert names == ("past", "first", "second")
    assert scheduled[1] >= before + 60 and scheduled[2] == scheduled[1] + 60
    assert all(at <= now for at, now in zip(scheduled, fired, strict=True))


async def test_after_counts_from_the_commit(serve):
    async def run(self, input, state, ctx):
        ctx.set_timer("a", after=timedelta(milliseconds=10))
        await asyncio.sleep(0.05)
        ctx.emit(wall_ms())

    async def on_timer(self, firing, state, ctx):
        ctx.emit(firing.scheduled_at)

    client = await serve(ClassForm().tasklet(run, on_timer=on_timer))
    await client.send("r", 1)
    returned, scheduled = await values_after_timers(client)
    assert scheduled >= returned + 10


async def test_a_name_replaces_its_timer_across_kinds_and_can_be_cancelled(form, serve):
    client = await serve(timeline(form))
    await client.call("r", {"t": 1, "after": dict.fromkeys("abc", HOUR_MS), "event": {"d": 5, "e": 5}})
    await client.call("r", {"t": 2, "event": {"a": 4, "e": 7}, "after": {"d": HOUR_MS}, "cancel": ["b", "unknown"]})
    await client.call("r", {"t": 6, "after": {"c": 0}, "cancel": ["d"]})
    assert await first_values(client, 5) == [1, 2, "a", 6, "c"]
    await client.advance("r", 7)
    assert (await values_after_timers(client))[5:] == ["e"]


async def test_names_belong_to_the_cell(form, serve):
    client = await serve(alarms(form, key_by="k"))
    await client.send_many("r", [{"k": "a", "after": {"x": 20}}, {"k": "b", "cancel": ["x"], "after": {"y": 0}}])
    await values_after_timers(client)
    assert await values_by_key(client) == {"a": ["x"], "b": ["y"]}


async def test_a_firing_can_set_its_own_name_again_and_cancel_one_that_is_due(form, serve):
    client = await serve(alarms(form))
    await client.send("r", {"at": {"a": 1, "b": 2}, "then": {"cancel": ["b"], "after": {"a": 1}}})
    assert await values_after_timers(client) == ["a", "a"]


async def test_call_and_drain_do_not_wait_for_wall_timers_which_survive_a_restart(form, serve, embedded):
    client = await serve(alarms(form))
    assert await client.call("r", {"after": {"far": HOUR_MS, "near": 100}}) == []
    await client.drain("r")
    await embedded.restart(app_of(alarms(form)))
    assert await first_values(client, 1) == ["near"]
    assert (await status_of(client)).timers == 1


async def test_an_input_accepted_before_a_timer_came_due_can_still_cancel_it(form, serve):
    gate = asyncio.Event()

    async def run(self, input, state, ctx):
        if input.get("wait"):
            await gate.wait()
        obey(input, ctx)

    async def on_timer(self, firing, state, ctx):
        ctx.emit(firing.name)

    client = await serve(form.tasklet(run, on_timer=on_timer))
    due = wall_ms() + 100
    await client.send_many("r", [{"at": {"a": due, "b": due}}, {"wait": True}, {"cancel": ["a"]}])
    in_time = wall_ms() < due
    await asyncio.sleep(0.15)
    gate.set()
    assert await values_after_timers(client) == ["b"] or not in_time


@dataclass
class Bill:
    amount: Decimal
    due: datetime
    lines: list[int]


async def test_a_payload_is_captured_at_the_call_and_decoded_as_annotated(serve):
    seen, due = [], datetime(2020, 1, 1, tzinfo=UTC)

    class Bills(Tasklet, name="node"):
        async def run(self, input, state, ctx):
            bill = Bill(Decimal("1.10"), due, [1])
            ctx.set_timer("bill", at=due, payload=bill)
            bill.lines.append(2)

        async def on_timer(self, firing: TimerFiring[Bill], state, ctx):
            seen.append(firing)

    client = await serve(Bills())
    await client.send("r", 1)
    await values_after_timers(client)
    assert seen == [TimerFiring("bill", "wall", 1_577_836_800_000, Bill(Decimal("1.10"), due, [1]))]


async def test_large_payloads_that_come_due_together_all_arrive(serve, embedded):
    def on_timer(self, firing, state, ctx):
        ctx.emit(len(firing.payload))

    size = 3 * 2**20
    client = await serve(timeline(on_timer=on_timer))
    await client.send_many("r", [{"t": 0, "event": {str(n): 9}, "then": "x" * (size + n)} for n in range(7)])
    await client.drain("r")
    await embedded.restart(app_of(timeline(on_timer=on_timer)))
    await client.send("r", {"t": 9})
    assert (await values_of(client, "r"))[7:] == [*range(size, size + 7), 9]


async def test_a_failed_attempt_sets_and_cancels_nothing(form, serve):
    def run(self, input, state, ctx):
        obey(input, ctx)
        if input.get("refuse"):
            raise NonRetryable

    on_timer = lambda self, firing, state, ctx: ctx.emit(firing.name)  # noqa: E731
    client = await serve(form.tasklet(run, on_timer=on_timer, event_time=lambda self, input: input.get("t", 0)))
    inputs = [{"event": {"kept": 5}}, {"event": {"lost": 5}, "cancel": ["kept"], "refuse": True}, {"t": 5}]
    await client.send_many("r", inputs)
    assert await values_after_timers(client) == ["kept"]


async def test_deleting_a_cell_takes_its_timers_also_from_a_firing(form, serve):
    client = await serve(timeline(form))
    first = {"t": 1, "event": {"a": 2}, "after": {"b": HOUR_MS}}
    await client.send_many("r", [first, {"t": 1, "event": {"c": 2}, "delete": True}, {"t": 3}])
    await client.send_many("r", [{"t": 4, "event": {"d": 5, "e": 6}, "then": {"delete": True}}, {"t": 7}])
    assert await values_after_timers(client) == [1, 1, 3, 4, "d", 7]


async def test_a_cell_with_a_pending_timer_is_not_idle(form, serve):
    async def before(input, ctx):
        obey(input, ctx)

    async def on_timer(self, firing, state, ctx): ...

    client = await serve(form.counter(key_by="k", idle_ttl_seconds=1, before=before, on_timer=on_timer))
    await client.call("r", {"k": "waiting", "after": {"a": HOUR_MS}})
    await client.call("r", {"k": "fired", "after": {"a": 0}})
    await status_when(client, lambda status: status.expired)
    assert await states_of(client, "r", "node") == {"waiting": {"total": 1}}


@pytest.mark.parametrize(
    ("call", "code", "word"),
    [
        (lambda ctx: ctx.set_timer("a"), "handler.invalid", "after="),
        (lambda ctx: ctx.set_timer("a", after=timedelta(0), at=0), "handler.invalid", "after="),
        (lambda ctx: ctx.set_timer("a", after=5), "value.invalid", "timedelta"),
        (lambda ctx: ctx.set_timer("a", at=timedelta(0)), "value.invalid", "datetime"),
        (lambda ctx: ctx.set_timer(7, at=0), "value.invalid", "name"),
        (lambda ctx: ctx.set_timer("x" * 1025, at=0), "limit.exceeded", "name"),
        (lambda ctx: ctx.set_timer("a", at=0, payload=object()), "value.invalid", "object"),
        (lambda ctx: ctx.set_event_timer("a", at=0), "handler.invalid", "event_time"),
    ],
)
async def test_a_wrong_call_fails_at_once_and_says_what_to_do(serve, call, code, word):
    class Wrong(Tasklet, name="node"):
        def run(self, input, state, ctx):
            call(ctx)

        def on_timer(self, firing, state, ctx): ...

    client = await serve(Wrong())
    await client.send("r", 1)
    assert [(d.code, d.attempts, word in d.error) for d in await dead_letters_of(client, "r")] == [(code, 1, True)]


async def test_a_timer_needs_on_timer(form, serve):
    client = await serve(form.tasklet(lambda self, input, state, ctx: obey(input, ctx)))
    with refused("handler.invalid", "on_timer"):
        await client.call("r", {"after": {"a": 0}})


async def test_on_timer_may_be_async_where_run_is_not(embedded):
    async def on_timer(self, firing, state, ctx):
        ctx.emit(firing.name)

    client = await embedded.start(app_of(alarms(on_timer=on_timer)))
    await client.send("r", {"after": {"a": 0}})
    assert await first_values(client, 1) == ["a"]
