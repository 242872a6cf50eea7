"""A client's session with one shard: a stream to its owner, opened again while there is something to resolve."""

import asyncio
import secrets
from collections.abc import Callable

import grpc

from tasuki.client.attempts import Attempts
from tasuki.client.dealing import Dealer
from tasuki.client.outbox import Outbox
from tasuki_proto import transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.owners import Link
from tasuki_proto.sharding import SHARD_HEADER
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.v1 import client_pb2_grpc
from tasuki_proto.window import Window
from tasuki_proto.wire import from_wire

Stream = grpc.aio.StreamStreamCall[pb.SessionRequest, pb.SessionResponse]

_CLOSE_SECONDS = 1.0


class Session:
    def __init__(self, shard: int, attempts: Callable[[int], Attempts], dealer: Dealer) -> None:
        self._shard, self._attempts, self._dealer = shard, attempts, dealer
        self.outbox = Outbox(secrets.token_bytes(16))
        self._writable = asyncio.Event()
        self._streaming: asyncio.Task[None] | None = None
        self._closed = False

    def flush(self) -> None:
        """Call after adding to the outbox."""
        if self._closed:
            self.outbox.fail_all(closed())
        elif self._streaming is None or self._streaming.done():
            self._streaming = asyncio.create_task(self._keep_streaming())
        self._writable.set()

    async def _keep_streaming(self) -> None:
        attempts = self._attempts(self._shard)
        try:
            while self.outbox:
                link, failure = await attempts.next_link(), None
                try:
                    await transport.converse(self._stream(link))
                except grpc.aio.AioRpcError as error:
                    failure = error
                finally:
                    was_connected, self.outbox.connected = self.outbox.connected, False
                if not self._closed:
                    await attempts.failed(link, failure, had_worked=was_connected)
        except TasukiError as error:
            self.outbox.fail_all(error)

    async def _stream(self, link: Link) -> None:
        stream = client_pb2_grpc.ClientServiceStub(link.channel).Session(metadata=((SHARD_HEADER, str(self._shard)),))
        try:
            await transport.admitted(stream)
            await stream.write(self.outbox.opening())
            window = Window()
            await transport.first_to_end(
                *(asyncio.create_task(job(stream, window)) for job in (self._read, self._write))
            )
        finally:
            stream.cancel()

    async def _read(self, stream: Stream, window: Window) -> None:
        while isinstance(response := await stream.read(), pb.SessionResponse):
            # The opening of a stream that was given up can arrive after that of its successor.
            if response.error.code == "session.replaced":
                return
            if response.HasField("error"):
                raise from_wire(response.error)
            if response.task_room:
                self._dealer.hear(self._shard, response.task_room, len(response.answered))
            self.outbox.receive(response)
            if window.hear(response.heard) or response.HasField("welcome"):
                self._writable.set()

    async def _write(self, stream: Stream, window: Window) -> None:
        while True:
            await self._writable.wait()
            self._writable.clear()
            while not window.is_full and (request := self.outbox.take()):
                request.asks_heard = window.send()
                await stream.write(request)
            if self._closed:
                await stream.write(pb.SessionRequest(close=True))

    def cut(self) -> None:
        """Give up the stream. The next `flush` after it has ended opens another."""
        if self._streaming:
            self._streaming.cancel()

    async def ended(self, timeout: float | None = None) -> None:
        if self._streaming:
            await asyncio.wait([self._streaming], timeout=timeout)

    async def close(self) -> None:
        self._closed = True
        self.flush()
        if self.outbox.connected:
            # Let the controller forget the session now instead of in a day.
            await self.ended(_CLOSE_SECONDS)
        self.cut()
        await self.ended()


def closed() -> TasukiError:
    return TasukiError("client.closed", "the client is closed. An input that was on its way may have been accepted.")
