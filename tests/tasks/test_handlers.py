"""What becomes of a task after its handler returns, raises or runs too long, in `def` and `async def`."""

import asyncio
import threading
from dataclasses import dataclass
from typing import Any

import pytest

from support.embedded import refused
from support.scripted_tasks import At, Latch, echo, ending, entries_of, gate, noting, scripted, state_when
from tasuki import App, Failure, Next, NonRetryable, Retry, RunningTask, Task, TasukiError, phase

QUICKLY = Retry(attempts=3, initial_seconds=0.001)


def on_a_thread(handler, **options):
    class Threaded(Task[Any, At], name="job"):
        def initial(self, input):
            return At()

        @phase(**options)
        def step(self, task: RunningTask[Any, At]):
            return handler(task)

    return Threaded()


both_forms = pytest.mark.parametrize("form", [scripted, on_a_thread])


@both_forms
async def test_a_loop_keeps_its_counter_in_its_checkpoint_and_each_next_changes_its_key(embedded, form):
    keys = []

    def count(task):
        keys.append(task.idempotency_key)
        task.input.append("not kept")
        n = task.checkpoint.data or 0
        return Next.complete(task.input) if n == 3 else lambda tx: tx.append("n", n) or Next.goto(At(0, n + 1))

    client = await embedded.start(App(form(count)))
    for _ in range(2):
        assert (await client.execute("job", [], conversation="c")).result == ["not kept"]
    assert await entries_of(client, "c") == [("n", 0), ("n", 1), ("n", 2)] * 2
    assert len(set(keys)) == 8


async def test_only_a_checkpoint_that_differs_as_json_is_progress(embedded):
    entered = {"a": 1, "b": 2}

    async def there_and_back(task):
        await task.commit(Next.goto(At(2)))
        await task.commit(Next.goto(At(1, entered)))

    async def memo(task):
        await task.memo("name", 1)

    handlers = [
        lambda task: None,
        lambda task: Next.goto(task.checkpoint),
        lambda task: Next.goto(At(1, {"b": 2, "a": 1})),
        lambda task: lambda tx: tx.append("note") or tx.set("name", 1),
        lambda task: task.commit(lambda tx: tx.spawn("echo") and None),
        there_and_back,
        memo,
    ]
    job = scripted(lambda task: Next.goto(At(1, entered)), lambda task: handlers[task.input](task), retry=QUICKLY)

    def truth(task):
        return Next.complete() if task.checkpoint.data is True else Next.goto(At(0, task.checkpoint.data == 1 or 1))

    client = await embedded.start(App(job, echo(), scripted(truth, name="truth")))
    for index in range(len(handlers)):
        assert ending(await client.execute("job", index)) == ("faulted", "task.no_progress"), index
    assert (await client.execute("truth")).status == "completed"


async def test_a_wait_or_an_outcome_stands_whatever_follows_and_an_exception_beats_progress(embedded):
    nexts = [Next.complete(1), Next.receive(At(1), "go", timeout=0), Next.goto(At(1))]

    async def run(task):
        await task.commit(nexts[task.input])
        raise ValueError("afterwards")

    client = await embedded.start(App(scripted(run, lambda task: Next.complete(2))))
    outcomes = [await client.execute("job", index) for index in range(3)]
    assert [(each.status, each.result) for each in outcomes] == [("completed", 1), ("completed", 2), ("faulted", None)]


@both_forms
async def test_what_a_task_decides_reaches_its_outcome(embedded, form):
    cases = [
        (Next.complete(), "completed", None),
        (Next.fail("declined"), "failed", Failure("task.failed", "declined", data="declined")),
        (Next.fail({"why": 1}), "failed", Failure("task.failed", '{"why":1}', data={"why": 1})),
        (Next.fail(KeyError("k")), "failed", Failure("task.failed", "KeyError: 'k'")),
        (Next.fail(Failure("card.stolen", "no", data=[1])), "failed", Failure("card.stolen", "no", data=[1])),
        (Next.aborted(), "aborted", Failure("task.aborted", "the task was aborted.")),
        (Next.aborted("bored"), "aborted", Failure("task.aborted", "bored", data="bored")),
    ]
    client = await embedded.start(App(form(lambda task: cases[task.input][0])))
    for index, (_, status, error) in enumerate(cases):
        outcome = await client.execute("job", index)
        assert (outcome.status, outcome.result, outcome.error) == (status, None, error)
    with refused("task.aborted", "bored"):
        outcome.unwrap()


@both_forms
async def test_any_exception_faults_the_task_at_once_and_spares_the_host(embedded, form):
    errors = [ValueError("x"), SystemExit(1), KeyboardInterrupt(), asyncio.CancelledError()]
    runs = []

    def explode(task):
        runs.append(task.input)
        raise errors[task.input]

    client = await embedded.start(App(form(explode)))
    for index, error in enumerate(errors):
        outcome = await client.execute("job", index)
        assert ending(outcome) == ("faulted", "handler.failed"), error
        assert type(error).__name__ in outcome.error.message and "in explode" in outcome.error.message
    assert runs == list(range(len(errors)))


@both_forms
async def test_returning_a_plain_value_faults_with_the_remedy(embedded, form):
    client = await embedded.start(App(form(lambda task: At(1) if task.input else False)))
    for input in True, False:
        outcome = await client.execute("job", input)
        assert ending(outcome) == ("faulted", "handler.invalid") and "Next.complete" in outcome.error.message


async def test_a_task_that_fails_or_faults_does_not_run_its_abort_handler(embedded):
    job = scripted(lambda task: Next.fail(1 / task.input), on_abort=noting("aborted", Next.aborted()))
    client = await embedded.start(App(job))
    assert [(await client.execute("job", n, conversation="c")).status for n in (1, 0)] == ["failed", "faulted"]
    assert await entries_of(client, "c") == []


@both_forms
async def test_retries_share_a_key_and_start_afresh_after_progress(embedded, form):
    seen = []

    def flaky(task):
        seen.append((task.attempt, task.idempotency_key))
        if task.input == "final":
            raise NonRetryable("no use")
        if task.attempt < task.input:
            raise OSError(f"attempt {task.attempt}")
        return Next.complete() if task.checkpoint.data else Next.goto(At(0, "again"))

    client = await embedded.start(App(form(flaky, retry=QUICKLY)))
    assert (await client.execute("job", 3)).status == "completed"
    assert seen == [(n, key) for key in (seen[0][1], seen[3][1]) for n in (1, 2, 3)] and seen[0] != seen[3]
    outcome = await client.execute("job", 4)
    assert outcome.status == "faulted" and "attempt 3" in outcome.error.message
    assert ending(await client.execute("job", "final")) == ("faulted", "handler.non_retryable")
    assert len(seen) == 6 + 3 + 1


async def test_a_phase_that_raises_after_progress_spends_none_of_the_next_phases_attempts(embedded):
    async def first(task):
        await task.commit(Next.goto(At(1)))
        raise OSError

    client = await embedded.start(App(scripted(first, lambda task: Next.complete(task.attempt), retry=QUICKLY)))
    assert (await client.execute("job")).unwrap() == 1


async def test_a_task_between_attempts_says_why_and_can_be_aborted(embedded):
    client = await embedded.start(App(scripted(lambda task: 1 / 0, retry=Retry(initial_seconds=600, max_seconds=600))))
    id = await client.start("job")
    state = await state_when(client, id, lambda state: state.failed_attempts == 1)
    assert state.waiting.on == "retry" and "ZeroDivisionError" in state.error.message
    await client.abort(id)
    assert (await client.wait(id)).status == "aborted"


async def test_a_timeout_cancels_a_coroutine_and_counts_as_an_attempt(embedded):
    stopped = asyncio.Queue()

    async def hang(task):
        try:
            await asyncio.Future()
        finally:
            stopped.put_nowait((task.cancelled, task.abort_requested))

    client = await embedded.start(App(scripted(hang, timeout_seconds=0.2, retry=Retry(2, 0.001))))
    assert ending(await client.execute("job")) == ("faulted", "handler.timeout")
    assert await asyncio.wait_for(stopped.get(), 20) == (True, False)


async def test_a_thread_that_outlives_its_timeout_commits_nothing(embedded):
    release = threading.Event()

    def slow_at_first(task):
        if task.attempt == 1:
            release.wait(30)
        release.set()
        return lambda tx: tx.append("attempt", task.attempt) or Next.complete()

    client = await embedded.start(App(on_a_thread(slow_at_first, timeout_seconds=0.2, retry=Retry(50, 0.001))))
    assert (await client.execute("job", conversation="c")).status == "completed"
    [(_, attempt)] = await entries_of(client, "c")
    assert attempt > 1


async def test_a_timeout_holds_only_for_the_phase_that_has_it(embedded):
    @dataclass
    class Slow: ...

    class Mixed(Task[None, At | Slow], name="mixed"):
        def initial(self, input):
            return At()

        @phase(timeout_seconds=0.2, retry=Retry(50, 0.001))
        async def quick(self, task: RunningTask[None, At]):
            await task.commit(Next.goto(Slow()))

        @phase
        async def slow(self, task: RunningTask[None, Slow]):
            await asyncio.sleep(0.4)
            return Next.complete()

    client = await embedded.start(App(Mixed()))
    assert (await client.execute(Mixed)).status == "completed"


async def test_def_phases_block_side_by_side_and_hold_nobody_up(embedded):
    everyone = threading.Barrier(20)
    client = await embedded.start(App(on_a_thread(lambda task: Next.complete(everyone.wait(30))), echo()))
    ids = [await client.start("job") for _ in range(19)]
    assert (await client.execute("echo", 1)).result == 1
    ids.append(await client.start("job"))
    assert sorted([(await client.wait(id)).unwrap() for id in ids]) == list(range(20))


async def test_a_def_phase_is_told_that_it_cannot_await(embedded):
    uses = [lambda task: task.commit(Next.complete()), lambda task: task.memo("n", 1), lambda task: task.entries()]
    client = await embedded.start(App(on_a_thread(lambda task: uses[task.input](task))))
    for index in range(3):
        outcome = await client.execute("job", index)
        assert ending(outcome) == ("faulted", "handler.invalid") and "async def" in outcome.error.message


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("returned", [None, Next.complete()])
async def test_a_commit_that_is_not_awaited_faults_the_task_and_says_so(embedded, returned):
    async def forgetful(task):
        task.commit(lambda tx: tx.append("lost"))
        await task.commit(lambda tx: None)
        return returned

    client = await embedded.start(App(scripted(forgetful)))
    outcome = await client.execute("job")
    assert ending(outcome) == ("faulted", "handler.invalid") and "await" in outcome.error.message


async def test_work_that_a_handler_leaves_running_cannot_commit_into_the_next_phase(embedded):
    strays = []

    async def stray(task):
        try:
            await task.commit(Next.complete("from the first phase"))
        except TasukiError as error:
            return error.code

    async def first(task):
        strays.append(asyncio.create_task(stray(task)))
        return Next.goto(At(1))

    async def second(task):
        return Next.complete(await strays[0])

    client = await embedded.start(App(scripted(first, second)))
    assert (await client.execute("job")).unwrap() == "ctx.expired"


async def test_a_commit_that_has_begun_lands_before_the_handlers_return_is_judged(embedded):
    async def first(task):
        committing = asyncio.ensure_future(task.commit(Next.goto(At(1))))
        await asyncio.sleep(0)
        if task.input:
            committing.cancel()

    client = await embedded.start(App(scripted(first, lambda task: Next.complete(task.checkpoint.step))))
    assert [(await client.execute("job", cancels)).unwrap() for cancels in (False, True)] == [1, 1]


async def test_a_parked_task_holds_nothing_on_its_host(embedded):
    latch = Latch()
    client = await embedded.start()
    host = await embedded.add_host(App(gate(), scripted(latch.hold)), max_tasks=1)
    ids = [await client.start("gate") for _ in range(5)]
    for id in ids:
        await state_when(client, id, lambda state: state.status == "waiting")
    await client.start("job", id="running")
    await latch.reached()
    held = host._streams[0].attachment._desk.reservations
    await state_when(client, "running", lambda state: [each.order.id for each in held.values()] == [state.id])


async def test_setup_and_teardown_run_once_for_each_host(embedded):
    calls, job = [], echo()
    job.setup, job.teardown = lambda: calls.append("setup"), lambda: calls.append("teardown")
    client = await embedded.start(App(job))
    await asyncio.gather(client.execute("echo"), client.execute("echo"))
    await embedded.stop_hosts()
    assert calls == ["setup", "teardown"]
