"""Marks go down, and abort handlers run on the way up."""

import asyncio
import threading
from contextlib import suppress

import pytest

from support.embedded import eventually, refused
from support.scripted_tasks import At, Latch, count_is, ending, entries_of, gate, noting, parked, scripted, state_when
from tasuki import App, Next, Retry, RunningTask, Task, phase
from tasuki_controller.core.tuning import Tuning

NEVER_MS = 600_000


async def test_a_running_handler_is_cancelled_and_has_stopped_before_the_abort_handler_runs(embedded):
    latch, seen = Latch(), []

    async def run(task):
        await task.memo("kept", 1)
        try:
            await latch.hold(task)
        finally:
            await asyncio.sleep(0.05)
            seen.append((task.abort_requested, task.idempotency_key))

    def undo(task):
        seen.append((task.abort_requested, task.interrupted_key))
        return Next.aborted([task.memos["kept"], task.idempotency_key != task.interrupted_key, task.checkpoint.step])

    job = scripted(lambda task: Next.goto(At(1)), run, on_abort=undo)
    client = await embedded.start(App(job), tuning=Tuning(cancel_ms=NEVER_MS))
    id = await client.start("job")
    key = (await latch.reached()).idempotency_key
    await asyncio.gather(client.abort(id), client.abort(id))
    assert (await client.wait(id)).error.data == [1, True, 1]
    assert seen == [(True, key)] * 2 and (await client.get(id)).abort_requested


@pytest.mark.parametrize("ending", [lambda: Next.complete(), lambda: None, lambda: 1 / 0])
async def test_a_handler_that_swallows_its_cancellation_can_commit_nothing(embedded, ending):
    latch, refusals = Latch(), []

    async def stubborn(task):
        with suppress(asyncio.CancelledError):
            await latch.hold(task)
        for late in lambda: task.commit(lambda tx: tx.append("late")), lambda: task.memo("late", 1):
            with refused("task.aborted"):
                await late()
            refusals.append(late)
        return ending()

    client = await embedded.start(App(scripted(stubborn)), tuning=Tuning(cancel_ms=NEVER_MS))
    id = await client.start("job", conversation="c")
    await latch.reached()
    await client.abort(id)
    assert (await client.wait(id)).status == "aborted"
    assert (len(refusals), await entries_of(client, "c")) == (2, [])


async def test_a_thread_that_does_not_stop_delays_the_abort_only_for_a_while(embedded):
    release, tasks = threading.Event(), []

    class Stuck(Task[None, At], name="stuck"):
        def initial(self, input):
            return At()

        @phase
        def block(self, task: RunningTask[None, At]):
            tasks.append(task)
            release.wait(30)
            return Next.complete()

        def abort(self, task):
            return Next.aborted(tasks[0].cancelled)

    client = await embedded.start(App(Stuck()), tuning=Tuning(cancel_ms=20))
    id = await client.start(Stuck)
    await state_when(client, id, lambda state: tasks)
    await client.abort(id)
    assert (await client.wait(id)).error.data is True
    release.set()


async def test_a_parked_task_has_no_interrupted_key_and_an_ended_one_is_left_alone(embedded):
    client = await embedded.start(App(gate(on_abort=lambda task: Next.complete([task.interrupted_key]))))
    await parked(client, await client.start("gate", id="parked"))
    await client.abort("parked")
    assert (await client.wait("parked")).result == [None]
    await client.signal(await client.start("gate", id="ended"), "go", 1)
    await client.wait("ended")
    await client.abort("ended", force=True)
    state = await client.get("ended")
    assert (state.status, state.abort_requested) == ("completed", False)


@pytest.mark.parametrize(
    ("handler", "code"),
    [
        (lambda task: 1 / 0, "handler.failed"),
        (lambda task: None, "task.no_outcome"),
        (lambda task: Next.goto(At(1, "other")), "task.no_outcome"),
        (lambda task: Next.receive(At(1), "go"), "task.abort_waited"),
        (lambda task: task.commit(Next.wait(At(1), [])), "task.abort_waited"),
        (lambda task: lambda tx: tx.spawn("gate", id="child") and None, "task.bad_spawn"),
    ],
)
async def test_an_abort_handler_that_raises_waits_spawns_or_gives_no_outcome_faults_once(embedded, handler, code):
    runs = []
    client = await embedded.start(App(gate(on_abort=lambda task: runs.append(1) or handler(task))))
    await client.abort(id := await client.start("gate"))
    assert ending(await client.wait(id)) == ("faulted", code)
    assert (runs, await client.get("child")) == ([1], None)


async def test_an_abort_handler_runs_again_after_a_crash_or_with_retries_under_one_key(embedded):
    latch, seen = Latch(), []

    async def undo(task):
        seen.append((task.attempt, task.idempotency_key))
        await latch.hold(task)
        return Next.aborted(1 / (task.attempt - 1))

    app = App(gate(on_abort=undo, abort_retry=Retry(2, 0.001)))
    client = await embedded.start()
    host = await embedded.add_host(app)
    await client.abort(id := await client.start("gate"))
    await latch.reached()
    await client.abort(id, force=True)
    await embedded.kill_host(host)
    latch.open()
    await embedded.add_host(app)
    assert (await client.wait(id)).status == "aborted"
    assert seen == [(n, seen[0][1]) for n in (1, 1, 2)]


async def test_with_no_host_a_plain_abort_waits_and_a_forced_one_orphans(embedded):
    app = App(scripted(lambda task: lambda tx: Next.wait(At(1), [tx.spawn("gate", id="child")])), gate())
    client = await embedded.start(app)
    await parked(client, await client.start("job", id="forced", conversation="c"), "child")
    await parked(client, *[await client.start("gate", id=id, conversation="c") for id in ("plain", "served")])
    await client.abort("served", force=True)
    await client.wait("served")
    await embedded.stop_hosts()
    await client.abort("plain")
    await client.abort("forced")
    await client.abort("forced", force=True)
    for id in "forced", "child":
        assert ending(await client.wait(id)) == ("orphaned", "task.orphaned")
    assert (await client.get("plain")).waiting.on == "host"
    await embedded.add_host(app)
    await client.wait_idle("c")
    assert await entries_of(client, "c") == [("aborted", "served"), ("aborted", "plain")]


async def test_a_task_can_abort_itself_or_a_task_that_the_same_commit_spawns(embedded):
    def run(task):
        if task.input == "self":
            return lambda tx: tx.append("kept") or tx.abort(task.id) or Next.goto(At(2))
        return lambda tx: tx.abort(child := tx.spawn("gate")) or Next.wait(At(1), [child])

    client = await embedded.start(App(scripted(run, lambda task: Next.complete(task.results[0].status)), gate()))
    assert (await client.execute("job", "self", conversation="c")).status == "aborted"
    assert await entries_of(client, "c") == [("kept", None)]
    assert (await client.execute("job", "child")).result == "aborted"


async def test_a_large_conversation_is_aborted_page_by_page(embedded):
    client = await embedded.start(App(gate()), tuning=Tuning(work_inputs=4, cached_tasks=3))
    ids = await asyncio.gather(*(client.start("gate", conversation="c") for _ in range(30)))
    await client.abort_conversation("c")
    await client.wait_idle("c")
    assert sorted(await entries_of(client, "c")) == [("aborted", id) for id in sorted(ids)]


async def test_nothing_escapes_a_tree_that_is_aborted_while_it_spawns_across_a_restart(embedded):
    latch = Latch()

    def grow(task):
        depth, made = task.input, task.checkpoint.data or 0
        if depth == 2 or made == 30:
            return Next.receive(At(0), "never")

        def spawn(tx):
            tx.append("spawned", tx.spawn("job", depth + 1, id=f"{task.id}/{made}"))
            return Next.goto(At(0, made + 1))

        return spawn

    async def undo(task):
        if task.input == 1:
            await latch.hold(task)
        return noting("undone", Next.aborted())(task)

    async def is_growing():
        return any(id.count("/") == 2 for _, id in await entries_of(client, "c"))

    client = await embedded.start(App(scripted(grow, on_abort=undo)), tuning=Tuning(work_inputs=8, cached_tasks=9))
    await client.start("job", 0, id="root", conversation="c")
    await eventually(is_growing)
    await client.abort("root")
    await latch.reached()
    await embedded.stop_controller()
    latch.open()
    await embedded.start_controller()
    assert (await client.wait("root")).status == "aborted"

    entries = await entries_of(client, "c")
    undone = [id for kind, id in entries if kind == "undone"]
    assert sorted(undone) == sorted(["root", *(id for kind, id in entries if kind == "spawned")])
    assert all(undone.index(id) < undone.index(id.rpartition("/")[0]) for id in undone[:-1])
    await count_is(client, "job", "aborted", len(undone))
