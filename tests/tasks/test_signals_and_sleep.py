"""Parking until a signal or a time."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from support.scripted_tasks import At, ending, entries_of, gate, parked, scripted
from support.timing import HOUR_MS, wall_ms
from tasuki import App, Next


def listener(names):
    """Makes an entry of each signal, until "stop"."""

    def note(task):
        name, payload = task.signal.name, task.signal.payload
        return lambda tx: (
            tx.append(name, payload) or (Next.complete() if name == "stop" else Next.receive(At(1), names))
        )

    return scripted(lambda task: Next.receive(At(1), names), note)


async def test_signals_that_come_early_are_kept_through_a_restart_and_taken_oldest_first(embedded):
    app = App(listener(["a", "b", "stop"]))
    client = await embedded.start(app)
    await embedded.stop_hosts()
    id = await client.start("job", conversation="c")
    sent = [("b", 1), ("a", None), ("other", 3), ("b", {"x": "y" * 2000}), ("a", 5), ("stop", None)]
    assert all([await client.signal(id, *each) for each in sent])
    await embedded.restart(app)
    await client.wait(id)
    assert await entries_of(client, "c") == [each for each in sent if each[0] != "other"]


async def test_a_dedupe_id_delivers_once_and_a_task_that_has_ended_takes_nothing(embedded):
    client = await embedded.start(App(listener(["a", "stop"])))
    id = await client.start("job", conversation="c")
    assert all([await client.signal(id, "a", n, dedupe_id=f"{n // 2}") for n in range(4)])
    await client.signal(id, "stop")
    await client.wait(id)
    assert await entries_of(client, "c") == [("a", 0), ("a", 2), ("stop", None)]
    assert (await client.signal(id, "a"), await client.signal(id, "a", dedupe_id="0")) == (False, True)


async def test_a_thousand_tasks_that_are_signalled_as_they_start_lose_nothing(embedded):
    client = await embedded.start(App(gate()))

    async def one(n):
        await asyncio.gather(client.start("gate", id=f"t{n}"), client.signal(f"t{n}", "go", n))
        return (await client.wait(f"t{n}")).result

    assert await asyncio.gather(*map(one, range(1000))) == list(range(1000))


async def test_exactly_one_of_a_signal_and_its_timeout_wins_and_a_late_signal_is_kept(embedded):
    def woken(task):
        assert task.timed_out == (task.signal is None)
        winner = "timeout" if task.timed_out else "signal"
        return lambda tx: tx.append(winner) or Next.receive(At(2, winner), ["go", "end"])

    job = scripted(
        lambda task: Next.receive(At(1), "go", timeout=task.input),
        woken,
        lambda task: Next.complete([task.checkpoint.data, task.signal.name, task.timed_out]),
    )
    client = await embedded.start(App(job))

    async def race(n):
        id = await client.start("job", n / 2000, conversation="c")
        await asyncio.sleep(0.05)
        await client.signal(id, "go")
        await client.signal(id, "end")
        return (await client.wait(id)).unwrap()

    for result in await asyncio.gather(*map(race, range(200))):
        assert result in (["signal", "end", False], ["timeout", "go", False])
    assert len(await entries_of(client, "c")) == 200


@pytest.mark.parametrize("timeout", [0, 0.02, -1, timedelta(milliseconds=20)])
async def test_a_timeout_is_seconds_or_a_timedelta_and_the_next_phase_forgets_it(embedded, timeout):
    job = scripted(
        lambda task: Next.receive(At(1), "go", timeout),
        lambda task: Next.goto(At(2, task.timed_out)),
        lambda task: Next.complete([task.checkpoint.data, task.timed_out]),
    )
    client = await embedded.start(App(job))
    assert (await client.execute("job")).result == [True, False]


async def test_a_task_signals_another_in_any_conversation(embedded):
    client = await embedded.start(
        App(gate(), scripted(lambda task: lambda tx: tx.signal(task.input, "go", 7) or Next.complete()))
    )
    id = await client.start("gate")
    assert [(await client.execute("job", id)).status for _ in range(2)] == ["completed"] * 2
    assert (await client.wait(id)).result == 7
    assert ending(await client.execute("job", "nobody")) == ("faulted", "task.not_found")


async def test_a_sleep_is_never_short_and_no_signal_ends_it(embedded):
    sleeps = {
        "after": lambda now: Next.sleep(At(1, now + 50), after=timedelta(milliseconds=50)),
        "until": lambda now: Next.sleep(At(1, now + 50), until=datetime.fromtimestamp((now + 50) / 1000, UTC)),
        "past": lambda now: Next.sleep(At(1, 0), until=0),
        "long": lambda now: Next.sleep(At(1), until=now + HOUR_MS),
    }
    job = scripted(
        lambda task: sleeps[task.input](wall_ms()),
        lambda task: Next.complete([wall_ms() >= task.checkpoint.data, task.timed_out]),
    )
    client = await embedded.start(App(job))
    await client.signal(id := await client.start("job", "long"), "go")
    for how in "after", "until", "past":
        assert (await client.execute("job", how)).result == [True, False]
    [state] = await parked(client, id)
    assert state.waiting.on == "sleep" and state.waiting.until_ms >= state.started_at_ms + HOUR_MS
    await client.abort(id)
    assert (await client.wait(id)).status == "aborted"


async def test_parks_that_make_no_sense_fault_with_the_remedy(embedded):
    cases = [
        (lambda: Next.sleep(At(1)), "either after= or until="),
        (lambda: Next.sleep(At(1), after=5), "Give a timedelta"),
        (lambda: Next.receive(At(1), []), "nothing could end this wait"),
        (lambda: Next.receive(At(1), "go", timeout=float("nan")), "timeout is nan"),
    ]
    client = await embedded.start(App(scripted(lambda task: cases[task.input][0]())))
    for index, (_, words) in enumerate(cases):
        assert words in (await client.execute("job", index)).error.message
