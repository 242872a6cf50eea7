"""What is asked at about the same time travels together, and each caller still gets its own answer."""

import asyncio
import socket
import threading

import pytest

from support.embedded import refused, values_of
from tasuki import Client, TasukiError
from tasuki.client import blocking
from tasuki_controller.access import rules
from tasuki_controller.gateway import bundles
from tasuki_controller.gateway.front import Gateway
from tasuki_proto import limits
from tasuki_proto.v1 import client_pb2 as pb


@pytest.fixture
async def counted(embedded, app):
    """A client, and Cells whose totals are their keys."""
    client = await embedded.start(app)
    await client.send_many("sums", [{"key": str(n), "n": n} for n in range(300)])
    await client.drain("sums")
    return client


@pytest.fixture
def gathered(monkeypatch):
    """The size of each `Gather`, and how many of its requests were answered."""
    seen, gather = [], bundles.gather

    async def spy(answer, bundle):
        response = await gather(answer, bundle)
        seen.append((len(bundle.requests), len(response.responses)))
        return response

    monkeypatch.setattr(bundles, "gather", spy)
    return seen


def states(client, keys):
    return [asyncio.create_task(client.state("sums", "sum", key)) for key in keys]


async def test_many_lookups_go_in_few_requests(counted, gathered):
    assert await asyncio.gather(*states(counted, range(301))) == [*({"total": n} for n in range(300)), None]
    assert sorted(size for size, _ in gathered) == [301 - limits.GATHERED_REQUESTS, limits.GATHERED_REQUESTS]


async def test_one_that_fails_or_is_cancelled_leaves_the_others_alone(counted):
    wrong, long, dropped, *good = asyncio.create_task(counted.state("sums", "no")), *states(counted, ["k" * 2000, 1, 2])
    await asyncio.sleep(0)
    dropped.cancel()
    assert await asyncio.gather(*good) == [{"total": 2}]
    with refused("node.not_found"):
        await wrong
    with refused("limit.exceeded"):
        await long


async def test_a_slow_one_does_not_hold_up_the_others(counted, monkeypatch):
    answer, go_on = Gateway.answer, asyncio.Event()

    async def slowly(self, request, shard=None):
        if getattr(request, "key", "") == "1":
            await go_on.wait()
        return await answer(self, request, shard)

    monkeypatch.setattr(Gateway, "answer", slowly)
    slow, quick = states(counted, [1, 2])
    assert await quick == {"total": 2}
    assert await counted.state("sums", "sum", 3) == {"total": 3}
    go_on.set()
    assert await slow == {"total": 1}


async def test_answers_that_do_not_fit_together_come_alone(counted, gathered, monkeypatch):
    monkeypatch.setattr(limits, "VALUE_BYTES", 2 * limits.ITEM_BYTES)
    assert await asyncio.gather(*states(counted, [1, 2, 3])) == [{"total": n} for n in (1, 2, 3)]
    assert gathered in ([(3, 1)], [(3, 0)])


@pytest.mark.parametrize("code", ["client.closed", "controller.unavailable"])
async def test_all_hear_when_there_will_be_no_answer(code):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        address, closes = f"127.0.0.1:{unserved.getsockname()[1]}", code == "client.closed"
        async with Client(address, connect_seconds=60 if closes else 0.05) as client:
            asks = states(client, [1, 2, 3])
            await asyncio.wait(asks, timeout=0.02 if closes else None)
    errors = await asyncio.gather(*asks, return_exceptions=True)
    assert [(type(error), error.code) for error in errors] == [(TasukiError, code)] * 3


async def test_only_what_a_client_may_ask_can_be_gathered(counted):
    assert {rules.RPCS[f"/tasuki.v1.ClientService/{name}"] for name in (*bundles.METHODS, "Gather")} == {rules.CLIENT}
    connection = counted.operations.connection
    for code, method, requests in (
        ("request.invalid", "DeleteRelay", [b""]),
        ("limit.exceeded", "GetTask", [b""] * (limits.GATHERED_REQUESTS + 1)),
        ("protocol.violation", "GetTask", [b"\xff"]),
    ):
        with refused(code):
            await connection.ask(connection.client.Gather, pb.GatherRequest(method=method, requests=requests))


async def test_calls_that_trickle_in_behind_slow_ones_all_arrive_in_order(embedded, app, echo):
    client, calls = await embedded.start(app), []
    echo.gate.clear()
    for n in range(40):
        calls.append(asyncio.create_task(client.call("echo", n)))
        await asyncio.sleep(0.0005)
    echo.gate.set()
    assert await asyncio.gather(*calls) == [[n] for n in range(40)]
    assert await values_of(client, "echo") == list(range(40))


def test_a_thread_that_is_answered_and_never_resumes_holds_nobody_up():
    answered = threading.Event()
    blocking._background().hand(lambda caller: (caller.set_result(None), answered.set()))
    assert answered.wait(30)
    assert blocking.ask(lambda caller: caller.set_result(1)) == 1
