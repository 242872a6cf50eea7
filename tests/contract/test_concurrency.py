import asyncio
import threading

import pytest

from support.embedded import eventually, values_of
from support.forms import app_of


@pytest.mark.parametrize("hosts", [1, 2])
async def test_that_many_inputs_run_at_once_and_no_more(form, serve, embedded, hosts):
    running, peaks, gate = {}, [], asyncio.Event()

    async def run(self, input, state, ctx):
        running[input] = self
        peaks.append(len(running))
        await gate.wait()
        await asyncio.sleep(0)
        del running[input]
        ctx.emit([input, ctx.key])

    async def are_all_running():
        return len(running) >= 4

    client = await serve(form.tasklet(run, concurrency=4))
    if hosts == 2:
        await embedded.add_host(app_of(form.tasklet(run, concurrency=4)))
    await client.send_many("r", range(40))
    await eventually(are_all_running)
    assert len(set(running.values())) == hosts
    gate.set()
    assert sorted(await values_of(client, "r")) == [[n, ""] for n in range(40)]
    assert max(peaks) == 4
    assert {record.key async for record in client.read("r")} == {None}


async def test_blocking_handlers_overlap_too(form, serve):
    barrier = threading.Barrier(3)
    client = await serve(form.tasklet(lambda self, input, state, ctx: ctx.emit(barrier.wait(30)), concurrency=3))
    await client.send_many("r", range(3))
    assert sorted(await values_of(client, "r")) == [0, 1, 2]


async def test_nothing_waits_behind_a_slow_input(form, serve):
    gate, done = asyncio.Event(), []

    async def run(self, input, state, ctx):
        if input == 0:
            await gate.wait()
        done.append(input)
        if len(done) == 29:
            gate.set()

    client = await serve(form.tasklet(run, concurrency=2))
    await client.send_many("r", range(30))
    await asyncio.wait_for(client.drain("r"), 20)
    assert done[-1] == 0


async def test_by_default_inputs_run_one_at_a_time_in_order(form, serve):
    events = []

    async def run(self, input, state, ctx):
        events.append(input)
        await asyncio.sleep(0.001)
        events.append(input)

    client = await serve(form.tasklet(run))
    await client.send_many("r", range(20))
    await client.drain("r")
    assert events == sorted([*range(20)] * 2)
