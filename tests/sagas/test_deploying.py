"""Runs that are open while processes restart and code changes."""

import asyncio

import pytest

from support.embedded import refused
from support.forms import ClassForm
from support.stages import run_when, saga, stage, steps_of
from tasuki import App, Relay, Remote


async def test_a_run_goes_on_after_a_restart_and_its_caller_gets_the_outcome(embedded, script):
    client = await embedded.start(script.chain("abc"))
    running = asyncio.create_task(client.run("r", {"wait": ["b"]}))
    await script.reached("b")
    await embedded.restart(script.chain("abc"))
    script.open("b")
    assert steps_of(await running) == ["a", "b", "c"]
    assert script.calls.count("a") == len(set(script.keys["b"])) == 1


async def test_outputs_reach_compensate_after_a_restart(embedded, script):
    def run(self, input, state, ctx):
        ctx.emit(input | {"charge": ctx.idempotency_key})

    first = stage("a", run, compensate=lambda self, outputs, state, ctx: ctx.emit(outputs))
    app = saga(first, script.stage("b"), script.stage("c"))
    client = await embedded.start(app)
    id = await client.start_run("r", {"refuse": ["c"], "wait": ["compensate b"]})
    await script.reached("compensate b")
    await embedded.restart(app)
    script.open("compensate b")
    outcome = await client.wait_run("r", id)
    assert steps_of(outcome) == ["a", "b", "compensate b", "compensate a"]
    assert outcome.history[-1].outputs == [outcome.history[0].outputs]
    assert len(set(script.keys["compensate b"])) == 1


async def test_outcomes_stuck_runs_and_deadlines_outlast_a_restart(embedded, script):
    client = await embedded.start(script.chain("ab"))
    outcomes = [await client.run("r", {"refuse": calls}) for calls in ([], ["b"], ["b", "compensate a"])]
    await embedded.stop_hosts()
    late = await client.start_run("r", {"wait": ["a"]}, deadline_seconds=0.5)
    await embedded.restart()
    assert [await client.wait_run("r", outcome.id) for outcome in outcomes] == outcomes
    assert (await run_when(client, late, lambda run: run.error)).error.code == "run.deadline"


async def test_a_run_keeps_to_the_graph_that_it_started_with(embedded, script):
    client = await embedded.start(script.chain("ab"))
    old = await client.start_run("r", {"wait": ["a"]})
    await script.reached("a")
    await embedded.restart(script.chain("axb"))
    assert steps_of(await client.run("r", {})) == ["a", "x", "b"]
    script.open("a")
    outcome = await client.wait_run("r", old)
    assert (steps_of(outcome), len(outcome.outputs)) == (["a", "b"], 1)


async def test_a_node_cannot_be_removed_or_rekeyed_while_runs_are_unfinished(embedded, script):
    client = await embedded.start(script.chain("abc"))
    stuck = await client.run("r", {"refuse": ["b", "compensate a"]})
    await embedded.stop_hosts()
    for app in script.chain("ab"), saga(script.stage("a"), script.stage("b"), script.stage("c", key_by="k")):
        with refused("topology.node_has_data", "'c'", "1 unfinished run"):
            await embedded.add_host(app)
    await client.admin.skip_run("r", stuck.id)
    outcome = await client.wait_run("r", stuck.id)
    await embedded.add_host(script.chain("x"))
    assert await client.wait_run("r", stuck.id) == outcome


@pytest.mark.parametrize(("old", "new"), [(Relay.flow, Relay.steps), (Relay.steps, Relay.flow)])
async def test_a_relay_cannot_change_between_flow_and_steps(embedded, script, old, new):
    await embedded.start(App(old("r", script.stage("a"))))
    with refused("topology.conflict", "flow and steps"):
        await embedded.add_host(App(new("r", script.stage("a"), version=1)))


async def test_a_stuck_run_is_retried_on_mended_code(embedded, script):
    client = await embedded.start(script.chain("ab"))
    stuck = await client.run("r", {"refuse": ["b", "compensate a"]})
    mended = script.stage("a", compensate=lambda self, outputs, state, ctx: ctx.emit("mended"))
    await embedded.restart(saga(mended, script.stage("b")))
    await client.admin.retry_run("r", stuck.id)
    assert (await client.wait_run("r", stuck.id)).history[-1].outputs == ["mended"]


async def test_a_hook_that_was_removed_while_it_was_due_leaves_the_run_stuck(embedded, script):
    client = await embedded.start(script.chain("ab"))
    id = await client.start_run("r", {"refuse": ["b"], "wait": ["compensate a"]})
    await script.reached("compensate a")
    await embedded.restart(saga(script.stage("a", hooks=()), script.stage("b")))
    assert "compensate, which the tasklet no longer has" in (await client.wait_run("r", id)).stuck.error.message
    await client.admin.retry_run("r", id)
    assert (await client.wait_run("r", id)).status == "compensated"


async def test_instances_have_their_own_runs_and_cells(embedded):
    client = await embedded.start(saga(ClassForm().counter(key_by="k")))
    await client.create_relay("r", instance="east", init_values={"node": {"x": {"total": 10}}})
    assert [(await client.run(relay, {"k": "x"}, id="one")).outputs for relay in ("r", "east")] == [[1], [11]]


async def test_a_stage_that_another_host_serves_is_compensated_there(embedded, script):
    other = App(Relay.flow("other", script.stage("a")))
    client = await embedded.start(saga(Remote("a"), script.stage("b")), other)
    assert steps_of(await client.run("r", {"refuse": ["b"]})) == ["a", "compensate a"]
