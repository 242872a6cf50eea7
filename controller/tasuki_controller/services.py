"""The gRPC services. They only carry messages between peers and the gateway or a shard's shell."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from typing import Any, NoReturn, cast

import grpc
from google.protobuf import message_factory
from google.protobuf.message import Message

from tasuki_controller import parsing
from tasuki_controller.conduit import Conduit
from tasuki_controller.gateway.front import Gateway
from tasuki_controller.gateway.methods import PEER_SERVICE, SERVICES
from tasuki_controller.gateway.peers import UNTOUCHED_TRAILER, Lost
from tasuki_controller.gateway.session import traceparent
from tasuki_controller.polling import Polling
from tasuki_proto import transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.sharding import SHARD_HEADER

Context = grpc.aio.ServicerContext[Any, Any]
# Takes the request, the context and the shard in its metadata.
Behaviour = Callable[[Any, Context, int | None], Awaitable[Any]]

# The status travels in a header, which peers cap at a few KiB once it is percent-encoded.
_STATUS_BYTES = 2000
_STATUS = {
    "access.unauthenticated": grpc.StatusCode.UNAUTHENTICATED,
    "access.denied": grpc.StatusCode.PERMISSION_DENIED,
    "controller.unavailable": grpc.StatusCode.UNAVAILABLE,
}


class Services:
    def __init__(self, gateway: Gateway, poll_seconds: float) -> None:
        self._poll_seconds = poll_seconds
        self._gateway, self._owners = gateway, gateway.owners
        self._indexes = {str(index): index for index in range(self._owners.count)}
        self._handling: set[asyncio.Task[Any]] = set()

    def handlers(self) -> Iterator[grpc.GenericRpcHandler]:
        for service in SERVICES if self._owners.is_alone else [*SERVICES, PEER_SERVICE]:
            methods = {}
            for method in service.methods:
                parse = partial(parsing.parse, message_factory.GetMessageClass(method.input_type))
                response = message_factory.GetMessageClass(method.output_type)
                make: Callable[..., grpc.RpcMethodHandler[Any, Any]]
                behaviour: Behaviour
                if method.client_streaming:
                    make, behaviour = grpc.stream_stream_rpc_method_handler, partial(self._stream, response)
                elif method.server_streaming:
                    make, behaviour = grpc.unary_stream_rpc_method_handler, self._back_up
                else:
                    make, behaviour = grpc.unary_unary_rpc_method_handler, self._unary
                methods[method.name] = make(partial(self._handle, behaviour), parse, response.SerializeToString)
            yield grpc.method_handlers_generic_handler(service.full_name, methods)

    async def ended(self) -> None:
        """A server that has stopped has only cancelled its handlers. If the loop ends first, gRPC logs tracebacks."""
        if self._handling:
            await asyncio.wait(self._handling)

    async def _handle(self, behaviour: Behaviour, request: object, context: Context) -> Any:
        metadata = {name: str(value) for name, value in context.invocation_metadata() or ()}
        traceparent.set(metadata.get("traceparent", ""))
        self._handling.add(task := cast(asyncio.Task[Any], asyncio.current_task()))
        try:
            if isinstance(request, TasukiError):
                raise request
            if (shard := metadata.get(SHARD_HEADER)) is not None and shard not in self._indexes:
                message = f"{SHARD_HEADER} is {shard!r:.40}. Give a shard from 0 to {self._owners.count - 1}."
                raise TasukiError("request.invalid", message)
            return await behaviour(request, context, None if shard is None else self._indexes[shard])
        except TasukiError as error:
            await abort(context, error.code, error.message)
        except Lost as loss:
            # With no code, so that the peer looks for the owner and tries again.
            trailers = () if loss.in_doubt else ((UNTOUCHED_TRAILER, "1"),)
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(loss), trailers)
        finally:
            self._handling.discard(task)

    def _unary(self, request: Message, context: Context, shard: int | None) -> Awaitable[Any]:
        return self._gateway.answer(request, shard)

    async def _back_up(self, request: Message, context: Context, shard: int | None) -> None:
        # First, as in `_stream`.
        await context.send_initial_metadata(())
        await self._gateway.back_up(context.write, shard)

    async def _stream(
        self, response: Callable[..., Message], _: AsyncIterator[Message], context: Context, shard: int | None
    ) -> None:
        index = shard or 0
        self._owners.here(index)
        # Before the visit, which may be cancelled: gRPC would send the metadata again with the status, and fail.
        await context.send_initial_metadata(((transport.ADMITTED_HEADER, "1"),))
        async with self._owners.visiting(index, owned := self._owners.here(index)):
            await Conduit(owned.shell, context, response, Polling(self._poll_seconds)).carry()


async def abort(context: Context, code: str, message: str) -> NoReturn:
    status = grpc.StatusCode.NOT_FOUND if code.endswith(".not_found") else grpc.StatusCode.FAILED_PRECONDITION
    details = message.encode()[:_STATUS_BYTES].decode(errors="ignore")
    await context.abort(_STATUS.get(code, status), details, ((transport.CODE_TRAILER, code),))
