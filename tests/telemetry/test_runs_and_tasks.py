"""The spans of sagas, tasks and the bridges, with everything in one process."""

import pytest

from support.one_phase import Step, errand
from support.stages import QUICK, Script, saga, stage
from tasuki import App, Next, NonRetryable, Relay
from tasuki_host.tasks.phase_spans import STEPS_IN_TRACE


async def test_stages_and_hooks_are_children_of_the_runs_start_across_a_restart(embedded, traces):
    script = Script()
    app = saga(script.stage("a"), script.stage("b", hooks=("reconcile",)))
    client = await embedded.start(app)
    await embedded.stop_hosts()
    await client.start_run("r", {"fail": ["b"]}, id="one")
    await embedded.restart(app)
    assert (await client.wait_run("r", "one")).status == "compensated"
    names = "run r/a", "run r/b", "run r/b", "reconcile r/b", "compensate r/a"
    assert traces.paths() == ["start_run r", *(f"start_run r > {name}" for name in names)]
    assert {span.attributes["tasuki.run_id"] for span in traces.named()[1:]} == {"one"}


async def test_a_hook_of_the_other_colour_runs_in_its_span(embedded, traces):
    def emit(_, input, state, ctx):
        ctx.emit(input)

    async def emit_async(_, input, state, ctx):
        ctx.emit(input)

    def undo(_, outputs, state, ctx):
        with traces.span("own"):
            pass

    async def undo_async(_, outputs, state, ctx):
        undo(_, outputs, state, ctx)

    def refuse(_, input, state, ctx):
        raise NonRetryable("no")

    stages = stage("a", emit, compensate=undo_async), stage("b", emit_async, compensate=undo), stage("c", refuse)
    client = await embedded.start(saga(*stages))
    await client.run("r", 1)
    assert traces.paths("own") == [f"start_run r > compensate r/{name} > own" for name in "ba"]


@pytest.mark.parametrize("relay", [Relay.flow, Relay.steps])
async def test_what_a_task_sends_and_calls_nests_under_its_phase(embedded, traces, relay):
    def bridge(tx):
        tx.send("r", 1)
        return Next.wait(Step(1), [tx.call("r", 2)])

    kind = errand(lambda task: Next.complete() if task.checkpoint.n else bridge)
    client = await embedded.start(App(kind, relay("r", stage("a", lambda _, input, state, ctx: ctx.emit(input)))))
    await client.execute("errand", None)
    await traces.wait_for("phase", 2)
    await client.drain("r")
    assert traces.paths("run") == ["start_task errand > phase errand/Step > run r/a"] * 2


async def test_a_tasks_failures_are_recorded(embedded, traces):
    def act(task):
        if task.attempt == 1:
            raise OSError("down")
        return Next.fail("no stock")

    client = await embedded.start(App(errand(act, retry=QUICK)))
    await client.execute("errand", None)
    raised, failed = await traces.wait_for("phase", 2)
    assert (raised.status.description, raised.attributes["tasuki.attempt"]) == ("OSError: down", 1)
    assert (failed.attributes["error.type"], failed.attributes["tasuki.attempt"]) == ("task.failed", 2)
    await client.execute("errand", "unfit")
    [unfit] = await traces.wait_for("prepare errand")
    assert unfit.status.description == "ValueError: no first step"


async def test_a_parked_task_keeps_its_trace_through_a_restart_to_its_abort(embedded, traces):
    app = App(errand(lambda task: Next.receive(Step(task.checkpoint.n + 1), "go")))
    client = await embedded.start(app)
    id = await client.start("errand", None)
    await traces.wait_for("phase")
    await embedded.restart(app)
    await client.signal(id, "go")
    await traces.wait_for("phase", 2)
    await client.abort(id)
    await traces.wait_for("abort")
    assert traces.paths("phase") == ["start_task errand > phase errand/Step"] * 2
    assert traces.paths("abort") + traces.paths("signal") == ["start_task errand > abort errand", "signal"]


async def test_a_long_loop_leaves_the_trace(embedded, traces):
    def act(task):
        return Next.goto(Step(task.checkpoint.n + 1)) if task.checkpoint.n <= STEPS_IN_TRACE else Next.complete()

    client = await embedded.start(App(errand(act)))
    await client.execute("errand", None)
    spans, [start] = await traces.wait_for("phase", STEPS_IN_TRACE + 2), traces.named("start_task")
    assert [span.parent is None for span in spans] == [False] * STEPS_IN_TRACE + [True] * 2
    assert spans[-1].links[0].context.span_id == start.context.span_id
