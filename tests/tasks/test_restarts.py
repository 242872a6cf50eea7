"""Tasks through drains, host deaths and restarts of the controller."""

import asyncio
from datetime import timedelta

import pytest

from support.embedded import Embedded
from support.scripted_tasks import At, Latch, echo, entries_of, gate, has_status, parked, scripted, state_when
from tasuki import App, Next, Retry


def held(latch, then=lambda task: Next.complete(), **options):
    async def hold(task):
        await latch.hold(task)
        return then(task)

    return App(scripted(hold, **options))


@pytest.mark.parametrize("woken_by", ["results", "signal", "timeout"])
async def test_a_crash_reenters_the_last_checkpoint_with_what_woke_it_and_the_same_key(embedded, woken_by):
    latch, firsts = Latch(), []
    parks = {
        "results": lambda tx: Next.wait(At(1), [tx.spawn("echo", 1), tx.spawn("gate", id="late")], "any"),
        "signal": lambda tx: tx.signal("x", "go", 2) or Next.receive(At(1), "go"),
        "timeout": lambda tx: Next.receive(At(1), "go", timeout=0),
    }

    def view(task):
        return [each.result for each in task.results], task.signal and task.signal.payload, task.timed_out

    async def woken(task):
        await task.commit(lambda tx: tx.append("entered"))
        await latch.hold((view(task), task.idempotency_key, task.attempt))
        return Next.goto(At(2))

    job = scripted(lambda task: firsts.append(1) or parks[woken_by], woken, lambda task: Next.complete(view(task)))
    client = await embedded.start(App(echo(), gate()))
    host = await embedded.add_host(App(job))
    await client.start("job", id="x")
    before = await latch.reached()
    assert before[0] == {"results": ([1], None, False), "signal": ([], 2, False), "timeout": ([], None, True)}[woken_by]
    await client.signal("x", "go", "too late")
    if woken_by == "results":
        await client.abort("late")
        await client.wait("late")
    await embedded.kill_host(host)
    await embedded.restart(App(job))
    assert await latch.reached() == before
    latch.open()
    assert (await client.wait("x")).result == [[], None, False] and firsts == [1]


async def test_keys_differ_between_data_directories(embedded, tmp_path):
    app, other = App(scripted(lambda task: Next.complete(task.idempotency_key))), Embedded(tmp_path / "other")
    clients = await embedded.start(app), await other.start(app)
    keys = {(await client.execute("job", id="x")).result for client in clients}
    await other.close()
    assert len(keys) == 2


async def test_sleeps_retries_waits_and_waiting_clients_outlast_a_restart(embedded):
    soon = timedelta(milliseconds=200)
    sleeper = scripted(lambda task: Next.sleep(At(1), after=soon), lambda task: Next.complete(), name="sleeper")
    flaky = scripted(lambda task: Next.complete(1 / (task.attempt - 1)), name="flaky", retry=Retry(2, 0.2))
    job = scripted(
        lambda task: lambda tx: Next.wait(At(1), [tx.spawn(kind, id=kind) for kind in ("sleeper", "flaky", "gate")]),
        lambda task: Next.complete([each.status for each in task.results]),
    )
    app = App(job, sleeper, flaky, gate())
    client = await embedded.start(app)
    executing = asyncio.create_task(client.execute("job", id="x", conversation="c"))
    await parked(client, "gate")
    waits = asyncio.gather(executing, client.wait("x"), client.wait_idle("c"))
    await client.get("x")
    await embedded.restart(app)
    await client.signal("gate", "go")
    executed, waited, _ = await waits
    assert executed == waited and waited.result == ["completed"] * 3
    counts = (await client.admin.kinds())["job"].tasks
    assert {status: count for status, count in counts.items() if count} == {"completed": 1}


@pytest.mark.parametrize("then", [lambda task: None, lambda task: 1 / 0, lambda task: Next.goto(At(0, "moved"))])
async def test_on_a_draining_host_a_handler_may_finish_and_its_task_then_moves_unharmed(embedded, then):
    latch = Latch()
    client = await embedded.start()
    old = await embedded.add_host(held(latch, then), grace_seconds=60)
    id = await client.start("job")
    await latch.reached()
    stopping = asyncio.create_task(embedded.stop_host(old))
    while (await client.admin.kinds())["job"].host_versions:
        await asyncio.sleep(0.005)
    latch.open()
    await stopping
    assert (await client.get(id)).status == "pending"
    await embedded.add_host(App(scripted(lambda task: Next.complete(task.attempt))))
    assert (await client.wait(id)).result == 1


async def test_an_outcome_that_is_committed_while_draining_stands(embedded):
    latch = Latch()
    client = await embedded.start()
    host = await embedded.add_host(held(latch), grace_seconds=60)
    id = await client.start("job")
    await latch.reached()
    host.stop()
    latch.open()
    await embedded.stop_host(host)
    assert (await client.get(id)).status == "completed"


async def test_a_host_that_drains_while_a_commit_is_in_flight_begins_no_phase(embedded):
    runs = []

    def first(task):
        # After the commit has left, and before its reply.
        loop = asyncio.get_running_loop()
        loop.call_soon(loop.call_soon, host._streams[0].attachment.drain)
        return Next.goto(At(1))

    client = await embedded.start()
    host = await embedded.add_host(App(scripted(first, runs.append)), grace_seconds=60)
    id = await client.start("job")
    await state_when(client, id, lambda state: state.status == "pending" and state.checkpoint)
    await embedded.stop_host(host)
    assert runs == []


async def test_drains_and_restarts_of_the_controller_are_not_deaths(embedded):
    latch = Latch()
    client = await embedded.start(held(latch))
    id = await client.start("job")
    for _ in range(5):
        await latch.reached()
        await embedded.stop_controller()
        await embedded.start_controller()
    for _ in range(5):
        await latch.reached()
        await embedded.stop_hosts()
        await embedded.add_host(held(latch), grace_seconds=0)
    assert (await latch.reached()).attempt == 1
    latch.open()
    assert (await client.wait(id)).status == "completed"


async def kill_hosts(embedded, app, latch, count):
    for _ in range(count):
        host = await embedded.add_host(app)
        await latch.reached()
        await embedded.kill_host(host)


@pytest.mark.parametrize("remedy", ["retry", "version", "abort"])
async def test_five_host_deaths_block_a_task_until_someone_acts(embedded, remedy):
    latch = Latch()
    client = await embedded.start(held(latch))
    await embedded.stop_hosts()
    id = await client.start("job")
    await kill_hosts(embedded, held(latch), latch, 5)
    assert (await has_status(client, id, "blocked")).blocked.code == "host.died"
    latch.open()
    await embedded.restart(held(latch))
    await client.execute("job")
    assert (await client.get(id)).status == "blocked"
    if remedy == "version":
        app = held(latch, version=2)
        app.tasks[0][0].migrate = lambda input, checkpoint, from_version: (input, checkpoint)
        await embedded.add_host(app)
    else:
        await (client.abort if remedy == "abort" else client.admin.retry_task)(id)
    assert (await client.wait(id)).status == ("aborted" if remedy == "abort" else "completed")
    assert (await client.get(id)).blocked is None


async def test_progress_clears_the_count_of_deaths(embedded):
    latch = Latch()

    async def creep(task):
        await task.commit(lambda tx: tx.append("step") or Next.goto(At(0, (task.checkpoint.data or 0) + 1)))
        await latch.hold(task)

    client = await embedded.start(App(scripted(creep)))
    await embedded.stop_hosts()
    await client.start("job", conversation="c")
    await kill_hosts(embedded, App(scripted(creep)), latch, 7)
    assert len(await entries_of(client, "c")) == 7
