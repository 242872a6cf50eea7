"""How a run goes forward."""

import asyncio
from dataclasses import dataclass

import pytest

from support.embedded import collect, dead_letters_of, states_of, values_of
from support.forms import ClassForm, ReferenceForm, status_of
from support.stages import run_when, saga, stage, steps_of
from tasuki import App, Relay


def echo(self, input, state, ctx):
    ctx.emit(input)


def each(self, input, state, ctx):
    for value in input:
        ctx.emit(value)


def skip(self, input, state, ctx):
    ctx.skip()


def silent(self, input, state, ctx): ...


def diamond(left, right, join):
    relay = Relay.steps("r")
    first = relay.add(stage("first", echo))
    relay.output("out", relay.add(join, after=[relay.add(left, after=first), relay.add(right, after=first)]))
    return App(relay)


async def test_a_completed_run_has_its_outputs_and_history(embedded):
    def double(self, input: int, state, ctx):
        ctx.emit(input * 2)

    client = await embedded.start(saga(stage("each", each), stage("double", double)))
    outcome = await client.run("r", [1, 2])
    assert (outcome.status, outcome.outputs, outcome.error, outcome.in_doubt) == ("completed", [2, 4], None, [])
    first, *rest = [(step.node, step.key, step.action, step.outputs) for step in outcome.history]
    assert first == ("each", None, "run", [1, 2])
    assert sorted(rest) == [("double", None, "run", [2]), ("double", None, "run", [4])]
    assert outcome.started_at_ms <= outcome.history[0].at_ms <= outcome.ended_at_ms


async def test_a_stage_releases_its_values_in_order_once_all_its_inputs_have_settled(embedded, script):
    split = script.stage("a", lambda input: [input | {"k": key} for key in "xy"])
    client = await embedded.start(saga(split, script.stage("b", key_by="k"), script.stage("c")))
    id = await client.start_run("r", {"wait": ["b:x"]})
    run = await run_when(client, id, lambda run: "b:y" in steps_of(run))
    assert (run.status, run.waiting_on) == ("running", ["b"])
    assert (await status_of(client, "c")).backlog == 0 and "c" not in script.calls
    script.open("b:x")
    outcome = await client.wait_run("r", id)
    assert steps_of(outcome) == ["a", "b:y", "b:x", "c", "c"]
    assert [value["k"] for value in outcome.outputs] == ["x", "y"]


async def test_branches_run_in_parallel_and_a_join_runs_once_on_all_their_values(embedded, script):
    left, right = script.stage("left", lambda _: [1, 2]), script.stage("right", lambda _: [3])
    client = await embedded.start(diamond(left, right, stage("join", echo)))
    id = await client.start_run("r", {"wait": ["left", "right"]})
    for name in "left", "right":
        await script.reached(name)
    script.open("right")
    await run_when(client, id, lambda run: run.waiting_on == ["left"])
    script.open("left")
    outcome = await client.wait_run("r", id)
    assert (steps_of(outcome), outcome.outputs) == (
        ["first", "right", "left", "join"],
        [{"left": [1, 2], "right": [3]}],
    )


async def test_a_join_decodes_into_its_type(embedded):
    @dataclass
    class Both:
        left: list[int]
        right: list[str]

    def join(self, input: Both, state, ctx):
        ctx.emit([input.left[0] + 1, input.right[0] + "1"])

    client = await embedded.start(diamond(stage("left", echo), stage("right", echo), stage("join", join)))
    assert (await client.run("r", "4")).outputs == [[5, "41"]]


@pytest.mark.parametrize(("right", "outputs"), [(echo, [{"left": [], "right": [7]}]), (skip, [])])
async def test_a_join_is_skipped_only_if_no_feeder_released_anything(embedded, right, outputs):
    client = await embedded.start(diamond(stage("left", skip), stage("right", right), stage("join", echo)))
    outcome = await client.run("r", 7)
    assert (outcome.status, outcome.outputs, "join" in steps_of(outcome)) == ("completed", outputs, bool(outputs))


async def test_several_first_stages_each_get_the_input(embedded):
    relay = Relay.steps("r")
    relay.output("out", relay.add(stage("join", echo), after=[relay.add(stage(name, echo)) for name in "ab"]))
    client = await embedded.start(App(relay))
    assert (await client.run("r", 1)).outputs == [{"a": [1], "b": [1]}]


async def test_ports_choose_a_branch(embedded):
    def choose(self, input, state, ctx):
        ctx.emit(input, port=input)

    relay = Relay.steps("r")
    first = relay.add(stage("choose", choose))
    relay.output("out", [relay.add(stage(name, echo), after=first.port(name)) for name in ("air", "sea")])
    client = await embedded.start(App(relay))
    outcome = await client.run("r", "sea")
    assert (steps_of(outcome), outcome.outputs) == (["choose", "sea"], ["sea"])
    assert (await client.run("r", "nowhere")).error.code == "run.no_output"


async def test_a_stage_with_successors_that_emits_nothing_fails_the_run_and_is_undone(embedded, script):
    client = await embedded.start(saga(script.stage("a", lambda _: []), script.stage("b")))
    outcome = await client.run("r", {})
    assert (outcome.status, outcome.error.code, outcome.error.node) == ("compensated", "run.no_output", "a")
    assert "ctx.skip()" in outcome.error.message and script.calls == ["a", "compensate a"]


@pytest.mark.parametrize("runs", [(skip, echo, echo), (echo, silent)])
async def test_a_stage_that_skips_or_is_the_last_need_not_emit(embedded, runs):
    client = await embedded.start(saga(*map(stage, "abc", runs)))
    outcome = await client.run("r", 1)
    assert (outcome.status, outcome.outputs) == ("completed", []) and "c" not in steps_of(outcome)


async def test_a_skip_in_a_failed_attempt_does_not_count(embedded):
    def run(self, input, state, ctx):
        if ctx.attempt == 1:
            ctx.skip()
            raise OSError

    client = await embedded.start(saga(stage("a", run), stage("b", echo)))
    assert (await client.run("r", 1)).error.code == "run.no_output"


async def test_a_skip_belongs_to_its_own_run_in_a_batch(embedded):
    def run(self, input, state, ctx):
        if input % 3 == 0:
            ctx.skip()

    client = await embedded.start(saga(stage("a", run, concurrency=1), stage("b", echo)))
    outcomes = await asyncio.gather(*(client.run("r", n) for n in range(90)))
    assert [outcome.status == "completed" for outcome in outcomes] == [n % 3 == 0 for n in range(90)]


@pytest.mark.parametrize("form", [ClassForm(), ReferenceForm()])
async def test_cells_are_shared_by_all_runs(embedded, form):
    client = await embedded.start(saga(form.counter(key_by="k")))
    outcomes = await asyncio.gather(*(client.run("r", {"k": n % 2}) for n in range(20)))
    assert [outcome.outputs for outcome in outcomes] == [[n // 2 + 1] for n in range(20)]
    assert await states_of(client, "r", "node") == {"0": {"total": 10}, "1": {"total": 10}}


async def test_a_stateless_unkeyed_stage_runs_256_inputs_at_once(embedded, script):
    client = await embedded.start(script.chain("a"))
    await client.send_many("r", [{"wait": ["a"]}] * 300)
    await script.reached("a", 256)
    await client.admin.describe_relay("r")
    assert len(script.calls) == 256
    script.open("a")
    assert len(await values_of(client, "r")) == 300


async def test_handlers_know_their_run(embedded):
    def run(self, input, state, ctx):
        ctx.emit([ctx.run_id, ctx.inputs])

    client = await embedded.start(App(Relay.steps("r", stage("a", run)), Relay.flow("f", stage("a", run))))
    outcomes = await asyncio.gather(*(client.run("r", n, id=f"id{n}") for n in range(20)))
    assert [outcome.outputs for outcome in outcomes] == [[[f"id{n}", [n]]] for n in range(20)]
    assert await client.call("f", 1) == [["", [1]]]


async def test_outputs_get_the_values_of_a_run_only_when_it_completes(embedded, script):
    relay = Relay.steps("r")
    first = relay.add(script.stage("a", lambda input: [input]))
    relay.add(script.stage("b"), after=first)
    relay.output("early", first)
    client = await embedded.start(App(relay))
    await client.run("r", {"refuse": ["b"]})
    await client.send("r", {"wait": ["b"]})
    await script.reached("b", 2)
    assert await collect(client.read("r", "early")) == []
    script.open("b")
    assert await values_of(client, "r", "early") == [{"wait": ["b"]}]
    assert await dead_letters_of(client, "r") == []


async def test_cells_for_may_name_many_cells_or_none(embedded, script):
    spread = script.stage("a", cells_for=lambda self, input: input["keys"])
    client = await embedded.start(saga(spread, script.stage("b")))
    assert sorted(steps_of(await client.run("r", {"keys": ["x", "y"]}))) == ["a:x", "a:y", "b", "b"]
    outcome = await client.run("r", {"keys": []})
    assert (outcome.status, outcome.history) == ("completed", [])
    undone = steps_of(await client.run("r", {"keys": ["x", "y"], "refuse": ["b"]}))
    assert undone[2:] == [f"compensate {step}" for step in reversed(undone[:2])]
