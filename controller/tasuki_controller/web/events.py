"""An output as server-sent events, whose ids are offsets."""

import asyncio
from contextlib import suppress

import msgspec
from aiohttp import web

from tasuki_controller.web import errors
from tasuki_controller.web.parameters import FOLLOW, LAST_EVENT, READER, START
from tasuki_controller.web.routing import Backend
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb

MEDIA_TYPE = "text/event-stream"
# Keeps proxies from closing a quiet stream.
HEARTBEAT_SECONDS = 15.0

# A line break would start a new field. In JSON it can only be spacing.
_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


async def read(backend: Backend, request: web.Request) -> web.StreamResponse:
    """Read an output as server-sent events. Each has its offset as id, and `{offset, key, value}` as data."""
    start, last, follow = START.of(request), LAST_EVENT.of(request), FOLLOW.of(request)
    relay, output, reader = request.match_info["relay"], request.match_info["name"], READER.of(request)
    if last is not None:
        start = last + 1
        # What has been written may never arrive, so only the reader's own word moves its cursor.
        if reader:
            await backend.answer(pb.MoveCursorRequest(relay=relay, output=output, reader=reader, offset=start))
    question = pb.ReadRequest(relay=relay, output=output, start=start, reader=reader)
    # This one does not wait, so that a mistake gets its status at once.
    page = await backend.answer(question)
    end, question.wait, question.reader = page.end, True, ""
    stream = web.StreamResponse(headers={"Content-Type": MEDIA_TYPE, "Cache-Control": "no-store"})
    with suppress(ConnectionError):
        await stream.prepare(request)
        try:
            while True:
                await stream.write(_events(page) or b":\n\n")
                question.start = page.start + len(page.values)
                if not follow and question.start >= end:
                    break
                page = await _next_page(backend, question)
        except TasukiError as error:
            await stream.write(b"event: error\ndata: %b\n\n" % errors.encode(error))
    return stream


async def _next_page(backend: Backend, question: pb.ReadRequest) -> pb.ReadResponse:
    """An empty one if nothing comes within a heartbeat."""
    page = pb.ReadResponse(start=question.start)
    with suppress(TimeoutError):
        async with asyncio.timeout(HEARTBEAT_SECONDS):
            page = await backend.answer(question)
    return page


def _events(page: pb.ReadResponse) -> bytes:
    keys = list(map(msgspec.json.encode, page.keys))
    for index in page.unkeyed:
        keys[index] = b"null"
    return b"".join(
        b'id: %d\ndata: {"offset":%d,"key":%b,"value":%b}\n\n' % (offset, offset, key, value.translate(_ONE_LINE))
        for offset, (key, value) in enumerate(zip(keys, page.values, strict=True), page.start)
    )
