import asyncio

from support.embedded import collect, eventually, refused, values_of
from tasuki import App, Record, Relay
from tasuki_controller.core.tuning import Tuning


async def test_records_have_offsets_and_the_key_that_emitted_them(client):
    for key in "aba":
        await client.call("sums", {"key": key, "n": 1})
    await client.call("echo", None)
    assert await collect(client.read("sums")) == [Record(0, "a", 1), Record(1, "b", 1), Record(2, "a", 2)]
    assert await collect(client.read("echo")) == [Record(0, None, None)]


async def test_reading_starts_at_any_offset_up_to_the_end(client):
    await client.send_many("echo", range(100))
    for start in 0, 37, 100:
        assert await values_of(client, "echo", start=start) == list(range(start, 100))
    with refused("output.bad_offset", "100"):
        await values_of(client, "echo", start=101)
    with refused("request.invalid"):
        await values_of(client, "echo", start=-1)


async def test_reading_without_follow_ends_where_the_output_ended(client):
    await client.send_many("echo", range(60))
    await client.drain("echo")
    assert [await client.call("echo", record.value) async for record in client.read("echo", start=55)] == [
        [n] for n in range(55, 60)
    ]


async def test_following_waits_for_more(client):
    await client.send("echo", 0)
    async for record in client.read("echo", follow=True):
        assert record.value == record.offset
        if record.value == 3:
            break
        await client.send("echo", record.value + 1)


async def test_closing_the_client_ends_a_follow(client):
    following = asyncio.ensure_future(collect(client.read("echo", follow=True)))
    await client.call("echo", 1)
    await client.close()
    with refused("client.closed"):
        await following


async def test_a_cursor_passes_a_record_when_the_next_is_asked_for(client, connect, embedded, app):
    await client.send_many("echo", range(5))
    await client.drain("echo")
    async for record in client.read("echo", reader="mine"):
        if record.value == 2:
            break
    await client.close()
    await embedded.restart(app)
    client = connect()
    assert await values_of(client, "echo", reader="mine") == [2, 3, 4]
    assert await values_of(client, "echo", reader="mine") == []
    assert await values_of(client, "echo", reader="other") == [0, 1, 2, 3, 4]
    assert await values_of(client, "echo", reader="mine", start=3) == [3, 4]


async def test_records_before_one_of_the_wrong_type_are_delivered(client):
    await client.send_many("echo", [1, "2", "x", 4])
    await client.drain("echo")
    seen = []
    with refused("value.invalid", "offset 2"):
        async for record in client.read("echo", type=int):
            seen.append(record.value)
    assert seen == [1, 2]


async def test_old_records_are_trimmed_but_never_past_a_cursor(embedded, echo, connect):
    relay = Relay.flow("r")
    relay.output("out", relay.add(echo), retention_seconds=0)
    await embedded.start(App(relay), tuning=Tuning(sweep_ms=10))
    client = connect()
    await values_of(client, "r", reader="slow")
    for n in range(4):
        await client.call("r", n)
    async for record in client.read("r", reader="slow"):
        if record.value == 2:
            break

    async def trimmed():
        return (await embedded.client.operations.describe("r")).outputs[0].start == 2

    await eventually(trimmed)
    with refused("output.trimmed", "starts at 2"):
        await values_of(client, "r", start=0)
    assert await values_of(client, "r") == await values_of(client, "r", reader="slow") == [2, 3]
