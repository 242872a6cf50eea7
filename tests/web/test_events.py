import json

import aiohttp
import pytest

from support.web import app, failure
from tasuki_controller.web import events
from tasuki_proto.v1 import client_pb2 as pb

OUT = "/v1/relays/counter/outputs/out"


async def next_event(response):
    """Its fields, or None at the end. Lines are split as a browser splits them."""
    while block := await response.content.readuntil(b"\n\n"):
        if lines := [line.decode() for line in block.splitlines() if line and not line.startswith(b":")]:
            fields = dict(line.split(": ", 1) for line in lines)
            return fields | {"data": json.loads(fields["data"])}
    return None


async def read_all(api, path, **options):
    async with api.open("GET", path, **options) as response:
        found = []
        while event := await next_event(response):
            found.append(event["data"])
        return found


async def count(api, key="a", **more):
    await api.post("/v1/relays/counter/call", {"k": key, **more})


async def test_a_stream_resumes_across_a_restart(api):
    await count(api)
    async with api.open("GET", OUT) as response:
        assert (response.content_type, response.headers["X-Content-Type-Options"]) == ("text/event-stream", "nosniff")
        assert await next_event(response) == {"id": "0", "data": {"offset": 0, "key": "a", "value": 1}}
        await count(api)
        last = await next_event(response)
        await api.embedded.restart(app)
        with pytest.raises(aiohttp.ClientPayloadError):
            await next_event(response)
    await api.embedded.client.call("counter", {"k": "a"})
    async with (
        connect_afresh(api),
        api.open("GET", f"{OUT}?start=0", headers={"Last-Event-ID": last["id"]}) as response,
    ):
        assert await next_event(response) == {"id": "2", "data": {"offset": 2, "key": "a", "value": 3}}
        await count(api)
        assert await next_event(response) == {"id": "3", "data": {"offset": 3, "key": "a", "value": 4}}


async def test_a_named_reader_moves_only_past_what_it_says_it_has(api):
    async def offsets(**options):
        return [each["offset"] for each in await read_all(api, f"{OUT}?follow=false&reader=web", **options)]

    for _ in range(4):
        await count(api)
    assert await offsets() == await offsets() == [0, 1, 2, 3]
    assert await offsets(headers={"Last-Event-ID": "1"}) == await offsets() == [2, 3]
    await api.post("/v1/rpc/MoveCursor", {"relay": "counter", "output": "out", "reader": "web", "offset": 3})
    assert await offsets() == [3]
    assert [record.offset async for record in api.embedded.client.read("counter", reader="web")] == [3]
    assert await offsets() == []


def connect_afresh(api):
    """The connections in the old pool were to the old controller."""
    api.http = aiohttp.ClientSession()
    return api.http


async def test_without_follow_it_ends_after_the_last_page(api):
    assert await read_all(api, f"{OUT}?follow=false") == []
    for _ in range(3):
        await count(api, emits=9000)
    records = await read_all(api, f"{OUT}?follow=false&start=5")
    assert [record["offset"] for record in records] == list(range(5, 27000))


async def test_text_cannot_forge_an_event(api):
    text = "a\r\n\nid: 9\ndata: 1\n\n\u2028"
    await count(api, text)
    await api.post("/v1/relays/echo/call", text)
    assert await read_all(api, f"{OUT}?follow=false") == [{"offset": 0, "key": text, "value": 1}]
    assert await read_all(api, "/v1/relays/echo/outputs/out?follow=false") == [
        {"offset": 0, "key": None, "value": text}
    ]
    # Another host's JSON may be spaced out.
    assert len(events._events(pb.ReadResponse(values=[b"[\r1,\n\n2]"], keys=[""])).splitlines()) == 3


async def test_a_quiet_stream_has_heartbeats(api, monkeypatch):
    monkeypatch.setattr(events, "HEARTBEAT_SECONDS", 0.01)
    async with api.open("GET", OUT) as response:
        assert await response.content.readexactly(9) == b":\n\n" * 3
        await count(api)
        assert (await next_event(response))["id"] == "0"


async def test_mistakes_get_a_status(api):
    assert failure(await api.get("/v1/relays/counter/outputs/other")) == (404, "output.not_found")
    assert failure(await api.get(f"{OUT}?start=1")) == (400, "output.bad_offset")
    assert failure(await api.get(OUT, headers={"Last-Event-ID": "x"})) == (400, "request.invalid")


async def test_a_later_error_is_the_last_event(api):
    await api.post("/v1/rpc/CreateRelay", {"relay": "counter", "instance": "copy"})
    async with api.open("GET", "/v1/relays/copy/outputs/out") as response:
        assert await api.post("/v1/rpc/DeleteRelay", {"relay": "copy"}) == (200, {})
        event = await next_event(response)
        assert (event["event"], event["data"]["code"]) == ("error", "relay.not_found")
        assert await next_event(response) is None
