import asyncio
import itertools
from dataclasses import dataclass

import pydantic

from support.embedded import collect, refused, values_of
from tasuki import SyncClient
from tasuki.client.uploads import CHUNK_INPUTS


async def test_inputs_arrive_in_the_order_sent_whatever_the_verb(client):
    await client.send("echo", 1)
    await client.send_many("echo", (n for n in (2, 3)))
    await client.send_many("echo", [])
    assert await client.call("echo", 4) == [4]
    assert await values_of(client, "echo") == [1, 2, 3, 4]


async def test_send_many_keeps_order_across_chunks(embedded, app, connect):
    reader, count = await embedded.start(app), CHUNK_INPUTS + 5
    await connect().send_many("echo", range(count))
    assert await values_of(reader, "echo") == list(range(count))


async def test_send_many_says_how_many_went_before_a_value_it_refuses(client):
    with refused("value.invalid", "after 2 values"):
        await client.send_many("echo", [1, 2, object(), 4])
    assert await values_of(client, "echo") == [1, 2]


async def test_send_many_refuses_what_is_not_many_values(client):
    class Model(pydantic.BaseModel):
        n: int

    async def later():
        yield 1

    for values in "abc", {"a": 1}, 7, Model(n=1), later():
        with refused("request.invalid", "send_many"):
            await client.send_many("echo", values)
    assert await values_of(client, "echo") == []


async def test_send_many_needs_as_many_ids_as_values(client):
    for values, ids in ([1, 2], ["a"]), (iter([1, 2]), ["a"]), (iter([1]), ["a", "b"]):
        with refused("request.invalid", "as many ids"):
            await client.send_many("echo", values, ids)


async def test_send_many_takes_ids_without_end(client):
    await client.send_many("echo", [1, 2], map(str, itertools.count()))
    assert await values_of(client, "echo") == [1, 2]


async def test_a_repeated_id_counts_once_within_its_relay(client, embedded, app):
    item = {"key": "a", "n": 1}
    await client.send("echo", item, id="x")
    await client.send("sums", item, id="x")
    await embedded.restart(app)
    await client.send("sums", {"n": 1, "key": "a"}, id="x")
    await client.send_many("sums", [item] * 4, ids=["x", "y", "y", None])
    assert await values_of(client, "sums") == [1, 2, 3]


async def test_an_id_with_another_payload_or_verb_conflicts(client):
    await client.send("echo", 1, id="x")
    with refused("input.id_conflict", "payload"):
        await client.send("echo", 2, id="x")
    with refused("input.id_conflict", "verb"):
        await client.call("echo", 1, id="x")
    with refused("input.id_conflict"):
        await client.send_many("echo", [2], ids=["x"])
    assert await values_of(client, "echo") == [1]


async def test_an_id_is_text_of_up_to_a_kibibyte(client):
    await client.send("echo", 1, id="é" * 512)
    with refused("limit.exceeded", "id", "1,026", "1,024"):
        await client.send("echo", 1, id="é" * 513)
    for id in "", 7, "\ud800":
        with refused("request.invalid", "id"):
            await client.send("echo", 1, id=id)


async def test_a_timeout_cancels_nothing_and_a_repeat_gets_the_answer(client, echo):
    echo.gate.clear()
    with refused("call.timeout"):
        await client.call("echo", 1, timeout=0.05, id="x")
    joined = asyncio.ensure_future(client.call("echo", 1, id="x"))
    await client.drain("sums")
    echo.gate.set()
    assert await joined == await client.call("echo", 1, id="x") == [1]
    assert await values_of(client, "echo") == [1]


async def test_a_call_raises_if_its_input_becomes_a_dead_letter(client):
    for _ in range(2):
        with refused("handler.non_retryable", "dead letter 1", "negative"):
            await client.call("sums", {"key": "a", "n": -1}, id="x")


async def test_a_call_can_answer_with_a_type_or_with_nothing(client):
    @dataclass
    class Point:
        x: int

    assert await client.call("echo", Point(1), type=Point) == [Point(1)]
    assert await client.call("echo", 1, output=None, timeout=None) == []
    with refused("value.invalid", "Point"):
        await client.call("echo", 1, type=Point)
    with refused("value.invalid", "Point"):
        await client.call("echo", 1, type=Point(1))


async def test_unknown_names_are_refused_with_those_that_exist(client):
    for method, *arguments in ("send", 1), ("send_many", [1]), ("call", 1), ("drain",), ("state", "n"), ("redrive",):
        with refused("relay.not_found", "nope"):
            await getattr(client, method)("nope", *arguments)
    for items in client.read("nope"), client.cells("nope", "n"), client.dead_letters("nope"):
        with refused("relay.not_found"):
            await collect(items)
    with refused("output.not_found", "out"):
        await client.call("echo", 1, output="nope")
    with refused("node.not_found", "sum"):
        await client.state("sums", "nope", "a")
    with refused("request.invalid"):
        await client.send({"key": "a"}, "sums")
    assert await values_of(client, "echo") == []


async def test_a_relay_accepts_input_with_no_host_connected(client, embedded, app):
    await embedded.stop_hosts()
    await client.send_many("echo", [1, 2])
    await embedded.add_host(app)
    assert await values_of(client, "echo") == [1, 2]


async def test_closing_ends_what_waits_and_refuses_more(client, echo):
    echo.gate.clear()
    await client.send("echo", 1)
    waiting = [asyncio.ensure_future(each) for each in (client.call("echo", 2), client.drain("echo"))]
    await client.drain("sums")
    await client.close()
    for each in *waiting, client.send("echo", 3):
        with refused("client.closed"):
            await each


async def test_a_missing_controller_is_reported_with_the_remedy(embedded, connect):
    await embedded.start_controller()
    await embedded.stop_controller()
    with refused("controller.unavailable", embedded.address, "tasuki controller"):
        await connect(connect_seconds=0.05).send("echo", 1)


async def test_the_wait_for_a_controller_is_a_time_or_has_no_limit(embedded, app, connect):
    await embedded.start(app)
    await connect(connect_seconds=None, reconnect_seconds=None).send("echo", 1)
    assert await values_of(embedded.client, "echo") == [1]
    with refused("request.invalid", "reconnect_seconds is '5'"):
        SyncClient(reconnect_seconds="5")


async def test_the_address_comes_from_the_environment(embedded, app, monkeypatch):
    await embedded.start(app)
    monkeypatch.delenv("TASUKI_CONTROLLER", raising=False)
    assert SyncClient().address == "127.0.0.1:7411"
    monkeypatch.setenv("TASUKI_CONTROLLER", embedded.address)
    assert SyncClient().address == embedded.address


async def test_threads_share_one_sync_client(embedded, app):
    await embedded.start(app)

    def count(key):
        return [client.call("sums", {"key": key, "n": 1})[0] for _ in range(10)]

    with SyncClient(embedded.address) as client:
        answers = await asyncio.gather(*(asyncio.to_thread(count, key) for key in "abcde"))
    assert answers == [list(range(1, 11))] * 5
