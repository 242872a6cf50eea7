"""Waiting on other tasks."""

from dataclasses import dataclass
from itertools import pairwise

import pytest

from support.embedded import refused
from support.payments_app import Order, Payment, app
from support.scripted_tasks import At, Latch, echo, ending, gate, has_status, parked, report, scripted, state_when
from tasuki import App, Next, RunningTask, Task, TaskId, phase
from tasuki_controller.core.tuning import Tuning


def fan_out(policy, then=report, **options):
    """Spawns a gate for each letter of its input, and waits on them."""

    def spread(task):
        return lambda tx: Next.wait(At(1), [tx.spawn("gate", id=id) for id in task.input], policy, **options)

    return scripted(spread, then)


def waiter():
    """Waits as the signal "on" tells it to."""
    return scripted(
        lambda task: Next.receive(At(1), "on"), lambda task: Next.wait(At(2), *task.signal.payload), report, name="w"
    )


async def state_on_tasks(client, id):
    await state_when(client, id, lambda state: state.waiting and state.waiting.on == "tasks")


async def finish(client, id, payload):
    await has_status(client, id, "waiting")
    await client.signal(id, "go", payload)
    await client.wait(id)


async def test_all_settled_gives_every_outcome_in_the_order_waited_on(embedded):
    client = await embedded.start(App(fan_out("all_settled"), gate()))
    id = await client.start("job", "abc")
    await finish(client, "c", 3)
    await finish(client, "b", "fail")
    waiting = (await client.get(id)).waiting
    assert (waiting.on, waiting.names, waiting.remaining) == ("tasks", ["a", "b", "c"], 1)
    await finish(client, "a", 1)
    assert (await client.wait(id)).result == [["a", "completed", 1], ["b", "failed", None], ["c", "completed", 3]]


@pytest.mark.parametrize("policy", ["all_settled", "fail_fast", "any"])
async def test_a_wait_on_nothing_resumes_at_once(embedded, policy):
    client = await embedded.start(App(fan_out(policy)))
    assert (await client.execute("job", "")).unwrap() == []


async def test_fail_fast_marks_the_other_targets_and_resumes_when_all_have_ended(embedded):
    latch = Latch()

    async def undo(task):
        await latch.hold(task)
        return Next.aborted()

    def spread(tx):
        tx.spawn("gate", id="bystander")
        return Next.wait(At(1), [tx.spawn("gate", id=id) for id in "abcde"], "fail_fast")

    job = scripted(lambda task: spread, lambda task: Next.complete([each.status for each in task.results]))
    client = await embedded.start(App(job, gate(on_abort=undo)), tuning=Tuning(work_inputs=2))
    id = await client.start("job")
    await finish(client, "a", 1)
    await finish(client, "c", "fail")
    await latch.reached()
    assert (await client.get(id)).status == "waiting"
    latch.open()
    await has_status(client, id, "completing")
    await finish(client, "bystander", 1)
    assert (await client.wait(id)).result == ["completed", "aborted", "failed", "aborted", "aborted"]


async def test_fail_fast_acts_on_a_decision_that_is_not_yet_terminal(embedded):
    latch = Latch()
    doomed = scripted(
        lambda task: lambda tx: tx.spawn("slow") and Next.goto(At(1)), lambda task: Next.fail("no"), name="doomed"
    )

    def spread(tx):
        return Next.wait(At(1), [tx.spawn("doomed", id="doomed"), tx.spawn("gate", id="other")], "fail_fast")

    client = await embedded.start(
        App(scripted(lambda task: spread, report), doomed, gate(), gate(name="slow", on_abort=latch.hold))
    )
    await client.start("job")
    await has_status(client, "other", "aborted")
    assert (await client.get("doomed")).status == "completing"


async def test_any_resumes_on_the_first_and_leaves_the_rest(embedded):
    client = await embedded.start(App(fan_out("any"), gate()))
    id = await client.start("job", "abc")
    await finish(client, "b", "fail")
    assert (await has_status(client, id, "completing")).outcome.result == [["b", "failed", None]]
    assert not any(state.abort_requested for state in await parked(client, "a", "c"))


async def test_a_wait_can_time_out_with_some_of_its_outcomes(embedded):
    def spread(tx):
        return Next.wait(At(1), [tx.spawn("echo", 1, id="quick")])

    def again(tx):
        return Next.wait(At(2), [tx.spawn("gate", id="slow"), "quick"], timeout=0.02)

    def give_up(task):
        with refused("task.not_found", "'slow'"):
            task.outcome("slow")
        return Next.fail([task.timed_out, [each.id for each in task.results]])

    client = await embedded.start(App(scripted(lambda task: spread, lambda task: again, give_up), gate(), echo()))
    assert (await client.execute("job")).error.data == [True, ["quick"]]


async def test_any_task_of_the_conversation_can_be_waited_on_by_many_before_or_after_it_ends(embedded):
    client = await embedded.start(App(waiter(), gate()), tuning=Tuning(work_inputs=2, cached_tasks=3))
    await client.start("gate", id="t", conversation="c")
    ids = [await client.start("w", conversation="c") for _ in range(7)]
    for index, id in enumerate(ids):
        if index == 5:
            await finish(client, "t", 1)
        await client.signal(id, "on", [["t", "t"], "any" if index % 2 else "all_settled"])
    assert [(await client.wait(id)).result for id in ids] == [[["t", "completed", 1]] * 2] * 7


async def test_waits_that_break_the_rules_are_refused(embedded):
    client = await embedded.start(App(waiter(), gate()))
    await client.start("gate", id="sibling", conversation="c")
    await client.start("gate", id="stranger", conversation="d")
    for arguments, code, words in (
        ([["stranger"]], "task.bad_wait", "another conversation"),
        ([["sibling"], "fail_fast"], "task.bad_wait", "direct children"),
        ([["nobody"]], "task.not_found", "'nobody'"),
        ([["sibling"], "first"], None, "all_settled, fail_fast, any"),
        ([5], None, "list of strings"),
    ):
        await client.signal(id := await client.start("w", conversation="c"), "on", arguments)
        outcome = await client.wait(id)
        assert outcome.status == "faulted" and words in outcome.error.message and code in (outcome.error.code, None)


@pytest.mark.parametrize("length", [1, 2, 5])
async def test_the_wait_that_would_close_a_cycle_is_refused(embedded, length):
    client = await embedded.start(App(waiter()))
    ids = [await client.start("w", conversation="c") for _ in range(length)]
    for id, target in pairwise(ids):
        await client.signal(id, "on", [[target]])
        await state_on_tasks(client, id)
    await client.signal(ids[-1], "on", [[ids[0]]])
    assert ending(await client.wait(ids[-1])) == ("faulted", "task.wait_cycle")
    await client.wait_idle("c")


async def test_a_cycle_may_run_through_ownership(embedded):
    owner = scripted(lambda task: lambda tx: tx.spawn(*task.input[:2], id=task.input[2]) and Next.receive(At(1), "no"))
    client = await embedded.start(App(owner, waiter()))
    await client.start("job", ["job", ["w", None, "leaf"], "middle"], id="root", conversation="c")
    await client.signal(await client.start("w", id="outside", conversation="c"), "on", [["root"]])
    await state_on_tasks(client, "outside")
    await parked(client, "leaf")
    await client.signal("leaf", "on", [["outside"]])
    assert ending(await client.wait("leaf")) == ("faulted", "task.wait_cycle")


async def test_an_outcome_is_read_with_the_type_that_its_id_knows(embedded):
    @dataclass
    class Asked:
        order: TaskId[Order]
        payment: TaskId[str]

    class Shop(Task[Order, At | Asked], name="shop"):
        def initial(self, input):
            return At()

        @phase
        def ask(self, task: RunningTask[Order, At]):
            def commit(tx):
                asked = Asked(tx.spawn("echo", task.input), tx.spawn(Payment, task.input))
                return Next.wait(asked, [asked.order, asked.payment])

            return commit

        @phase
        def read(self, task: RunningTask[Order, Asked]):
            assert task.outcome(task.checkpoint.order).result == task.outcome(task.results[0].id, Order).result
            return Next.complete([task.outcome(task.checkpoint.order).result.card, task.results[0].result["card"]])

    client = await embedded.start(App(Shop(), echo()), app)
    assert (await client.execute(Shop, Order("visa", "to"))).unwrap() == ["visa", "visa"]


async def test_a_wide_fan_out_and_a_deep_chain_outgrow_every_cache(embedded):
    wide = scripted(
        lambda task: lambda tx: Next.wait(At(1), [tx.spawn("echo", n) for n in range(300)]),
        lambda task: Next.complete([each.result for each in task.results]),
    )
    deep = scripted(
        lambda task: (
            (lambda tx: Next.wait(At(1), [tx.spawn("deep", task.input - 1)])) if task.input else Next.complete(0)
        ),
        lambda task: Next.complete(task.results[0].unwrap() + 1),
        name="deep",
    )
    tuning = Tuning(cached_tasks=6, line_tasks=4, work_inputs=16, work_bytes=512, tail_bytes=4)
    client = await embedded.start(App(wide, deep, echo()), tuning=tuning)
    assert (await client.execute("job")).unwrap() == list(range(300))
    assert (await client.execute("deep", 60)).unwrap() == 60
