"""Odd arguments find what they name, or fail alone and with their own code."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

from tasuki import App, Ctx, Next, Relay, Retry, RunningTask, State, SyncClient, Task, Tasklet, TasukiError, phase
from tasuki_proto import limits


@dataclass
class Begin: ...


class Nap(Task[bool, Begin], name="nap"):
    def initial(self, input: bool) -> Begin:
        return Begin()

    @phase(retry=Retry(attempts=3))
    def begin(self, task: RunningTask[bool, Begin]) -> Next:
        return Next.sleep(Begin()) if task.input else Next.complete()


class Count(State):
    total: int = 0


async def test_only_a_conversation_may_pass_the_limit_by_its_prefix(harness):
    h, longest = await harness(App(Nap())), "x" * limits.KEY_BYTES
    starts = h.start(Nap, False, id=longest), h.start(Nap, False, id=f"task:{longest}")
    started, refused = await asyncio.gather(*starts, return_exceptions=True)
    assert (started, refused.code) == (longest, "limit.exceeded")
    assert await h.append(f"task:{longest}", "note") == 0


@pytest.mark.parametrize("key", [datetime(2030, 1, 1, tzinfo=UTC), timedelta(days=1), b"\xff"])
async def test_the_value_that_keyed_an_input_names_its_cell(harness, key):
    @dataclass
    class Reading:
        at: type(key)

    class Tell(Tasklet, name="tell", key_by="at"):
        def run(self, input: Reading, state: Count, ctx: Ctx) -> None:
            ctx.emit(state.total)

    h = await harness(App(Relay.flow("readings", Tell())))
    await h.create_relay("readings", "seeded", {"tell": {key: {"total": 7}}})
    assert await h.call("seeded", Reading(key)) == [7]
    assert await h.state("seeded", "tell", key) == {"total": 7}


async def test_a_next_with_wrong_arguments_faults_its_task_as_a_bad_wait(harness):
    h = await harness(App(Nap()))
    assert (await h.execute(Nap, True)).error.code == "task.bad_wait"


def test_a_url_is_refused_as_an_address():
    with pytest.raises(TasukiError, match=r"request\.invalid.*host:port"):
        SyncClient("http://127.0.0.1:1")


def test_a_lone_id_is_refused_by_redrive(sync_harness):
    with pytest.raises(TasukiError, match=r"request\.invalid"):
        sync_harness(App(Nap())).redrive("any", 1)
