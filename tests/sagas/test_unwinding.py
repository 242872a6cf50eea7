"""What is undone, and in what order."""

import pytest

from support.embedded import dead_letters_of, refused
from support.stages import run_when, saga, stage, steps_of
from tasuki import App, Relay, Retry
from tasuki_proto import limits

BOTH = "compensate", "reconcile"


def split(*keys):
    return lambda input: [input | {"k": key} for key in keys]


async def test_a_failure_undoes_the_stages_before_it_in_reverse_and_is_no_dead_letter(embedded, script):
    client = await embedded.start(script.chain("abcd"))
    outcome = await client.run("r", {"refuse": ["c"]})
    assert (outcome.status, outcome.outputs, outcome.in_doubt) == ("compensated", [], [])
    assert (outcome.error.code, outcome.error.node) == ("handler.non_retryable", "c")
    assert "c is refused" in outcome.error.message
    assert script.calls == ["a", "b", "c", "compensate b", "compensate a"]
    assert steps_of(outcome) == ["a", "b", "compensate b", "compensate a"]
    assert await dead_letters_of(client, "r") == []


async def test_no_hook_means_nothing_to_undo(embedded, script):
    client = await embedded.start(saga(script.stage("a"), script.stage("b", hooks=()), script.stage("c")))
    assert steps_of(await client.run("r", {"refuse": ["c"]})) == ["a", "b", "compensate a"]


@pytest.mark.parametrize(("early", "late"), ["ab", "ba"])
async def test_work_in_flight_settles_and_branches_are_undone_in_reverse_completion_order(
    embedded, script, early, late
):
    relay = Relay.steps("r")
    for name in "abc":
        relay.add(script.stage(name))
    client = await embedded.start(App(relay))
    id = await client.start_run("r", {"wait": [late, "c"], "refuse": ["c"]})
    await script.reached(late)
    await run_when(client, id, lambda run: run.history)
    script.open("c")
    run = await run_when(client, id, lambda run: run.status == "unwinding")
    assert run.waiting_on == [late]
    script.open(late)
    assert steps_of(await client.wait_run("r", id)) == [early, late, f"compensate {late}", f"compensate {early}"]


async def test_each_cell_that_settled_is_compensated_once_and_one_at_a_time(embedded, script):
    client = await embedded.start(saga(script.stage("a", split(*"xyxz")), script.stage("b", key_by="k")))
    id = await client.start_run("r", {"wait": ["b:y", "b:z", "compensate b:y"], "refuse": ["b:z"]})
    await run_when(client, id, lambda run: steps_of(run).count("b:x") == 2)
    await script.reached("b:y")
    script.open("b:y")
    script.open("b:z")
    await script.reached("compensate b:y")
    assert (await client.get_run("r", id)).waiting_on == ["b"]
    assert [call for call in script.calls if "compensate" in call] == ["compensate b:y"]
    script.open("compensate b:y")
    assert steps_of(await client.wait_run("r", id))[4:] == ["compensate b:y", "compensate b:x", "compensate a"]


async def test_a_concurrent_stage_is_compensated_as_one_cell(embedded, script):
    def compensate(self, outputs, state, ctx):
        ctx.emit([[input["k"] for input in ctx.inputs], [output["k"] for output in outputs]])

    stages = script.stage("a", split(*"xyz"), ()), script.stage("b", compensate=compensate), script.stage("c")
    client = await embedded.start(saga(*stages))
    outcome = await client.run("r", {"refuse": ["c"]})
    assert [step.outputs for step in outcome.history if step.action == "compensate"] == [[[list("xyz"), list("xyz")]]]


async def test_a_cancel_lets_the_stage_in_flight_settle_and_starts_no_other(embedded, script):
    client = await embedded.start(script.chain("abc"))
    id = await client.start_run("r", {"wait": ["b"]})
    await script.reached("b")
    assert await client.cancel_run("r", id) and await client.cancel_run("r", id)
    assert (await client.get_run("r", id)).status == "unwinding"
    script.open("b")
    outcome = await client.wait_run("r", id)
    assert (outcome.status, outcome.error.code) == ("compensated", "run.cancelled")
    assert script.calls == ["a", "b", "compensate b", "compensate a"]


async def test_a_cancel_during_the_last_stage_undoes_that_too(embedded, script):
    client = await embedded.start(script.chain("a"))
    id = await client.start_run("r", {"wait": ["a"]})
    await script.reached("a")
    await client.cancel_run("r", id)
    script.open("a")
    outcome = await client.wait_run("r", id)
    assert (outcome.outputs, steps_of(outcome)) == ([], ["a", "compensate a"])


async def test_a_cancel_withdraws_an_input_that_waits_in_a_mailbox(embedded, script):
    client = await embedded.start(saga(script.stage("a"), script.stage("b", key_by="k")))
    ahead = await client.start_run("r", {"k": "x", "wait": ["b:x"]})
    await script.reached("b:x")
    behind = await client.start_run("r", {"k": "x"})
    await run_when(client, behind, lambda run: run.waiting_on == ["b"])
    await client.cancel_run("r", behind)
    assert steps_of(await client.wait_run("r", behind)) == ["a", "compensate a"]
    script.open("b:x")
    assert (await client.wait_run("r", ahead)).status == "completed" and script.calls.count("b:x") == 1


async def test_a_run_that_no_host_has_seen_is_cancelled_without_one(embedded, script):
    client = await embedded.start(script.chain("a"))
    await embedded.restart()
    id = await client.start_run("r", {})
    await client.cancel_run("r", id)
    assert ((await client.wait_run("r", id)).status, script.calls) == ("compensated", [])


async def test_an_input_that_has_started_keeps_its_retries_through_a_cancel(embedded, script):
    client = await embedded.start(saga(script.stage("a", hooks=BOTH)))
    id = await client.start_run("r", {"wait": ["a"], "fail": ["a"]})
    await script.reached("a")
    await client.cancel_run("r", id)
    script.open("a")
    outcome = await client.wait_run("r", id)
    assert (outcome.error.code, len(outcome.in_doubt), script.calls) == ("run.cancelled", 1, ["a", "a", "reconcile a"])


@pytest.mark.parametrize(("relays", "runs"), [(1, None), (3600, 1)])
async def test_a_run_that_passes_its_deadline_is_undone(embedded, script, relays, runs):
    client = await embedded.start(script.chain("ab", deadline_seconds=relays))
    id = await client.start_run("r", {"wait": ["a"]}, deadline_seconds=runs)
    run = await run_when(client, id, lambda run: run.status != "running")
    assert run.error.code == "run.deadline" and "1 s, waiting on 'a'" in run.error.message
    assert run.deadline_at_ms - run.started_at_ms in (1000, 1001)
    script.open("a")
    outcome = await client.wait_run("r", id)
    assert outcome.status == "compensated" and script.calls in ([], ["a", "compensate a"])


async def test_an_input_out_of_retries_is_in_doubt_and_reconciled_first_with_its_key(embedded, script):
    def reconcile(self, input, state, ctx):
        script.calls.append("reconcile b")
        ctx.emit([input, ctx.inputs, ctx.idempotency_key, ctx.run_id])

    client = await embedded.start(saga(script.stage("a"), script.stage("b", reconcile=reconcile)))
    order = {"fail": ["b"]}
    outcome = await client.run("r", order, id="one")
    assert script.calls == ["a", "b", "b", "reconcile b", "compensate a"]
    [doubt], [key] = outcome.in_doubt, set(script.keys["b"])
    assert (doubt.node, doubt.key, doubt.input, doubt.idempotency_key) == ("b", None, order, key)
    assert (doubt.reconciled, doubt.outputs, doubt.error) == (True, [[order, [order], key, "one"]], outcome.error)
    assert steps_of(outcome) == ["a", "compensate a"]


async def test_an_input_that_timed_out_is_in_doubt_even_with_no_reconcile(embedded, script):
    client = await embedded.start(saga(script.stage("a", timeout_seconds=0.05)))
    outcome = await client.run("r", {"wait": ["a"]})
    assert [(doubt.error.code, doubt.reconciled) for doubt in outcome.in_doubt] == [("handler.timeout", False)]
    assert (outcome.status, outcome.history) == ("compensated", [])


async def test_a_refusal_is_not_reconciled(embedded, script):
    client = await embedded.start(saga(script.stage("a", hooks=BOTH)))
    assert ((await client.run("r", {"refuse": ["a"]})).in_doubt, script.calls) == ([], ["a"])


async def test_a_hook_has_15_attempts_by_default(embedded, script):
    first = script.stage("a", retry=Retry(2, 0, 0), compensate_retry=None)
    client = await embedded.start(saga(first, script.stage("b")))
    outcome = await client.run("r", {"refuse": ["b"], "fail": ["compensate a"]})
    assert (outcome.status, script.calls.count("compensate a")) == ("stuck", 15)


@pytest.mark.parametrize(("how", "attempts"), [("fail", 2), ("refuse", 1)])
async def test_a_stuck_run_stops_until_it_is_retried_with_the_same_key(embedded, script, how, attempts):
    client = await embedded.start(script.chain("abc"))
    outcome = await client.run("r", {how: ["c", "compensate b"]}, id="one")
    assert (outcome.status, outcome.error.node, outcome.ended_at_ms) == ("stuck", "c", None)
    assert (outcome.stuck.node, outcome.stuck.action) == ("b", "compensate")
    assert script.calls.count("compensate b") == attempts and "compensate a" not in script.calls
    assert (await client.admin.describe_relay("r")).runs["stuck"] == 1 and await dead_letters_of(client, "r") == []

    await client.admin.retry_run("r", "one")
    assert (await client.wait_run("r", "one")).status == "stuck"
    script.mended = True
    await client.admin.retry_run("r", "one")
    outcome = await client.wait_run("r", "one")
    assert (outcome.status, outcome.stuck) == ("compensated", None)
    assert steps_of(outcome) == ["a", "b", "compensate b", "compensate a"]
    [key] = set(script.keys["compensate b"])
    assert key not in script.keys["b"] + script.keys["compensate a"]
    with refused("run.not_stuck", "compensated"):
        await client.admin.retry_run("r", "one")


@pytest.mark.parametrize("hook", BOTH)
async def test_a_skipped_hook_is_on_record_and_the_unwind_goes_on(embedded, script, hook):
    node = {"compensate": "b", "reconcile": "c"}[hook]
    client = await embedded.start(saga(*(script.stage(name, hooks=BOTH) for name in "abc")))
    stuck = await client.run("r", {"fail": ["c", f"{hook} {node}"]})
    await client.admin.skip_run("r", stuck.id)
    outcome = await client.wait_run("r", stuck.id)
    assert (outcome.status, outcome.skipped, stuck.stuck.action) == ("compensated", [stuck.stuck], hook)
    assert (steps_of(outcome)[-1], outcome.in_doubt[0].reconciled) == ("compensate a", hook != "reconcile")


async def test_a_stuck_run_does_not_hold_up_its_cell(embedded, script):
    client = await embedded.start(saga(script.stage("a", key_by="k"), script.stage("b")))
    assert (await client.run("r", {"k": 1, "refuse": ["b", "compensate a:1"]})).status == "stuck"
    assert (await client.run("r", {"k": 1})).status == "completed"


async def test_a_key_past_max_cells_fails_the_run(embedded, script):
    client = await embedded.start(saga(script.stage("a"), script.stage("b", key_by="k", max_cells=1)))
    await client.run("r", {"k": 1})
    outcome = await client.run("r", {"k": 2})
    assert (outcome.error.code, steps_of(outcome)) == ("cell.limit", ["a", "compensate a"])


async def test_a_run_that_emits_too_much_is_undone(embedded, monkeypatch):
    monkeypatch.setattr(limits, "RUN_BYTES", 10_000)
    client = await embedded.start(saga(stage("a", lambda self, input, state, ctx: ctx.emit("x" * input))))
    assert (await client.run("r", 5_000)).status == "completed"
    outcome = await client.run("r", 20_000)
    assert (outcome.status, outcome.error.code) == ("compensated", "limit.exceeded")
