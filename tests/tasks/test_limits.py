"""Values at their limits work, and those past them are refused by name."""

import asyncio

from support.embedded import refused
from support.scripted_tasks import At, echo, ending, entries_of, gate, scripted, state_when
from tasuki import App, Next, Retry, RunningTask, Task, phase
from tasuki_proto.limits import ERROR_CHARACTERS, KEY_BYTES, NESTING, SIGNAL_NAMES, VALUE_BYTES

LIMIT = f"{VALUE_BYTES:,}"


def nested(depth):
    return [nested(depth - 1)] if depth else 0


async def test_a_client_is_refused_at_once(embedded):
    client = await embedded.start(App(gate(), echo()))
    id, huge, long = await client.start("gate"), "x" * VALUE_BYTES, "é" * (KEY_BYTES // 2 + 1)
    for request in client.start("gate", huge), client.signal(id, "go", huge), client.append("c", "note", huge):
        with refused("limit.exceeded", LIMIT):
            await request
    for request in client.start("gate", id=long), client.start("gate", conversation=long), client.signal(id, long):
        with refused("limit.exceeded", "1,026", "1,024"):
            await request
    with refused("limit.exceeded", "128"):
        await client.start("echo", nested(NESTING + 1))
    assert (await client.execute("echo", nested(NESTING))).result == nested(NESTING)


async def test_the_longest_id_still_has_a_conversation_and_children(embedded):
    job = scripted(
        lambda task: lambda tx: tx.append("note") or Next.wait(At(1), [tx.spawn("echo")]), lambda task: Next.complete()
    )
    client = await embedded.start(App(job, echo()))
    outcome = await client.execute("job", id="x" * KEY_BYTES)
    assert await entries_of(client, f"task:{outcome.id}") == [("note", None)]


async def test_a_handler_is_refused_with_the_thing_named_and_is_not_retried(embedded):
    huge = "x" * VALUE_BYTES
    handlers = {
        "the checkpoint": lambda task: Next.goto(At(0, huge)),
        "the result": lambda task: Next.complete(huge),
        "an entry": lambda task: lambda tx: tx.append("note", huge),
        "the value of 'name'": lambda task: lambda tx: tx.set("name", huge),
        "a memo": lambda task: task.memo("name", huge),
        "a task's input": lambda task: lambda tx: tx.spawn("job", huge),
        "a signal's payload": lambda task: lambda tx: tx.signal(task.id, "go", huge),
    }
    client = await embedded.start(App(scripted(lambda task: handlers[task.input](task), retry=Retry(2, 600, 600))))
    for thing in handlers:
        outcome = await client.execute("job", thing)
        assert ending(outcome) == ("faulted", "limit.exceeded")
        assert thing in outcome.error.message.splitlines()[-1] and LIMIT in outcome.error.message


async def test_a_first_checkpoint_that_its_tag_takes_past_the_limit_faults_only_its_task(embedded):
    class Brim(Task[None, At], name="brim"):
        def initial(self, input):
            return At(0, "x" * (VALUE_BYTES - len('{"step":0,"data":""}')))

        @phase
        async def only(self, task: RunningTask[None, At]):
            return Next.complete()

    client = await embedded.start(App(Brim()))
    assert ending(await client.execute(Brim, timeout=20)) == ("faulted", "limit.exceeded")


async def test_the_largest_values_work_together(embedded):
    most = "x" * (VALUE_BYTES - 2)

    def spread(task):
        def commit(tx):
            tx.append("note", task.input)
            return Next.wait(At(1, task.input[100:]), [tx.spawn("echo", task.input) for _ in range(2)])

        return commit

    def gather(task):
        assert [each.result for each in task.results] == [most] * 2 and task.checkpoint.data == most[100:]
        return Next.complete(most)

    client = await embedded.start(App(scripted(spread, gather), echo()))
    id = await client.start("job", most, conversation="c")
    assert (await client.wait(id)).result == (await client.get(id)).input == most
    assert await entries_of(client, "c") == [("note", most)]


async def test_a_huge_or_unusual_exception_is_readable_and_its_task_can_be_aborted(embedded):
    def explode(task):
        with open(__file__) as file:
            error = {"huge": OSError("begin" + "x" * 20_000_000), "file": OSError(file), "text": OSError("\ud800")}
            if task.input[1] == "raise":
                raise error[task.input[0]]
            return Next.fail(error[task.input[0]])

    client = await embedded.start(App(scripted(explode, retry=Retry(2, 600, 600))))
    for which, words in ("huge", "characters cut"), ("file", "TextIOWrapper"), ("text", "OSError"):
        id = await client.start("job", [which, "raise"])
        retrying = await state_when(client, id, lambda state: state.error)
        for error in retrying.error, (await client.execute("job", [which, "fail"])).error:
            assert words in error.message and len(error.message) <= ERROR_CHARACTERS
        await client.abort(id)
        assert (await client.wait(id)).status == "aborted"


async def test_the_names_of_untaken_signals_are_bounded(embedded):
    client = await embedded.start(App(gate()))
    id = await client.start("gate")
    await state_when(client, id, lambda state: state.status == "waiting")
    await asyncio.gather(*(client.signal(id, f"name {n}") for n in range(SIGNAL_NAMES)))
    with refused("limit.exceeded", "1,001"):
        await client.signal(id, "one more")
    assert await client.signal(id, "go") and (await client.wait(id)).status == "completed"
