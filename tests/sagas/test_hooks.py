"""What `compensate` and `reconcile` are given, and what they may do."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import pytest

from support.embedded import collect, states_of, values_of
from support.forms import ReferenceForm, status_when
from support.stages import QUICK, saga, stage, steps_of
from tasuki import App, Ctx, NonRetryable, Relay, Retry, State, Tasklet, TasukiError, change


class Total(State):
    total: int = 0

    @change
    def add(self, n: int) -> None:
        self.total += n


def add(self, input: int, state: Total, ctx):
    state.add(input)
    ctx.emit(input)


async def add_async(self, input: int, state: Total, ctx):
    add(self, input, state, ctx)


def refuse(self, input, state, ctx):
    raise NonRetryable("no")


def of_kind(is_async, hook):
    async def awaiting(self, argument, state, ctx):
        await asyncio.sleep(0)
        hook(self, argument, state, ctx)

    return awaiting if is_async else hook


def undone(run, compensate, **members):
    return saga(stage("a", run, compensate=compensate, **members), stage("last", refuse))


KINDS = pytest.mark.parametrize("run", [add, add_async])
HOOK_KINDS = pytest.mark.parametrize("is_async", [False, True])


@KINDS
@HOOK_KINDS
async def test_a_hook_of_either_kind_commits_its_changes_and_values_once(embedded, run, is_async):
    on_the_loop = set()

    def compensate(self, outputs, state, ctx):
        on_the_loop.add(threading.current_thread() is threading.main_thread())
        state.add(-outputs[0])
        ctx.emit([ctx.run_id, ctx.inputs, ctx.attempt])
        if ctx.attempt == 1:
            raise OSError

    client = await embedded.start(undone(run, of_kind(is_async, compensate)))
    outcomes = await asyncio.gather(*(client.run("r", n, id=f"id{n}") for n in range(10)))
    assert [outcome.history[-1].outputs for outcome in outcomes] == [[[f"id{n}", [n], 2]] for n in range(10)]
    assert (await values_of(client, "r"), on_the_loop) == ([], {is_async})
    assert await client.state("r", "a") == {"total": 0}


@KINDS
@HOOK_KINDS
@pytest.mark.parametrize("error", [SystemExit, StopIteration, asyncio.CancelledError, TimeoutError])
async def test_whatever_a_hook_raises_is_its_failure(embedded, run, is_async, error):
    def compensate(self, outputs, state, ctx):
        raise error

    client = await embedded.start(undone(run, of_kind(is_async, compensate)))
    outcome = await client.run("r", 1, timeout=10)
    assert (outcome.status, outcome.stuck.error.code) == ("stuck", "handler.failed")
    assert error.__name__ in outcome.stuck.error.message and "in compensate" in outcome.stuck.error.message


@KINDS
async def test_a_def_hook_that_timed_out_is_told_and_cannot_touch_the_next_attempt(embedded, run):
    retrying, tried, cancelled = threading.Event(), threading.Event(), []
    first, patient = threading.Lock(), Retry(20, 0, 0)

    def compensate(self, outputs, state, ctx):
        if not first.acquire(blocking=False):
            retrying.set()
            tried.wait(20)
            state.add(-1)
            return
        retrying.wait(20)
        try:
            cancelled.append(ctx.cancelled)
            with suppress(TasukiError):
                state.add(100)
        finally:
            tried.set()

    client = await embedded.start(undone(run, compensate, timeout_seconds=0.3, retry=patient, compensate_retry=patient))
    assert (await client.run("r", 1)).status == "compensated"
    assert (await client.state("r", "a"), cancelled) == ({"total": 0}, [True])


@KINDS
async def test_an_async_hook_that_timed_out_is_cancelled(embedded, run):
    cancelled = asyncio.Event()

    async def compensate(self, outputs, state, ctx):
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    client = await embedded.start(undone(run, compensate, timeout_seconds=0.3, retry=Retry(20, 0, 0)))
    assert (await client.run("r", 1)).stuck.error.code == "handler.timeout"
    await cancelled.wait()


async def test_hooks_get_values_of_their_declared_types(embedded):
    seen = []

    @dataclass
    class Order:
        amount: Decimal

    @dataclass
    class Paid:
        id: int
        amount: Decimal

    class Charge(Tasklet, name="charge"):
        def run(self, input: Order, state: None, ctx: Ctx) -> None:
            ctx.emit(Paid(2**70, input.amount))

        def compensate(self, outputs: list[Paid], state: None, ctx: Ctx) -> None:
            seen.append((outputs, ctx.inputs))

    class Ship(Tasklet, name="ship", retry=QUICK):
        def run(self, input: Paid, state: None, ctx: Ctx) -> None:
            raise OSError

        def reconcile(self, input, state, ctx):
            seen.append(input)

    client = await embedded.start(saga(Charge(), Ship()))
    amount = Decimal("0.10")
    await client.run("r", Order(amount))
    assert seen == [Paid(2**70, amount), ([Paid(2**70, amount)], [Order(amount)])]


async def test_outputs_has_the_values_of_every_port(embedded):
    def run(self, input, state, ctx):
        ctx.emit("receipt", port="private")
        ctx.emit(input)

    client = await embedded.start(undone(run, lambda self, outputs, state, ctx: ctx.emit(outputs)))
    assert (await client.run("r", 1)).history[-1].outputs == [["receipt", 1]]


async def test_the_reference_form_may_have_hooks(embedded):
    def compensate(self, outputs, state, ctx):
        ctx.apply({"name": "added", "args": {"n": -ctx.inputs[0]["n"]}})

    client = await embedded.start(saga(ReferenceForm().counter(compensate=compensate), stage("last", refuse)))
    assert steps_of(await client.run("r", {"n": 5})) == ["node", "compensate node"]
    assert await client.state("r", "node") == {"total": 0}


async def test_a_hook_may_delete_its_cell(embedded):
    def compensate(self, outputs, state, ctx):
        ctx.delete_cell()

    client = await embedded.start(undone(add, compensate, cells_for=lambda self, input: input))
    await client.run("r", 1)
    assert await states_of(client, "r", "a") == {}


async def test_a_firing_belongs_to_no_run(embedded):
    fired = asyncio.Queue()

    def run(self, input, state, ctx):
        ctx.set_timer("t", after=timedelta(0))
        ctx.emit(input)

    async def on_timer(self, firing, state, ctx):
        ctx.emit({"from": "timer"})
        fired.put_nowait((ctx.run_id, ctx.inputs))

    def last(self, input, state, ctx):
        ctx.emit(input)

    relay = Relay.steps("r")
    first = relay.add(stage("a", run, on_timer=on_timer))
    relay.output("a", first)
    relay.output("out", relay.add(stage("b", last), after=first))
    client = await embedded.start(App(relay))
    outcome = await client.run("r", 1)
    assert (await fired.get(), steps_of(outcome)) == (("", []), ["a", "b"])
    await status_when(client, lambda status: not status.timers, "a")
    assert await values_of(client, "r") == [1]
    assert {"from": "timer"} in await values_of(client, "r", "a")


async def test_a_firing_that_fails_is_a_dead_letter(embedded):
    def run(self, input, state, ctx):
        ctx.set_timer("t", after=timedelta(0))

    client = await embedded.start(saga(stage("a", run, on_timer=refuse)))
    assert (await client.run("r", 1)).status == "completed"
    await status_when(client, lambda status: status.dead_letters, "a")
    assert await client.redrive("r") == 1
    await client.drain("r")
    assert len(await collect(client.dead_letters("r"))) == len(await collect(client.admin.runs("r"))) == 1


async def test_a_hook_may_cancel_the_timer_that_its_stage_set(embedded):
    def run(self, input, state, ctx):
        ctx.set_timer(ctx.run_id, after=timedelta(days=1))
        ctx.emit(input)

    def compensate(self, outputs, state, ctx):
        ctx.cancel_timer(ctx.run_id)

    client = await embedded.start(undone(run, compensate, on_timer=refuse))
    assert steps_of(await client.run("r", 1)) == ["a", "compensate a"]
    assert (await client.admin.describe_relay("r")).nodes["a"].timers == 0


async def test_a_cell_with_a_part_in_an_unfinished_run_is_not_idle(embedded, script):
    def run(self, input, state: Total, ctx):
        state.add(1)
        ctx.emit(input)

    def compensate(self, outputs, state, ctx):
        ctx.emit(state.total)

    first = stage("a", run, compensate=compensate, key_by="k", idle_ttl_seconds=1)
    client = await embedded.start(saga(first, script.stage("b")))
    id = await client.start_run("r", {"k": "open", "wait": ["b"], "refuse": ["b"]})
    await script.reached("b")
    await client.run("r", {"k": "done"})
    await status_when(client, lambda status: status.expired, "a")
    assert [cell.key async for cell in client.cells("r", "a")] == ["open"]
    script.open("b")
    assert (await client.wait_run("r", id)).history[-1].outputs == [1]
    await status_when(client, lambda status: not status.cells, "a")
