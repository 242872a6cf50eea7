"""Cells start, signal and abort tasks; tasks send to relays and call them."""

import asyncio
from datetime import timedelta

from support.embedded import dead_letters_of, eventually, refused, states_of, values_of
from support.scripted_tasks import At, Latch, count_is, echo, ending, gate, has_status, parked, scripted
from tasuki import App, Next, NonRetryable, Relay, Retry, State, Tasklet, change


class Count(State):
    count: int = 0

    @change
    def add(self) -> None:
        self.count += 1


def obey(orders, ctx):
    for method, *arguments in orders:
        if method == "raise":
            raise NonRetryable("told to")
        ctx.emit(getattr(ctx, method)(*arguments))


class Desk(Tasklet, name="desk", key_by="key", retry=Retry(2, 0.001)):
    """Calls the methods of `ctx` that are in `now`; those in `later` from a timer; those in `undo` to compensate."""

    def run(self, input, state: Count, ctx):
        state.add()
        obey(input.get("now", ()), ctx)
        if "later" in input:
            ctx.set_timer("later", after=timedelta(0), payload=input["later"])
        if ctx.attempt <= input.get("fails", 0):
            raise OSError

    def on_timer(self, firing, state: Count, ctx):
        obey(firing.payload, ctx)


class Stage(Tasklet, name="stage"):
    def run(self, input, state, ctx):
        obey(input["now"], ctx)

    def compensate(self, outputs, state, ctx):
        for id in outputs:
            ctx.abort_task(id)
        ctx.start_task("echo", "undone")


class Twice(Tasklet, name="twice", retry=Retry(1)):
    def __init__(self, latch=None):
        self.latch, self.undone = latch, []

    async def run(self, input, state, ctx):
        if self.latch:
            await self.latch.hold(None)
        ctx.emit(1 * input)
        ctx.emit(2 * input)

    def compensate(self, outputs, state, ctx):
        self.undone += outputs


def desk():
    return App(Relay.flow("r", Desk()), gate(), echo())


async def test_a_cell_starts_signals_and_aborts_tasks(embedded):
    client = await embedded.start(desk())
    orders = [["start_task", "gate"], ["start_task", "gate", 1, "named", "c", True], ["signal", "named", "go", 5]]
    made, named, _ = await client.call("r", {"key": "a", "now": orders})
    state = await client.get(named)
    assert (state.id, state.input, state.conversation_id, state.background) == ("named", 1, "c", True)
    assert (await client.wait("named")).result == 5
    await client.call("r", {"key": "a", "now": [["abort_task", made], ["signal", "named", "go"]]})
    assert (await client.wait(made)).status == "aborted"


async def test_only_the_attempt_that_commits_starts_tasks_and_a_kept_id_starts_nothing(embedded):
    client = await embedded.start(desk())
    orders = [["start_task", "echo"], ["start_task", "echo"]]
    await client.send_many("r", [{"key": n % 3, "now": orders, "fails": n % 3} for n in range(30)])
    await client.send_many("r", [{"key": "a", "now": [["start_task", "echo", n, "once"]]} for n in range(3)])
    assert len(set(await values_of(client, "r"))) == 41
    await count_is(client, "echo", "completed", 41)
    assert sum((await client.admin.kinds())["echo"].tasks.values()) == 41
    assert (await client.wait("once")).result == 0


async def test_an_input_whose_act_cannot_be_done_is_a_dead_letter_that_leaves_nothing(embedded):
    client = await embedded.start(desk())
    await client.start("gate", id="taken")
    acts = [["signal", "late", "go"], ["abort_task", "late"], ["start_task", "no"], ["start_task", "echo", 1, "taken"]]
    inputs = [{"key": "a", "now": [["start_task", "echo", n, f"t{n}"], act]} for n, act in enumerate(acts)]
    await client.send_many("r", [each for input in inputs for each in (input, {"key": "a"})])
    codes = [letter.code for letter in await dead_letters_of(client, "r")]
    assert codes == ["task.not_found", "task.not_found", "task.unknown_kind", "input.id_conflict"]
    assert (await states_of(client, "r", "desk"), await values_of(client, "r")) == ({"a": {"count": 4}}, [])
    assert [await client.get(f"t{n}") for n in range(4)] == [None] * 4
    await client.start("gate", id="late")
    await client.redrive("r")
    assert (await client.wait("late")).status in ("completed", "aborted")


async def test_timers_reach_tasks_too(embedded):
    client = await embedded.start(desk())
    await parked(client, await client.start("gate", id="signalled"), await client.start("gate", id="aborted"))
    orders = [["start_task", "echo"], ["start_task", "echo"], ["signal", "signalled", "go"], ["abort_task", "aborted"]]
    await client.send("r", {"key": "a", "later": orders, "now": [["start_task", "echo"]]})
    await client.send("r", {"key": "b", "later": [["start_task", "echo"], ["signal", "nobody", "go"]]})
    assert [(await client.wait(id)).status for id in ("signalled", "aborted")] == ["completed", "aborted"]
    [letter] = await eventually(lambda: dead_letters_of(client, "r"))
    assert letter.code == "task.not_found"
    await count_is(client, "echo", "completed", 3)


async def test_a_saga_stage_starts_a_task_and_its_hook_aborts_it(embedded):
    client = await embedded.start(App(Relay.steps("s", Stage(), Twice()), gate(), echo()))
    outcome = await client.run("s", {"now": [["start_task", "gate", 1, "kept"]]})
    assert outcome.outputs == ["kept", "keptkept"]
    outcome = await client.run("s", {"now": [["start_task", "gate", 1, "lost"], ["signal", "nobody", "go"]]})
    assert (outcome.status, outcome.error.code, await client.get("lost")) == ("compensated", "task.not_found", None)

    latch = Latch()
    await embedded.add_host(App(Relay.steps("held", Stage(), Twice(latch))))
    run = await client.start_run("held", {"now": [["start_task", "gate", 1, "undone"]]})
    await latch.reached()
    await client.cancel_run("held", run)
    latch.open()
    assert (await client.wait("undone")).status == "aborted"
    await count_is(client, "echo", "completed", 1)


def caller(**options):
    def call(task):
        return lambda tx: Next.wait(At(1), [tx.call(*arguments) for arguments in task.input], **options)

    return scripted(
        call, lambda task: Next.complete([each.error.code if each.error else each.result for each in task.results])
    )


async def test_a_task_sends_to_flows_and_sagas_in_order(embedded):
    def send(task):
        n = task.checkpoint.data or 1
        return lambda tx: tx.send("f", n) or tx.send("s", n) or (Next.goto(At(0, n + 1)) if n < 3 else Next.complete())

    client = await embedded.start(App(scripted(send), Relay.flow("f", Twice()), Relay.steps("s", Twice())))
    await client.execute("job")
    assert await values_of(client, "f") == [1, 2, 2, 4, 3, 6]
    assert sorted(await values_of(client, "s")) == [1, 2, 2, 3, 4, 6]


async def test_a_call_is_waited_on_like_a_child(embedded):
    client = await embedded.start(App(caller(), Relay.flow("f", Twice(), Desk()), Relay.steps("s", Twice())))
    await embedded.add_host(App(Relay.flow("g", Twice())))
    calls = [["g", 1], ["s", 2], ["g", 3, None], ["s", 4, None], ["g", None], ["s", None], ["f", 5]]
    results = (await client.execute("job", calls)).unwrap()
    assert results == [[1, 2], [2, 4], [], [], "handler.failed", "handler.failed", "input.bad_key"]
    assert ending(await client.execute("job", [["g", 1, "nowhere"]])) == ("faulted", "output.not_found")
    assert ending(await client.execute("job", [["nowhere", 1]])) == ("faulted", "relay.not_found")
    with refused("task.unknown_kind"):
        await client.start("tasuki.call")


async def test_calls_are_answered_once_across_a_restart(embedded):
    latch = Latch()
    forked = Relay.flow("f")
    forked.output("out", [forked.add(Twice(), name="quick"), forked.add(Twice(latch), name="slow")])
    app = App(caller(), forked, Relay.steps("s", Twice(latch)))
    client = await embedded.start(app)
    id = await client.start("job", [["f", 1], ["s", 2]])
    await asyncio.gather(latch.reached(), latch.reached())
    await embedded.restart(app)
    latch.open()
    assert [sorted(each) for each in (await client.wait(id)).unwrap()] == [[1, 1, 2, 2], [2, 4]]


async def test_aborting_a_caller_undoes_its_saga_first_and_does_not_wait_for_a_flow(embedded):
    latch, first = Latch(), Twice()
    saga = Relay.steps("s")
    saga.output("out", saga.add(Twice(latch), name="second", after=saga.add(first)))
    client = await embedded.start(App(caller(), Relay.flow("f", Twice(latch)), saga))
    to_flow = await client.start("job", [["f", 1]])
    await latch.reached()
    to_saga = await client.start("job", [["s", 1]])
    await latch.reached()
    await asyncio.gather(client.abort(to_flow), client.abort(to_saga))
    assert (await client.wait(to_flow)).status == "aborted"
    assert (await has_status(client, to_saga, "waiting")).waiting.on == "children"
    latch.open()
    assert ((await client.wait(to_saga)).status, first.undone) == ("aborted", [1, 2])
    assert await values_of(client, "f") == [1, 2]
