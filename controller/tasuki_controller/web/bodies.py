"""Reads request bodies, as one JSON value or as JSON Lines, and refuses what is not a legal value."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, AsyncIterator
from itertools import repeat

from aiohttp import web

from tasuki_controller.web.errors import invalid
from tasuki_proto import limits, payloads
from tasuki_proto.errors import TasukiError

LINES_TYPES = "application/jsonl", "application/x-ndjson", "application/jsonlines", "application/x-jsonlines"

_SPACE = b" \t\r\n"
# Of JSON Lines at a time, which bounds how long one upload holds the event loop.
_READ_BYTES = limits.MIB
_BATCH_LINES = 8192


async def value(request: web.Request, default: bytes = b"") -> bytes:
    """The body, whatever its Content-Type, since `curl -d` calls it a form. `default` stands for an empty one."""
    if (size := request.content_length or 0) > limits.VALUE_BYTES:
        raise limits.exceeded("the body", size, limits.VALUE_BYTES)
    body, content = bytearray(), request.content
    while not content.at_eof():
        body += await content.readany()
        _check_unfinished("the body", body)
    return _checked("the body", bytes(body).removeprefix(BOM_UTF8).strip(_SPACE) or default)


async def lines(request: web.Request) -> AsyncGenerator[list[bytes], None]:
    """The values, as they arrive. All that come before a bad line are yielded before it is refused."""
    number = 0
    async for batch in _split(request):
        if not number:
            batch[0] = batch[0].removeprefix(BOM_UTF8)
        if values := list(filter(None, map(bytes.strip, batch, repeat(_SPACE)))):
            try:
                payloads.check_all("a line", values)
            except TasukiError:
                sound, error = _until_bad(batch, number + 1)
                if sound:
                    yield sound
                raise error from None
            yield values
        else:
            # A compressed body always has more to read, so reading alone never lets others run.
            await asyncio.sleep(0)
        number += len(batch)


def _until_bad(batch: list[bytes], first_number: int) -> tuple[list[bytes], TasukiError]:
    values = []
    for number, line in enumerate(batch, first_number):
        try:
            if line := line.strip(_SPACE):
                values.append(_checked(f"line {number:,}", line))
        except TasukiError as error:
            return values, error
    raise AssertionError("one of them was refused")


async def _split(request: web.Request) -> AsyncIterator[list[bytes]]:
    rest = bytearray()
    while chunk := await request.content.read(_READ_BYTES):
        *ended, tail = chunk.split(b"\n")
        if ended:
            ended[0] = bytes(rest) + ended[0]
            rest.clear()
            for start in range(0, len(ended), _BATCH_LINES):
                yield ended[start : start + _BATCH_LINES]
        rest += tail
        _check_unfinished("a line", rest)
    yield [bytes(rest)]


def _check_unfinished(thing: str, start: bytearray) -> None:
    if len(start) > limits.VALUE_BYTES:
        raise limits.exceeded(f"{thing}, so far,", len(start), limits.VALUE_BYTES)


def _checked(thing: str, text: bytes) -> bytes:
    try:
        payloads.check(thing, text)
    except TasukiError as error:
        raise (invalid(error.message) if error.code == "value.invalid" else error) from None
    return text
