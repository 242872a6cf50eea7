"""The gate on gRPC. It decides from a call's headers, before any message is read, and adds nothing per message."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc

from tasuki_controller.access import rules
from tasuki_controller.access.gate import Gate, authorize
from tasuki_controller.access.tokens import Entry
from tasuki_controller.services import Context, abort
from tasuki_proto.errors import TasukiError


class Interceptor(grpc.aio.ServerInterceptor):
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        authorization = next((str(value) for name, value in details.invocation_metadata if name == "authorization"), "")
        try:
            entry = self._gate.identify(authorization)
            # Tools such as grpcurl go by UNIMPLEMENTED to find which version of reflection there is.
            if (handler := await continuation(details)) is None:
                return None
            authorize(entry, rules.RPCS.get(details.method, rules.NOBODY), details.method.rpartition("/")[2])
        except TasukiError as error:
            # Whatever the method's own shape. gRPC would read the request before it ran a unary handler.
            return grpc.stream_stream_rpc_method_handler(partial(_refuse, error))
        shape = "_".join("stream" if it else "unary" for it in (handler.request_streaming, handler.response_streaming))
        return handler._replace(**{shape: partial(self._serve, entry, getattr(handler, shape))})

    async def _serve(self, entry: Entry, behaviour: Callable[..., Any], request: Any, context: Context) -> Any:
        try:
            async with self._gate.holding(entry):
                if not inspect.isasyncgen(answer := behaviour(request, context)):
                    return await answer
                try:
                    async for message in answer:
                        await context.write(message)
                finally:
                    await answer.aclose()
        except TasukiError as error:
            await abort(context, error.code, error.message)


async def _refuse(error: TasukiError, _: object, context: Context) -> None:
    await abort(context, error.code, error.message)
