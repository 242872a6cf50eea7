"""When the clock moves for a call that waits, and when the call is given up."""

import asyncio
import threading
from datetime import timedelta

import pytest

from support.embedded import collect, dead_letters_of, refused
from support.kit_app import DAY, START, Approval, Ask, Decide, Typo, app
from tasuki import App, Next, Relay, Remote, Retry, RunningTask, Task, Tasklet, phase


async def test_a_thirty_day_timeout_gives_its_result(h):
    assert (await h.execute(Approval, 30)).result == "expired"
    assert h.now == START + 30 * DAY


async def test_a_handler_with_a_typo_gives_its_traceback(h):
    with refused("handler.failed", "Traceback", "ctx.emitt(input)", "AttributeError"):
        await h.call("typo", {"key": 1})
    assert [letter.attempts for letter in await dead_letters_of(h, "typo")] == [5]
    assert h.now > START + timedelta(seconds=1)


async def test_a_wait_that_nobody_answers_says_what_it_waits_for(h):
    with refused("wait.hopeless", "task 'a'", "it waits for the signal 'approve'"):
        await h.execute(Approval, None, id="a")
    assert h.now == START
    await h.signal("a", "approve")
    assert (await h.wait("a")).result == "approved"


async def test_each_sort_of_hopeless_wait_is_explained(harness):
    class Held(Typo, on_failure="hold"):
        pass

    h = await harness(App(Approval(), Relay.flow("held", Held()), Relay.steps("saga", Remote("elsewhere"))))
    await h.send("held", {"key": 1})
    with refused("wait.hopeless", "relay 'held'", "failed for good", "ctx.emitt(input)"):
        await h.drain("held")
    with refused("wait.hopeless", "run 'saga/r'", "no host serves tasklet 'elsewhere'"):
        await h.run("saga", 1, id="r")
    with refused("wait.hopeless", "run 'saga/r'"):
        await h.wait_run("saga", "r")
    await h.start(Approval, None, conversation="c")
    with refused("wait.hopeless", "conversation 'c'", "the signal 'approve'"):
        await h.wait_idle("c")
    with refused("wait.hopeless", "conversation 'c'"):
        await collect(h.entries("c", follow=True))


async def test_a_calls_own_timeout_is_on_the_virtual_clock(h):
    id = await h.start(Approval, 30)
    with refused("wait.timeout", "the signal 'approve'"):
        await h.wait(id, timeout=3600)
    assert h.now == START + timedelta(hours=1)
    await h.admin.pause_relay("counts")
    with refused("call.timeout", "paused"):
        await h.call("counts", {"key": 1})
    assert h.now == START + timedelta(hours=1, seconds=30)


async def many_passes():
    for _ in range(200):
        await asyncio.sleep(0)


async def set_by_a_callback():
    asyncio.get_running_loop().call_later(0.02, (event := asyncio.Event()).set)
    await event.wait()


DELAYS = {
    "passes": many_passes,
    "sleep": lambda: asyncio.sleep(0.02),
    "thread": lambda: asyncio.to_thread(threading.Event().wait, 0.02),
    "gathered thread": lambda: asyncio.gather(
        asyncio.get_running_loop().run_in_executor(None, threading.Event().wait, 0.02)
    ),
    "callback": set_by_a_callback,
    "nested": lambda: asyncio.wait_for(asyncio.shield(asyncio.gather(asyncio.gather(many_passes()))), 60),
}


@pytest.mark.parametrize("days", [30, None])
@pytest.mark.parametrize("delay", DELAYS)
async def test_a_wait_that_another_coroutine_will_answer_is_neither_cut_short_nor_raced(harness, delay, days):
    h = await harness(app, start=START, patience_seconds=60)
    id = await h.start(Approval, days)

    async def approve():
        await DELAYS[delay]()
        await h.signal(id, "approve")

    outcome, _ = await asyncio.gather(h.wait(id, timeout=1), approve())
    assert (outcome.result, h.now) == ("approved", START)


async def test_a_wait_in_the_background_leaves_the_clock_to_the_test(h):
    waiting = asyncio.create_task(h.execute(Approval, 30, id="a"))
    await h.advance_clock(29 * DAY)
    await many_passes()
    await h.signal("a", "approve")
    assert ((await waiting).result, h.now) == ("approved", START + 29 * DAY)


async def test_the_end_of_one_wait_may_answer_another(harness):
    h = await harness(app, start=START, patience_seconds=600)

    async def approve_after_a_day():
        await h.execute(Approval, 1)
        await h.signal("a", "approve")

    async with asyncio.TaskGroup() as group:
        waiting = group.create_task(h.execute(Approval, 2, id="a"))
        group.create_task(approve_after_a_day())
    assert (waiting.result().result, h.now) == ("approved", START + DAY)
    assert (await asyncio.wait_for(h.execute(Approval, 1), 600)).result == "expired"


async def test_a_coroutine_that_polls_holds_the_clock_only_so_long(harness):
    class OnTheLoop(Approval, name="approval"):
        @phase
        async def ask(self, task: RunningTask[float, Ask]) -> Next:
            return super().ask(task)

    # A thread might not get to run within so little patience.
    h = await harness(App(OnTheLoop()), patience_seconds=0.05)

    async def poll():
        while True:
            await h.get("a")
            await asyncio.sleep(0.01)

    polling = asyncio.create_task(poll())
    assert (await h.execute(Approval, 30, id="a")).result == "expired"
    polling.cancel()


async def test_tasks_in_the_background_do_not_hold_the_clock(harness):
    class Pooled(Approval, name="approval"):
        async def setup(self):
            self.pool = asyncio.create_task(asyncio.Event().wait())

        async def teardown(self):
            self.pool.cancel()

    server = asyncio.create_task(asyncio.Event().wait())
    h = await harness(App(Pooled()), patience_seconds=600)
    await h.crash()
    assert (await h.execute(Approval, 30)).result == "expired"
    server.cancel()


async def test_a_periodic_timer_and_its_reader_do_not_keep_a_hopeless_wait_going(h):
    await h.send("ticks", 60)
    reading = asyncio.create_task(collect(h.read("ticks", follow=True)))
    with refused("wait.hopeless", "400 timers or ticks", "the signal 'approve'"):
        await h.execute(Approval, None)
    assert not reading.done()
    reading.cancel()


async def test_nor_does_a_schedule(h):
    await h.admin.add_schedule("each-minute", "* * * * *", relay="counts", input={"key": 1})
    with refused("wait.hopeless", "the signal 'approve'"):
        await h.execute(Approval, None)


async def test_nor_does_a_task_that_asks_again_and_again(harness):
    class Nagging(Approval, name="nagging"):
        @phase
        async def decide(self, task: RunningTask[float, Decide]) -> Next:
            return Next.receive(Decide(), "approve", timeout=DAY)

    h = await harness(App(Nagging()))
    with refused("wait.hopeless", "the signal 'approve'"):
        await h.execute(Nagging, 1)


async def test_a_timeout_is_reached_however_much_ticks_before_it(h):
    await h.send("ticks", 3600)
    assert (await h.execute(Approval, 30)).result == "expired"


async def test_a_wait_goes_on_while_work_is_getting_finished(h):
    await h.send_many("typo", [{"key": 1}] * 250)
    assert len(await dead_letters_of(h, "typo")) == 250


async def test_a_handler_takes_no_virtual_time(harness):
    class Slow(Tasklet, name="slow", timeout_seconds=0.01):
        async def run(self, input, state, ctx):
            await asyncio.sleep(0.08)
            ctx.emit(ctx.attempt)

    h = await harness(App(Relay.flow("slow", Slow())), start=START, patience_seconds=60)
    assert (await h.call("slow", 0), h.now) == ([1], START)


async def test_a_handler_that_outlasts_the_patience_meets_its_timeout(harness):
    release = threading.Event()

    class Hung(Tasklet, name="hung", retry=Retry(attempts=1)):
        def run(self, input, state, ctx):
            release.wait()

    h = await harness(App(Relay.flow("hung", Hung())), start=START, patience_seconds=0.02)
    with refused("handler.timeout"):
        await h.call("hung", 0, timeout=None)
    release.set()
    assert h.now == START + timedelta(seconds=300)


async def test_one_with_no_timeout_is_reported(harness):
    class Hung(Task[None, Ask, None], name="hung"):
        def initial(self, input):
            return Ask()

        @phase
        async def ask(self, task: RunningTask[None, Ask]):
            await asyncio.Event().wait()

    h = await harness(App(Hung()), patience_seconds=0.02)
    with refused("wait.hopeless", "it is running", "A handler did nothing for patience_seconds=0.02"):
        await h.execute(Hung)
