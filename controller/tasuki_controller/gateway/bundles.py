"""`Gather`: many small requests in one, since gRPC spends several times more on a request than the core does."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from google.protobuf.message import Message

from tasuki_controller import parsing
from tasuki_controller.gateway.gathering import running
from tasuki_controller.gateway.methods import BY_REQUEST
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb

# The gate sees only `Gather`, so these must all have its rule. They must also be safe to repeat.
METHODS: dict[str, type[Message]] = {
    BY_REQUEST[kind].name: kind
    for kind in (
        pb.GetTaskRequest,
        pb.AbortTaskRequest,
        pb.GetRunRequest,
        pb.CancelRunRequest,
        pb.ReadCellsRequest,
        pb.ReadConversationStateRequest,
    )
}
# How long the first answer may take, and how long the others may then hold it up.
_FIRST_SECONDS = 1.0
_OTHERS_SECONDS = 0.1


async def gather(answer: Callable[[Message], Coroutine[Any, Any, Message]], bundle: pb.GatherRequest) -> Message:
    response, room = pb.GatherResponse(), limits.VALUE_BYTES
    async with running(map(answer, _requests(bundle))) as asks:
        if asks:
            _, slower = await asyncio.wait(asks, timeout=_FIRST_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if slower:
                await asyncio.wait(slower, timeout=_OTHERS_SECONDS)
        for index, ask in enumerate(asks):
            if ask.done() and not ask.exception():
                data = ask.result().SerializeToString()
                if (size := len(data) + limits.ITEM_BYTES) <= room:
                    response.responses[index], room = data, room - size
    return response


def _requests(bundle: pb.GatherRequest) -> list[Message]:
    if (kind := METHODS.get(bundle.method)) is None:
        raise TasukiError("request.invalid", f"Gather takes {', '.join(METHODS)}; not {bundle.method!r:.100}.")
    limits.check_count("requests to gather", len(bundle.requests), limits.GATHERED_REQUESTS)
    requests = []
    for data in bundle.requests:
        if isinstance(request := parsing.parse(kind, data), TasukiError):
            raise request
        requests.append(request)
    return requests
