"""The gate on gRPC. It decides from a call's headers, before any message is read, and adds nothing per message."""

import hmac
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
    def __init__(self, gate: Gate | None, secret: str) -> None:
        """`secret` is the cluster's, if there is one. It guards what is for controllers even where tokens are off."""
        self._gate, self._secret = gate, f"Bearer {secret}".encode() if secret else None

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        authorization = next((str(value) for name, value in details.invocation_metadata if name == "authorization"), "")
        try:
            if self._secret and hmac.compare_digest(authorization.encode(errors="replace"), self._secret):
                if details.method not in rules.CONTROLLERS:
                    raise TasukiError("access.denied", "the cluster's secret is only for controllers. Use a token.")
                return await continuation(details)
            if self._gate is None:
                if details.method in rules.CONTROLLERS_ONLY:
                    raise TasukiError("access.denied", "only the controllers of this cluster may use PeerService.")
                return await continuation(details)
            entry = self._gate.identify(authorization)
            # Tools such as grpcurl go by UNIMPLEMENTED to find which version of reflection there is.
            if (handler := await continuation(details)) is None:
                return None
            authorize(entry, rules.RPCS.get(details.method, rules.NOBODY), details.method.rpartition("/")[2])
        except TasukiError as error:
            # Whatever the method's own shape. gRPC would read the request before it ran a unary handler.
            return grpc.stream_stream_rpc_method_handler(partial(_refuse, error))
        shape = "_".join("stream" if it else "unary" for it in (handler.request_streaming, handler.response_streaming))
        return handler._replace(**{shape: partial(self._serve, self._gate, entry, getattr(handler, shape))})

    async def _serve(
        self, gate: Gate, entry: Entry, behaviour: Callable[..., Any], request: Any, context: Context
    ) -> Any:
        try:
            async with gate.holding(entry):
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
