"""Sends many inputs as a pipeline of chunks."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field

from tasuki import texts
from tasuki.client.connection import Connection
from tasuki.values import encode, is_model
from tasuki_proto import limits, traceparents, tracing
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb

CHUNK_INPUTS = 4096
CHUNKS_IN_FLIGHT = 8


@dataclass(slots=True)
class Chunk:
    bodies: list[bytes]
    ids: list[str] = field(default_factory=list)
    source: pb.Source | None = None


class Upload:
    """Chunks reach the relay in the order pushed."""

    def __init__(self, connection: Connection, relay: str) -> None:
        self._connection, self._relay = connection, relay
        self._flying: deque[asyncio.Future[None]] = deque()
        self._traceparent, self._left_to_trace = tracing.current(), traceparents.MANY_INPUTS

    async def push(self, chunk: Chunk) -> None:
        """Returns when there is room for another."""
        parents = self._parents(len(chunk.bodies)) if self._traceparent else None
        self._flying.append(self._connection.submit_many(self._relay, chunk.bodies, chunk.ids, chunk.source, parents))
        # Let it leave now, so that the controller works while the next is encoded.
        await asyncio.sleep(0)
        await self._wait(CHUNKS_IN_FLIGHT - 1)

    def _parents(self, count: int) -> dict[int, str]:
        """Only the first inputs are traced. The controller must not begin traces of its own for the rest."""
        traced = min(count, self._left_to_trace)
        self._left_to_trace -= traced
        return dict.fromkeys(range(traced), self._traceparent) or {0: traceparents.unsampled(self._traceparent)}

    async def finish(self) -> None:
        """Returns when every chunk is on disk."""
        await self._wait(0)

    async def _wait(self, flying: int) -> None:
        try:
            while len(self._flying) > flying:
                await self._flying.popleft()
        except BaseException:
            while self._flying:
                if not (accepted := self._flying.pop()).cancel():
                    accepted.exception()
            raise


def checked_id(id: object) -> str:
    return "" if id is None else texts.checked(id, "an id")


def existing_id(id: object) -> str:
    """The id of something to look up, for which None will not do."""
    return texts.checked(id, "an id")


def _is_many(items: object) -> bool:
    return isinstance(items, Iterable) and not (isinstance(items, str | bytes | Mapping) or is_model(type(items)))


def chunks(values: Iterable[object], ids: Iterable[str | None] | None) -> Iterator[Chunk]:
    """Encode values as they come. If one is refused, those before it are still yielded."""
    if not (_is_many(values) and (ids is None or _is_many(ids))):
        raise TasukiError("request.invalid", "send_many takes a list or other iterable of values, and one of ids.")
    mismatch = TasukiError("request.invalid", "send_many needs as many ids as values.")
    if isinstance(values, Sized) and isinstance(ids, Sized) and len(values) != len(ids):
        raise mismatch
    next_id = None if ids is None else iter(ids).__next__
    chunk, size, count = Chunk([]), 0, 0
    try:
        for value in values:
            body = encode(value)
            if next_id:
                chunk.ids.append(checked_id(next_id()))
            chunk.bodies.append(body)
            size += len(body)
            if size >= limits.BATCH_BYTES or len(chunk.bodies) == CHUNK_INPUTS:
                count += len(chunk.bodies)
                yield chunk
                chunk, size = Chunk([]), 0
        # Ids that have no length may be endless.
        if isinstance(ids, Sized) and count + len(chunk.bodies) < len(ids):
            raise mismatch
    except Exception as error:
        if chunk.bodies:
            yield chunk
        cause = mismatch if isinstance(error, StopIteration) else error
        if isinstance(cause, TasukiError):
            count += len(chunk.bodies)
            raise TasukiError(cause.code, f"after {count:,} values were sent: {cause.message}") from None
        raise
    if chunk.bodies:
        yield chunk
