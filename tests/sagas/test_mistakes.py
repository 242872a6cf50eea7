"""Likely mistakes, whose messages must name the cause."""

from dataclasses import dataclass
from datetime import timedelta

import pytest

from support.embedded import refused
from support.stages import saga, stage
from tasuki import App, NonRetryable, Relay, Retry, State


@dataclass
class Paid:
    charge: str


def echo(self, input, state, ctx):
    ctx.emit(input)


def refuse(self, input, state, ctx):
    raise NonRetryable("no")


def one_output(self, outputs: Paid, state, ctx): ...


def generator(self, outputs, state, ctx):
    yield


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"on_failure": "hold"}, "on_failure='hold'"),
        ({"event_time": lambda self, input: 0}, "event_time"),
        ({"compensate": lambda self, outputs, ctx: None}, "compensate(self, outputs, state, ctx)"),
        ({"compensate": generator}, "no yield"),
        ({"compensate": one_output}, "a list"),
        ({"reconcile": lambda self, input: None}, "reconcile(self, input, state, ctx)"),
        ({"compensate_retry": 3}, "compensate_retry=Retry("),
        ({"compensate_retry": Retry(attempts=0)}, "compensate_retry"),
    ],
)
def test_a_stage_that_cannot_work_is_refused(members, words):
    with refused("topology.invalid_setting", words):
        saga(stage("a", echo, **members))


@pytest.mark.parametrize("option", ["deadline_seconds", "retention_seconds"])
@pytest.mark.parametrize("seconds", [-1, "5", timedelta(seconds=5)])
async def test_a_time_that_is_no_number_of_seconds_is_refused(embedded, option, seconds):
    with refused("topology.invalid_setting", option):
        await embedded.start(saga(stage("a", echo), **{option: seconds}))


def test_an_annotation_of_a_hook_that_cannot_be_resolved_is_named():
    def compensate(self, outputs: "list[Nowhere]", state, ctx): ...  # noqa: F821

    with refused("topology.invalid_setting", "Nowhere", "hook"):
        saga(stage("a", echo, compensate=compensate))


async def stuck_error(embedded, run, compensate):
    client = await embedded.start(saga(stage("a", run, compensate=compensate), stage("b", refuse)))
    return (await client.run("r", 1)).stuck.error


async def test_outputs_that_do_not_fit_the_annotation_of_compensate(embedded):
    def compensate(self, outputs: list[Paid], state, ctx): ...

    error = await stuck_error(embedded, echo, compensate)
    assert error.code == "input.invalid" and "compensate's outputs" in error.message and "$[0]" in error.message


async def test_a_def_hook_that_returns_a_coroutine(embedded):
    async def refund(): ...

    error = await stuck_error(embedded, echo, lambda self, outputs, state, ctx: refund())
    assert error.code == "handler.invalid" and "compensate returned a coroutine" in error.message


async def test_a_hook_that_mutates_its_state(embedded):
    class Stock(State):
        left: int = 0

    def run(self, input, state: Stock, ctx):
        ctx.emit(input)

    def compensate(self, outputs, state, ctx):
        state.left += 1

    error = await stuck_error(embedded, run, compensate)
    assert error.code == "state.mutated" and "left" in error.message


async def test_a_stage_that_returns_its_value_instead_of_emitting_it(embedded):
    client = await embedded.start(saga(stage("a", lambda self, input, state, ctx: input), stage("b", echo)))
    error = (await client.run("r", 1)).error
    assert (error.code, error.node) == ("run.no_output", "a") and "Emit a value" in error.message


async def test_an_input_of_the_wrong_type_or_without_its_key_fails_the_run_and_is_not_in_doubt(embedded):
    def run(self, input: Paid, state, ctx): ...

    client = await embedded.start(
        App(Relay.steps("r", stage("a", run)), Relay.steps("k", stage("a", run, key_by="charge")))
    )
    for relay, code in ("r", "input.invalid"), ("k", "input.bad_key"):
        outcome = await client.run(relay, {})
        assert (outcome.error.code, outcome.error.node, outcome.in_doubt) == (code, "a", [])
        assert "charge" in outcome.error.message


def joined(kind, make=Relay.steps, **options):
    def join(self, input: kind, state, ctx): ...

    relay = make("r")
    relay.add(stage("join", join, **options), after=[relay.add(stage(name, echo)) for name in "ab"])


@dataclass
class Both:
    a: tuple[Paid]
    b: list[int]
    note: str = ""


@pytest.mark.parametrize("kind", [Paid, int, list[Paid]])
def test_a_join_that_expects_a_single_value(kind):
    with refused("topology.invalid_setting", "'join'", "{'a': [...], 'b': [...]}"):
        joined(kind)
    joined(kind, Relay.flow)


@pytest.mark.parametrize("kind", [Both, Both | None, dict[str, list[Paid]], dict, object])
def test_a_join_may_take_any_type_that_fits_but_has_no_key_by(kind):
    joined(kind)
    with refused("topology.invalid_setting", "cells_for"):
        joined(dict, key_by="a")
