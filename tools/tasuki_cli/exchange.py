"""`tasuki send`, `call` and `read`."""

import asyncio
import os
import sys
import time
from contextlib import closing
from typing import TYPE_CHECKING

import msgspec

from tasuki import Client
from tasuki.client.cursors import Cursor
from tasuki_cli import credentials, terminal
from tasuki_proto import payloads, runtime, transport
from tasuki_proto.errors import TasukiError

if TYPE_CHECKING:
    from tasuki_cli.loads import File

CONNECT_SECONDS = 5


def _client(address: str) -> Client:
    return Client(address, connect_seconds=CONNECT_SECONDS, **credentials.given())


def send(address: str, relay: str, file: "File") -> None:
    # Here, so that the commands which read no file start sooner.
    from tasuki_cli import loads
    from tasuki_cli.progress import Bar

    async def run() -> None:
        async with _client(address) as client:
            work = loads.load(client.operations, relay, file, tally), show_progress()
            await transport.first_to_end(*map(asyncio.create_task, work))

    async def show_progress() -> None:
        with closing(Bar(file.name)) as bar:
            while True:
                bar.update(tally.fraction, tally.sent)
                await asyncio.sleep(0.1)

    tally, start = loads.Tally(), time.monotonic()
    try:
        runtime.run(run())
    except TasukiError as error:
        if tally.sent and error.code.startswith(("file.", "limit.")):
            terminal.say(f"sent the first {terminal.count(tally.skipped + tally.sent, 'record')}, then stopped")
        raise
    terminal.say(f"sent {terminal.count(tally.sent, 'input')} to {relay} in {time.monotonic() - start:.2f} s")


def call(address: str, relay: str, text: str, output: str, id: str | None, timeout: float) -> None:
    async def run() -> None:
        async with _client(address) as client:
            answer = await client.call(relay, value, output, timeout, id, type=msgspec.Raw)
        terminal.write_json_lines(sys.stdout.buffer, map(bytes, answer))

    value = json_argument(text)
    runtime.run(run())


def json_argument(text: str) -> msgspec.Raw:
    payloads.check_bounds("the input", data := os.fsencode(text))
    try:
        return msgspec.json.decode(data.decode(), type=msgspec.Raw)
    except ValueError as error:
        message = f"""the input is not JSON ({error}). Quote it for the shell, as in '{{"key": "a"}}' or '"text"'."""
        raise TasukiError("request.invalid", message) from None


def read(address: str, cursor: Cursor, start: int | None, *, follow: bool, whole_records: bool) -> None:
    async def run() -> None:
        async with _client(address) as client:
            async for page in client.operations.read(cursor, start, follow, msgspec.Raw):
                lines = map(msgspec.json.encode, page) if whole_records else (bytes(record.value) for record in page)
                terminal.write_json_lines(sys.stdout.buffer, lines)
                if page and cursor[2]:
                    client.operations.cursors.move(cursor, page[-1].offset + 1)

    runtime.run(run())
