"""Sends a file to a relay as a resumable source, so that loading it again counts nothing twice.

A source is named for the file's first record and its whole content. Its mark holds the file's place and a digest of
the records sent, which is how a file that has grown, or was mended past the point of failure, is recognised.
"""

import asyncio
import hashlib
import os
import stat
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO, TypeVar

import msgspec

from tasuki.client.operations import Operations
from tasuki.client.uploads import Chunk, Upload
from tasuki_cli import terminal
from tasuki_cli.files import ReadOptions, read_records
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb

T = TypeVar("T")

# Of a mark, which is two digests.
_HALF = 32


@dataclass(frozen=True, slots=True)
class File:
    name: str
    options: ReadOptions
    again: bool = False


@dataclass(slots=True)
class Tally:
    sent: int = 0
    skipped: int = 0
    # How much of the file has been read; None for a pipe that has not ended.
    fraction: float | None = None


def _digest(data: bytes = b"") -> "hashlib._Hash":
    """Every byte is hashed twice, and processors have instructions for this one."""
    return hashlib.sha256(data)


def _lines(records: list[bytes]) -> bytes:
    return b"\n".join([*records, b""])


async def load(operations: Operations, relay: str, file: File, tally: Tally) -> None:
    """Returns once the whole file is on the controller's disk. If it fails, `tally` says how far it got."""
    status = await operations.describe(relay)
    roots = {node.name for node in status.relay.nodes if not node.after}
    schemas = [msgspec.json.decode(node.tasklet.input_schema or "{}") for node in status.nodes if node.name in roots]
    with ExitStack() as stack:
        stream = _open(file.name)
        info = os.fstat(stream.fileno())
        size = info.st_size if stat.S_ISREG(info.st_mode) else None
        batches = read_records(stream, file.name, schemas, file.options)
        chunks: Iterator[Chunk] = map(Chunk, batches)
        if size is not None and file.name != "-":
            stack.callback(stream.close)
            chunks = await _resume(operations, relay, file, stream, batches, tally)
        upload = Upload(operations.connection, relay)
        try:
            async for chunk in _from_thread(chunks):
                tally.sent += len(chunk.bodies)
                tally.fraction = os.lseek(stream.fileno(), 0, os.SEEK_CUR) / size if size else None
                await upload.push(chunk)
        except TasukiError:
            await upload.finish()
            raise
        tally.fraction = 1
        await upload.finish()


def _open(name: str) -> BinaryIO:
    try:
        # Not `sys.stdin`, whose lock a thread that still waits for a line would hold at exit.
        return open(sys.stdin.fileno(), "rb", closefd=False) if name == "-" else open(name, "rb")
    except OSError as error:
        raise TasukiError("file.unreadable", f"cannot read {name}: {error.strerror}.") from None


async def _resume(
    operations: Operations, relay: str, file: File, stream: BinaryIO, batches: Iterator[list[bytes]], tally: Tally
) -> Iterator[Chunk]:
    content = (await asyncio.to_thread(hashlib.file_digest, stream, _digest)).hexdigest()  # type: ignore[arg-type]
    stream.seek(0)
    first = await asyncio.to_thread(next, batches, None)
    if first is None:
        return iter(())
    prefix, place = f"{_digest(first[0]).hexdigest()}/", _digest(os.fsencode(os.path.realpath(file.name))).digest()
    # All of them, as the same content reads differently once the options or the input's type have changed.
    known = await operations.sources(relay, "")
    here = [source for source in known if source.mark[:_HALF] == place]
    related = [source for source in known if source.name.endswith(content)]
    related += [source for source in here if source.name.startswith(prefix)]
    if here and not (related or file.again):
        terminal.say(f"{file.name}: it starts differently from the file loaded from here before, so all of it is new")
    # The middle of a name counts the loads of this content, or of this place, that were started with --again.
    latest = max((_round_of(source) for source in related), default=0)
    earlier = (
        None
        if file.again
        else max(
            (source for source in related if _round_of(source) == latest),
            key=lambda source: (source.name.endswith(content), source.position),
            default=None,
        )
    )
    name = f"{prefix}{latest + (file.again and bool(related))}/{content}"
    return _chunks(chain([first], batches), name, place, earlier, file, tally)


def _round_of(source: pb.Source) -> int:
    return int(source.name.split("/")[1])


def _chunks(
    batches: Iterator[list[bytes]], name: str, place: bytes, earlier: pb.Source | None, file: File, tally: Tally
) -> Iterator[Chunk]:
    digest, position = _digest(), 0
    for batch in batches:
        if earlier and position < earlier.position:
            passed, batch = batch[: earlier.position - position], batch[earlier.position - position :]
            digest.update(_lines(passed))
            position += len(passed)
            if position == earlier.position:
                if digest.digest() != earlier.mark[_HALF:]:
                    break
                tally.skipped, earlier = position, None
                records = terminal.count(position, "record")
                terminal.say(f"{file.name}: skipping {records} loaded before; --again sends them anew")
        if batch:
            digest.update(_lines(batch))
            position += len(batch)
            yield Chunk(batch, source=pb.Source(name=name, position=position, mark=place + digest.digest()))
    if earlier:
        raise TasukiError(
            "file.changed",
            f"{terminal.count(earlier.position, 'record')} of {file.name} were loaded before, and they now read "
            "differently. Nothing was sent. Send only the new or corrected records, or all of them with --again.",
        )


async def _from_thread(items: Iterator[T]) -> AsyncIterator[T]:
    """Iterate on a thread that cannot keep the process alive, as a pipe may never end."""
    loop, queue = asyncio.get_running_loop(), asyncio.Queue[T | Exception | None]()
    room = threading.Semaphore(2)

    def produce() -> None:
        last = None
        # The loop is closed if the load was abandoned.
        with suppress(RuntimeError):
            try:
                for item in items:
                    loop.call_soon_threadsafe(queue.put_nowait, item)
                    room.acquire()
            except Exception as error:
                last = error
            loop.call_soon_threadsafe(queue.put_nowait, last)

    threading.Thread(target=produce, name="tasuki-reader", daemon=True).start()
    while (item := await queue.get()) is not None:
        if isinstance(item, Exception):
            raise item
        room.release()
        yield item
