"""Commits are atomic and serializable, and memos keep their first value."""

import asyncio
from contextlib import closing, suppress
from dataclasses import dataclass

from support.embedded import refused, values_of
from support.proxy import Proxy
from support.scripted_tasks import At, Latch, echo, ending, entries_of, gate, parked, scripted, state_when
from tasuki import App, Next, Relay, Tasklet
from tasuki_controller.core.tuning import Tuning


class Copy(Tasklet, name="copy"):
    def run(self, input, state, ctx):
        ctx.emit(input)


@dataclass
class Point:
    x: int


async def increment(tx):
    count = (await tx.get("count", int) or 0) + 1
    tx.set("count", count)
    tx.append("counted", count)
    return Next.complete(count)


async def test_a_commit_does_all_or_nothing(embedded):
    endings = {
        "raise": lambda tx: 1 / 0,
        "refused": lambda tx: tx.signal("nobody", "go"),
        "bad next": lambda tx: Next.wait(At(1), ["nobody"]),
        "good": lambda tx: Next.receive(At(1), "never"),
    }

    def everything(task):
        def commit(tx):
            tx.append("note", task.input)
            tx.set(task.input, 1)
            tx.spawn("gate", id=f"child of {task.input}")
            tx.signal("listener", "go", task.input)
            tx.abort("victim")
            tx.send("r", task.input)
            return endings[task.input](tx)

        return task.commit(commit)

    client = await embedded.start(App(scripted(everything), gate(on_abort=None), Relay.flow("r", Copy())))
    await parked(client, await client.start("gate", id="listener"), await client.start("gate", id="victim"))
    for how in "raise", "refused", "bad next":
        assert (await client.execute("job", how, conversation="c")).status == "faulted"
        assert await client.get(f"child of {how}") is None
    assert not (await client.get("victim")).abort_requested
    await parked(client, await client.start("job", "good", conversation="c"), "child of good")
    assert await entries_of(client, "c") == [("note", "good")]
    assert await client.conversation_state("c") == {"good": 1}
    assert await values_of(client, "r") == ["good"]
    assert ((await client.wait("listener")).result, (await client.wait("victim")).status) == ("good", "aborted")


async def test_state_is_typed_captured_at_the_call_and_read_back_within_a_commit(embedded):
    async def write(tx):
        assert await tx.get("point", Point) is None
        tx.set("point", point := Point(1))
        point.x = 2
        tx.set("gone", 1)
        assert await tx.get("point", Point) == Point(1)

    async def delete(tx):
        assert await tx.get("gone", int) == 1
        tx.delete("gone")
        tx.delete("never set")
        assert await tx.get("gone") is None

    async def run(task):
        await task.commit(write)
        await task.commit(delete)
        return Next.complete(task.checkpoint)

    client = await embedded.start(App(scripted(run)))
    assert (await client.execute("job", conversation="c")).unwrap() == {"step": 0, "data": None}
    assert await client.conversation_state("c", type=Point) == {"point": Point(1)}


async def test_many_tasks_count_exactly_and_none_runs_its_function_more_than_twice(embedded):
    runs = []

    def count(task):
        return lambda tx: runs.append(task.id) or increment(tx)

    app = App(scripted(count))
    client = await embedded.start(app, app, tuning=Tuning(turn_ms=60_000))
    outcomes = await asyncio.gather(*(client.execute("job", conversation="c") for _ in range(100)))
    assert sorted(outcome.result for outcome in outcomes) == list(range(1, 101))
    assert await entries_of(client, "c") == [("counted", n) for n in range(1, 101)]
    assert max(map(runs.count, runs)) == 2


async def test_reads_of_absent_names_conflict_too(embedded):
    both, runs = asyncio.Barrier(2), []

    def claim(task):
        async def commit(tx):
            mine, theirs = task.input
            is_free = await tx.get(theirs) is None
            runs.append(mine)
            if len(runs) <= 2:
                await both.wait()
            if is_free:
                tx.set(mine, True)
            return Next.complete(is_free)

        return commit

    client = await embedded.start(App(scripted(claim)))
    outcomes = await asyncio.gather(*(client.execute("job", names, conversation="c") for names in ("ab", "ba")))
    assert sorted(outcome.result for outcome in outcomes) == [False, True]
    assert len(await client.conversation_state("c")) == 1


async def test_a_function_that_raises_on_reads_that_never_held_together_runs_again(embedded):
    latch = Latch()

    async def compare(tx):
        before = await tx.get("a")
        await latch.hold(None)
        assert before == await tx.get("b")
        return Next.complete(before)

    writer = scripted(lambda task: lambda tx: tx.set("a", 1) or tx.set("b", 1) or Next.complete(), name="writer")
    client = await embedded.start(App(scripted(lambda task: compare), writer))
    id = await client.start("job", conversation="c")
    await latch.reached()
    await client.execute("writer", conversation="c")
    latch.open()
    assert (await client.wait(id)).unwrap() == 1


async def test_a_slow_function_does_not_starve_among_fast_ones(embedded):
    done = asyncio.Event()

    async def slowly(tx):
        next = await increment(tx)
        await asyncio.sleep(0.05)
        return next

    async def quickly(tx):
        await increment(tx)

    async def hammer(task):
        while not done.is_set():
            await task.commit(quickly)
        return Next.complete()

    app = App(scripted(lambda task: slowly), scripted(hammer, name="hammer"))
    client = await embedded.start(app, tuning=Tuning(turn_ms=10))
    for _ in range(3):
        await client.start("hammer", conversation="c")
    assert (await client.execute("job", conversation="c", timeout=30)).status == "completed"
    done.set()
    await client.wait_idle("c")
    assert await client.conversation_state("c", "count") == len(await entries_of(client, "c"))


class Hog:
    """The task "hog" loses a conflict over "count", and then holds its turn until `second` is opened."""

    def __init__(self):
        self.first, self.second, self.runs = Latch(), Latch(), 0
        self.kinds = scripted(lambda task: self._commit, name="hog"), scripted(lambda task: increment, name="count")

    async def _commit(self, tx):
        self.runs += 1
        next = await increment(tx)
        await (self.first if self.runs == 1 else self.second).hold(None)
        return next

    async def take_the_turn(self, client):
        await client.start("hog", id="hog", conversation="c")
        await self.first.reached()
        await client.execute("count", conversation="c")
        self.first.open()
        await self.second.reached()


async def test_a_function_that_hangs_holds_others_up_only_for_its_turn(embedded):
    hog = Hog()
    client = await embedded.start(App(*hog.kinds), tuning=Tuning(turn_ms=30))
    await hog.take_the_turn(client)
    assert (await client.execute("count", conversation="c")).result == 2
    hog.second.open()
    assert (await client.wait("hog")).result == 3


async def test_aborting_the_task_that_has_the_turn_passes_it_on(embedded):
    hog = Hog()
    client = await embedded.start(App(*hog.kinds), tuning=Tuning(turn_ms=600_000))
    await hog.take_the_turn(client)
    id = await client.start("count", conversation="c")
    await client.abort("hog")
    assert (await client.wait(id)).result == 2


async def test_a_handler_may_give_up_on_a_commit_that_waits_for_its_turn_and_commit_again(embedded):
    hog = Hog()

    async def impatient(task):
        abandoned = asyncio.ensure_future(task.commit(lambda tx: tx.set("count", 100)))
        await asyncio.sleep(0)
        abandoned.cancel()
        await asyncio.wait([abandoned])
        again = asyncio.ensure_future(task.commit(lambda tx: tx.set("count", 200)))
        await asyncio.sleep(0)
        await task.memo("both have reached the controller", True)
        hog.second.open()
        await again
        return Next.complete()

    client = await embedded.start(App(scripted(impatient), *hog.kinds), tuning=Tuning(turn_ms=600_000))
    await hog.take_the_turn(client)
    assert (await client.execute("job", conversation="c", timeout=10)).status == "completed"
    assert await client.conversation_state("c", "count") == 200


async def test_a_commit_whose_reply_is_lost_applies_once(embedded):
    client = await embedded.start()
    direct = embedded.address
    with closing(Proxy(direct)) as proxy:

        async def first(task):
            proxy.lose_replies()
            await task.commit(lambda tx: tx.append("once") or Next.goto(At(1)))

        embedded.address = proxy.address
        await embedded.add_host(App(scripted(first, lambda task: Next.complete())))
        id = await client.start("job", conversation="c")
        await state_when(client, id, lambda state: state.checkpoint and state.checkpoint["step"] == 1)
        proxy.reset()
        assert (await client.wait(id)).status == "completed"
        assert await entries_of(client, "c") == [("once", None)]
        await embedded.stop_hosts()


async def test_a_handler_commits_many_times_but_not_after_a_wait_or_an_outcome(embedded):
    finished = asyncio.Queue()

    async def run(task):
        await asyncio.gather(*(task.commit(lambda tx, n=n: tx.append("note", n)) for n in range(3)))
        await task.commit(Next.goto(At(0, "later")))
        assert task.checkpoint == At(0, "later")
        await task.commit(Next.complete(1) if task.input else Next.receive(At(1), "go"))
        for late in lambda: task.commit(lambda tx: tx.append("late")), lambda: task.memo("late", 1):
            with refused("task.closed"):
                await late()
        finished.put_nowait(task.id)

    client = await embedded.start(App(scripted(run)))
    for ends, status in (True, "completed"), (False, "waiting"):
        id = await client.start("job", ends)
        assert await asyncio.wait_for(finished.get(), 20) == id
        assert (await client.get(id)).status == status
        assert await entries_of(client, f"task:{id}") == [("note", n) for n in range(3)]


async def test_a_refused_commit_can_be_caught_and_another_made(embedded):
    async def run(task):
        with refused("task.unknown_kind"):
            await task.commit(lambda tx: tx.spawn("nothing") and Next.goto(At(5)))
        with refused("relay.not_found"):
            await task.commit(lambda tx: tx.send("nowhere", 1))
        with refused("input.id_conflict"):
            await task.commit(lambda tx: [tx.spawn("echo", id="twin") for _ in range(2)] and None)
        with refused("handler.invalid", "Next.complete"):
            await task.commit(lambda tx: 5)
        with refused("request.invalid", "start"):
            await task.entries(-1)
        kept = []
        await task.commit(kept.append)
        with refused("ctx.expired"):
            kept[0].append("late")
        return Next.complete(task.checkpoint.step)

    client = await embedded.start(App(scripted(run), echo()))
    assert (await client.execute("job")).unwrap() == 0


async def test_a_commit_inside_a_commit_function_is_refused_rather_than_left_to_hang(embedded):
    def run(task):
        async def outer(tx):
            await tx.get("anything")
            await task.commit(Next.complete())

        return outer

    client = await embedded.start(App(scripted(run)))
    outcome = await client.execute("job", timeout=10)
    assert ending(outcome) == ("faulted", "handler.invalid") and "inside a commit function" in outcome.error.message


async def test_memos_keep_their_first_value_through_a_crash_and_go_with_the_outcome(embedded):
    latch, values = Latch(), iter(range(10))

    async def first(task):
        raced = await asyncio.gather(task.memo("n", next(values)), task.memo("n", next(values)))
        with suppress(ZeroDivisionError):
            await task.commit(lambda tx: 1 / 0)
        assert await task.memo("point", Point(next(values))) == Point(2)
        await latch.hold(task)
        return Next.receive(At(1, raced), "go", timeout=0)

    app = App(scripted(first, lambda task: Next.complete([task.checkpoint.data, dict(task.memos)])))
    client = await embedded.start()
    host = await embedded.add_host(app)
    id = await client.start("job")
    await latch.reached()
    await embedded.kill_host(host)
    latch.open()
    await embedded.restart(app)
    assert (await client.wait(id)).unwrap() == [[0, 0], {"n": 0, "point": {"x": 2}}]
