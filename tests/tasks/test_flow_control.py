"""`max_running`, `max_starts_per_second`, and fairness between conversations."""

import asyncio

from support.scripted_tasks import At, Latch, count_is, scripted, state_when
from support.timing import wall_ms
from tasuki import App, Next
from tasuki_controller.core.tuning import Tuning


async def test_one_task_goes_ahead_of_another_conversations_ten_thousand_within_the_limit(embedded):
    started, running, peak, permits = [], set(), [0], asyncio.Semaphore(0)

    async def work(task):
        started.append(task.conversation_id)
        running.add(task.id)
        peak[0] = max(peak[0], len(running))
        await permits.acquire()
        running.remove(task.id)
        return Next.complete()

    app = App(scripted(work, max_running=5))
    client = await embedded.start(app, app, app, tuning=Tuning(line_tasks=64, cached_tasks=300))
    ids = await asyncio.gather(*(client.start("job", conversation="greedy") for _ in range(10_000)))
    single = await client.start("job", conversation="modest")
    assert (await state_when(client, ids[-1], lambda _: len(started) == 5)).waiting.on == "max_running"
    permits.release()
    await state_when(client, single, lambda _: len(started) == 6)
    assert started[5] == "modest"
    for _ in range(200):
        permits.release()
    await count_is(client, "job", "completed", 201)
    await count_is(client, "job", "running", 5)
    assert peak == [5]


async def test_waiting_parents_take_no_slot(embedded):
    def branch(task):
        return lambda tx: Next.wait(At(1), [tx.spawn("job", task.input - 1) for _ in range(2 * bool(task.input))])

    def total(task):
        return Next.complete(1 + sum(each.result for each in task.results))

    client = await embedded.start(App(scripted(branch, total, max_running=1)))
    assert (await client.execute("job", 4)).result == 31


async def test_conversations_take_turns_in_an_order_that_survives_a_restart(embedded):
    order = []
    app = App(scripted(lambda task: order.append((task.conversation_id, task.input)) or Next.complete(), max_running=1))
    client = await embedded.start(app, tuning=Tuning(line_tasks=2))
    await embedded.stop_hosts()
    ids = [await client.start("job", n, conversation=name) for name in "abc" for n in range(5)]
    await embedded.restart(app)
    await asyncio.gather(*map(client.wait, ids))
    assert order == [(name, n) for n in range(5) for name in "abc"]


async def test_an_aborted_task_does_not_queue_behind_those_that_have_not_begun(embedded):
    latch = Latch()
    client = await embedded.start(App(scripted(latch.hold, max_running=1)))
    first, *_ = [await client.start("job", conversation="c") for _ in range(5)]
    await latch.reached()
    await client.abort(first)
    assert (await client.wait(first, timeout=10)).status == "aborted"


async def test_starts_are_spaced_across_hosts(embedded):
    app = App(scripted(lambda task: Next.complete(wall_ms()), max_starts_per_second=50))
    client = await embedded.start(app, app)
    before = wall_ms()
    outcomes = await asyncio.gather(*(client.execute("job") for _ in range(15)))
    assert all(at >= before + 20 * n - 10 for n, at in enumerate(sorted(each.result for each in outcomes)))


async def test_the_rate_holds_back_only_starts_and_a_new_host_can_raise_it(embedded):
    def app(rate):
        steps = lambda task: Next.receive(At(1), "go", timeout=0), lambda task: Next.complete()
        return App(scripted(*steps, max_starts_per_second=rate))

    client = await embedded.start(app(0.001))
    assert (await client.execute("job")).status == "completed"
    id = await client.start("job")
    assert (await client.get(id)).waiting.on == "max_starts_per_second"
    await embedded.add_host(app(1000))
    assert (await client.wait(id)).status == "completed"
