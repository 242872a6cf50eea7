"""Carries one gRPC stream's messages to a shell and back. Every call passes here twice, so it is kept short."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.message import Message

from tasuki_controller import parsing
from tasuki_controller.core.model import Peer, violation
from tasuki_controller.polling import Polling
from tasuki_controller.shell import Shell
from tasuki_proto import transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.parts import Joiner
from tasuki_proto.v1.host_pb2 import AttachRequest
from tasuki_proto.wire import to_wire

# With more than this waiting to go to a peer, nothing more is read from it until they have gone.
_UNSENT_MESSAGES = 64


class Conduit:
    def __init__(
        self, shell: Shell, context: grpc.aio.ServicerContext[Any, Any], response: Callable[..., Any], polling: Polling
    ) -> None:
        self._shell, self._context, self._response = shell, context, response
        self._new_future = asyncio.get_running_loop().create_future
        self._polling = polling
        self._unsent: deque[Any] = deque()
        # How many requests have been read, and whether the peer waits to be told.
        self._heard, self._is_asked = 0, False
        # The writer waits for the first, and the reader may wait for the second.
        self._has_more, self._has_none = self._new_future(), asyncio.Event()

    async def carry(self) -> None:
        """Returns when either side has ended the stream."""
        peer = self._shell.connect(self._send)
        try:
            await transport.first_to_end(asyncio.create_task(self._read(peer)), asyncio.create_task(self._write()))
        finally:
            self._shell.disconnect(peer)

    def _send(self, message: Message | TasukiError) -> None:
        self._unsent.append(message)
        self._wake()

    def _wake(self) -> None:
        if not self._has_more.done():
            self._has_more.set_result(None)

    async def _read(self, peer: Peer) -> None:
        shell, read = self._shell, self._context.read
        while (request := await read()) is not grpc.aio.EOF:
            if type(request) is AttachRequest and request.HasField("part"):
                request = await self._join(peer, request)
                if request is grpc.aio.EOF:
                    return
            if isinstance(request, TasukiError):
                # The writer ends the stream.
                self._send(request)
                await asyncio.Future()
            shell.post(peer, request)
            self._heard += 1
            self._polling.heard()
            if request.asks_heard:
                # The turn comes first, and may well have something to send.
                self._is_asked = True
                self._wake()
            # It may be large, and the next may be long in coming.
            del request
            if not shell.disk_keeps_up.is_set():
                await shell.disk_keeps_up.wait()
            if len(self._unsent) > _UNSENT_MESSAGES:
                self._has_none.clear()
                await self._has_none.wait()

    async def _join(self, peer: Peer, request: Any) -> Any:
        """The message that this is the first part of, or a `TasukiError`, or `EOF`."""
        joiner = Joiner()
        while isinstance(request, AttachRequest) and [field.name for field, _ in request.ListFields()] == ["part"]:
            try:
                whole = joiner.add(request.part)
            except TasukiError as error:
                return error.with_traceback(None)
            # The host can send no pulse meanwhile, and must not be taken for silent.
            self._shell.post(peer, AttachRequest())
            if whole is not None:
                joined = parsing.parse(AttachRequest, whole)
                is_nested = isinstance(joined, AttachRequest) and joined.HasField("part")
                return violation("a message that came in parts has a part itself") if is_nested else joined
            if (request := await self._context.read()) is grpc.aio.EOF:
                return request
        return violation("the parts of a message must come alone, and with nothing between, up to the last")

    async def _write(self) -> None:
        unsent, write = self._unsent, self._context.write
        # gRPC raises this when the peer has gone.
        with suppress(grpc.aio.InternalError):
            while True:
                await self._has_more
                while unsent or self._is_asked:
                    if isinstance(message := unsent.popleft() if unsent else self._response(), TasukiError):
                        await write(self._response(error=to_wire(message)))
                        return
                    message.heard, self._is_asked = self._heard, False
                    self._polling.sent()
                    await write(message)
                self._has_more = self._new_future()
                self._has_none.set()
