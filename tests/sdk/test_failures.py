import asyncio
from uuid import UUID

import pytest

from support.embedded import collect, dead_letters_of, eventually, refused, values_of
from tasuki import App, Ctx, NonRetryable, Relay, Retry, Tasklet


class Failing(Tasklet, name="failing", key_by="k", retry=Retry(attempts=3, initial_seconds=0)):
    """Raises its error for inputs marked "bad"."""

    def __init__(self, error):
        self.error, self.attempts = error, []

    def run(self, input: dict[str, int], state: None, ctx: Ctx) -> None:
        if "bad" in input:
            self.attempts.append((ctx.attempt, ctx.idempotency_key))
            if self.error:
                raise self.error
        ctx.emit(input)


class Holding(Failing, on_failure="hold"):
    pass


BAD, GOOD, ELSEWHERE = {"k": 1, "bad": 1}, {"k": 1}, {"k": 2}


async def parked(client):
    async def probe():
        return (await client.operations.describe("r")).nodes[0].parked

    return (await eventually(probe))[0]


async def test_an_exception_is_retried_and_then_kept_with_its_traceback(flow, echo):
    failing = Failing(KeyError("boom"))
    client = await flow(echo, failing)
    await client.send_many("r", [BAD, GOOD])
    (letter,) = await dead_letters_of(client, "r")
    assert (letter.node, letter.key, letter.input, letter.code) == ("failing", "1", BAD, "handler.failed")
    assert "raise self.error" in letter.error and letter.error.endswith("KeyError: 'boom'")
    assert letter.attempts == 3 and [attempt for attempt, _ in failing.attempts] == [1, 2, 3]
    assert await values_of(client, "r") == [GOOD]


async def test_a_redrive_enters_at_the_node_that_failed_with_the_same_idempotency_key(flow, echo):
    failing = Failing(OSError())
    client = await flow(echo, failing)
    await client.send("r", BAD)
    for error in NonRetryable(), None:
        await client.drain("r")
        failing.error = error
        assert await client.redrive("r") == 1
    assert await values_of(client, "r") == [BAD]
    assert failing.attempts == [(attempt, failing.attempts[0][1]) for attempt in (1, 2, 3, 1, 1)]
    assert (await client.operations.describe("r")).nodes[0].settled == 1


async def test_non_retryable_skips_the_retries(flow):
    class Declined(NonRetryable):
        pass

    client = await flow(Failing(Declined("card declined")))
    await client.send("r", BAD)
    (letter,) = await dead_letters_of(client, "r")
    assert (letter.code, letter.attempts) == ("handler.non_retryable", 1) and "card declined" in letter.error


@pytest.mark.parametrize("error", [SystemExit(3), asyncio.CancelledError(), StopIteration(), OSError("\ud800" * 10**6)])
async def test_no_exception_takes_the_host_down(flow, error):
    class AsyncFailing(Failing, name="async"):
        async def run(self, input: dict[str, int], state: None, ctx: Ctx) -> None:
            super().run(input, state, ctx)

    for_def, for_async = Failing(error), AsyncFailing(error)
    client = await flow(for_def, for_async)
    for first_error in error, None:
        for_def.error = first_error
        with refused("handler.failed", type(error).__name__):
            await client.call("r", BAD)
    assert await client.call("r", GOOD) == [GOOD]


async def test_only_the_failing_cell_waits_and_its_attempts_survive_a_restart(flow, embedded):
    class Patient(Failing, retry=Retry(initial_seconds=600, max_seconds=600)):
        pass

    patient = Patient(OSError())
    client = await flow(patient)
    await client.send_many("r", [BAD, GOOD])
    await parked(client)
    await embedded.restart(App(Relay.flow("r", patient)))
    assert await client.call("r", ELSEWHERE) == [ELSEWHERE]
    assert (await parked(client)).attempts == len(patient.attempts) == 1
    assert [record.value for record in await collect(client.read("r"))] == [ELSEWHERE]


@pytest.mark.parametrize(("skip", "values", "dead"), [(False, [BAD, GOOD], []), (True, [GOOD], [BAD])])
async def test_a_held_cell_keeps_its_order_until_released(flow, embedded, skip, values, dead):
    holding = Holding(NonRetryable())
    client = await flow(holding)
    await client.send_many("r", [BAD, GOOD])
    await parked(client)
    holding.error = None
    await embedded.restart(App(Relay.flow("r", holding)))
    await client.call("r", ELSEWHERE)
    await client.admin.release_cell("r", "failing", 1, skip=skip)
    assert await values_of(client, "r") == [ELSEWHERE, *values]
    assert [letter.input for letter in await dead_letters_of(client, "r")] == dead


async def test_a_held_cell_is_released_by_any_spelling_of_its_key(flow):
    class ById(Tasklet, name="by_id", key_by="k", on_failure="hold"):
        def run(self, input: dict[str, UUID], state: None, ctx: Ctx) -> None:
            raise NonRetryable

    client, key = await flow(ById()), "ABCDEF00-0000-4000-8000-000000000001"
    await client.send("r", {"k": key})
    await parked(client)
    await client.admin.release_cell("r", "by_id", key, skip=True)
    assert len(await dead_letters_of(client, "r")) == 1
