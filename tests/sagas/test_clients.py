"""Each way to start, watch and list runs, through both clients."""

import asyncio
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import pytest

from support.embedded import eventually, refused
from support.stages import saga, stage, steps_of
from tasuki import App, Client, Relay, SyncClient, TasukiError
from tasuki_controller.core.tuning import Tuning


class Awaitable:
    """Either client, with every method awaitable and every listing a list."""

    def __init__(self, target):
        self._target = target

    @property
    def admin(self):
        return Awaitable(self._target.admin)

    def __getattr__(self, name):
        def call(arguments, options):
            result = getattr(self._target, name)(*arguments, **options)
            return list(result) if isinstance(result, Iterator) else result

        async def method(*arguments, **options):
            result = await asyncio.to_thread(call, arguments, options)
            if hasattr(result, "__aiter__"):
                return [item async for item in result]
            return await result if asyncio.iscoroutine(result) else result

        return method


@pytest.fixture(params=["async", "sync"])
async def client(request, embedded, script):
    await embedded.start(script.chain("ab"), tuning=Tuning(page_records=3))
    either = Awaitable(embedded.client if request.param == "async" else SyncClient(embedded.address))
    yield either
    await either.close()


async def test_a_run_can_be_started_watched_and_waited_for(client, script):
    id = await client.start_run("r", {"wait": ["b"]})
    await script.reached("b")
    run = await client.get_run("r", id)
    assert (run.id, run.status, run.input, run.waiting_on) == (id, "running", {"wait": ["b"]}, ["b"])
    assert (run.outputs, run.ended_at_ms, run.deadline_at_ms, steps_of(run)) == ([], None, None, ["a"])
    script.open("b")
    outcome = await client.wait_run("r", id)
    assert outcome.status == "completed" and outcome == await client.wait_run("r", id)
    assert await client.cancel_run("r", id) is False
    assert (await client.get_run("r", id)).outputs == outcome.outputs


async def test_a_timeout_ends_only_the_wait(client, script):
    with refused("wait.timeout", "'one'", "goes on"):
        await client.run("r", {"wait": ["a"]}, id="one", timeout=0.05)
    await script.reached("a")
    with refused("wait.timeout", "'one'"):
        await client.wait_run("r", "one", timeout=0.01)
    script.open("a")
    assert (await client.wait_run("r", "one")).status == "completed"


async def test_an_id_names_one_run_whatever_the_verb(client, script):
    assert await client.start_run("r", {"n": 1}, id="one") == "one"
    await client.send("r", {"n": 1}, id="one")
    await client.send_many("r", [{"n": 1}] * 2, ids=["one"] * 2)
    assert await client.call("r", {"n": 1}, id="one") == (await client.run("r", {"n": 1}, id="one")).outputs
    assert script.calls == ["a", "b"]
    for verb in client.run, client.start_run, client.send, client.call:
        with refused("input.id_conflict", "'one'"):
            await verb("r", {"n": 2}, id="one")
    with refused("input.id_conflict"):
        await client.send_many("r", [{"n": 2}], ids=["one"])


async def test_repeating_the_id_of_an_undone_run_gives_its_outcome(client, script):
    first = await client.run("r", {"refuse": ["b"]}, id="one")
    script.mended = True
    assert await client.run("r", {"refuse": ["b"]}, id="one") == first
    assert await client.cancel_run("r", "one") is True
    assert pickle.loads(pickle.dumps(first)) == first
    with pytest.raises(TasukiError, match="b is refused"):
        raise first.error


async def test_each_input_of_send_is_a_run_and_drain_waits_for_all_but_the_stuck(client):
    await client.send("r", {})
    await client.send_many("r", [{}, {"fail": ["b"]}, {"fail": ["b", "compensate a"]}])
    await client.drain("r")
    runs = (await client.admin.describe_relay("r")).runs
    assert runs == {"running": 0, "unwinding": 0, "stuck": 1, "completed": 2, "compensated": 1}
    assert [record.value for record in await client.read("r")] == [{}, {}]


async def test_a_call_raises_why_its_run_did_not_complete(client):
    with refused("handler.non_retryable", "is compensated at node 'b'", "b is refused"):
        await client.call("r", {"refuse": ["b"]})
    with refused("handler.non_retryable", "is stuck"):
        await client.call("r", {"refuse": ["b", "compensate a"]})
    assert await client.call("r", {}, output=None) == []


async def test_outputs_decode_into_a_type(client):
    @dataclass
    class Price:
        amount: Decimal

    price = Price(Decimal("1.10"))
    assert (await client.run("r", price, id="one", type=Price)).outputs == [price]
    assert (await client.wait_run("r", "one", type=Price)).outputs == [price]
    assert (await client.get_run("r", "one", type=Price)).outputs == [price]
    with refused("value.invalid", "int", "outputs[0]"):
        await client.wait_run("r", "one", type=int)


async def test_runs_are_listed_by_status_and_stuck_ones_resumed(client, script):
    orders = {"completed": {}, "compensated": {"refuse": ["b"]}, "stuck": {"refuse": ["b", "compensate a"]}}
    ids = {status: [f"{n}-{status}" for n in range(4)] for status in orders}
    for status, order in orders.items():
        await client.send_many("r", [order] * 4, ids=ids[status])
    await client.drain("r")
    assert [run.id for run in await client.admin.runs("r")] == sorted(id for group in ids.values() for id in group)
    for status in orders:
        assert [run.id for run in await client.admin.runs("r", status)] == ids[status]
    assert "compensate a is refused" in (await client.admin.runs("r", "stuck"))[0].error.message
    script.mended = True
    await client.admin.retry_run("r", "0-stuck")
    await client.admin.skip_run("r", "1-stuck")
    await client.drain("r")
    assert [run.id for run in await client.admin.runs("r", "stuck")] == ids["stuck"][2:]


async def test_what_does_not_exist_is_named(client, embedded, script):
    await embedded.add_host(App(Relay.flow("f", script.stage("a"))))
    assert await client.get_run("r", "nothing") is None
    by_id = client.wait_run, client.cancel_run, client.admin.retry_run, client.admin.skip_run
    for verb in by_id:
        with refused("run.not_found", "'nothing'"):
            await verb("r", "nothing")
    for verb in *by_id, client.get_run, client.run, client.start_run:
        with refused("relay.not_found", "nowhere"):
            await verb("nowhere", "x")
        with refused("relay.not_steps", "'f' is a flow"):
            await verb("f", "x")


async def test_wrong_arguments_are_named(client):
    for verb in client.wait_run, client.get_run, client.cancel_run, client.admin.retry_run, client.admin.skip_run:
        for id in None, 7, "":
            with refused("request.invalid", "id"):
                await verb("r", id)
    for seconds in 0, -1, "5", float("nan"), timedelta(seconds=5):
        with refused("request.invalid", "deadline_seconds"):
            await client.start_run("r", {}, deadline_seconds=seconds)
    with refused("request.invalid", "stuck"):
        await client.admin.runs("r", "failed")
    assert await client.admin.runs("r") == []


async def test_a_run_and_its_id_are_forgotten_after_its_retention(embedded, script):
    client = await embedded.start(script.chain("ab", retention_seconds=0.05))
    stuck = await client.run("r", {"refuse": ["b", "compensate a"]})
    await client.run("r", {"n": 1}, id="one")

    async def is_gone():
        return await client.get_run("r", "one") is None

    await eventually(is_gone)
    assert [run.id async for run in client.admin.runs("r")] == [stuck.id]
    assert (await client.run("r", {"n": 2}, id="one")).outputs == [{"n": 2}]


async def test_outputs_decode_into_a_pydantic_model(embedded):
    class Price(pytest.importorskip("pydantic").BaseModel):
        amount: Decimal

    client = await embedded.start(saga(stage("a", lambda self, input, state, ctx: ctx.emit(input))))
    assert (await client.run("r", {"amount": "1.10"}, type=Price)).outputs == [Price(amount=Decimal("1.10"))]


async def test_closing_the_client_ends_its_waits_and_not_the_run(embedded, script):
    client = await embedded.start(script.chain("a"))
    id = await client.start_run("r", {"wait": ["a"]})
    async with Client(embedded.address) as other:
        waits = [asyncio.create_task(other.wait_run("r", id)) for _ in range(3)]
        await other.get_run("r", id)
        waits.pop().cancel()
    for wait in waits:
        with refused("client.closed"):
            await wait
    script.open("a")
    assert (await client.wait_run("r", id)).status == "completed"
