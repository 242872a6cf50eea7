"""As much of a gRPC channel as the generated stubs, the client and the host use, leading to a virtual controller."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NoReturn, TypeVar, cast

import grpc
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import Message

from tasuki_proto import transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.parts import Joiner
from tasuki_proto.v1 import cluster_pb2
from tasuki_proto.v1.host_pb2 import AttachRequest
from tasuki_proto.wire import to_wire
from tasuki_testkit.harness.controller import VirtualController

M = TypeVar("M", bound=Message)


def open_channel(controller: VirtualController) -> grpc.aio.Channel:
    return cast(grpc.aio.Channel, _Channel(controller))


class _Channel:
    def __init__(self, controller: VirtualController) -> None:
        self._controller = controller

    def unary_unary(self, path: str, **_: object) -> Callable[..., Awaitable[Message]]:
        if path.endswith("/GetCluster"):
            return lambda request, **_: asyncio.sleep(0, cluster_pb2.GetClusterResponse())
        return lambda request: self._controller.ask(_copy(request))

    def unary_stream(self, path: str, **_: object) -> Callable[[Message], NoReturn]:
        def backup(request: Message) -> NoReturn:
            raise TasukiError("backup.failed", "a Harness has no files to back up. Use a real controller.")

        return backup

    def stream_stream(self, path: str, **_: object) -> Callable[..., "_Stream"]:
        method = descriptor_pool.Default().FindMethodByName(path[1:].replace("/", "."))
        return partial(_Stream, self._controller, message_factory.GetMessageClass(method.output_type))

    def get_state(self) -> grpc.ChannelConnectivity:
        return grpc.ChannelConnectivity.READY

    async def close(self) -> None:
        pass


class _Stream:
    def __init__(self, controller: VirtualController, response: Callable[..., Message], **_: object) -> None:
        self._controller, self._response = controller, response
        self._inbound: asyncio.Queue[Any] = asyncio.Queue()
        self._peer, self._joiner = controller.connect(self._deliver), Joiner()

    def _deliver(self, message: Message | TasukiError) -> None:
        if isinstance(message, TasukiError):
            self._inbound.put_nowait(self._response(error=to_wire(message)))
            self.cancel()
        else:
            self._inbound.put_nowait(message)

    async def initial_metadata(self) -> dict[str, str]:
        return {transport.ADMITTED_HEADER: "1"}

    async def read(self) -> Any:
        return await self._inbound.get()

    async def write(self, request: Message | bytes) -> None:
        if isinstance(request, Message):
            self._controller.post(self._peer, request)
        # A host encodes its own.
        elif not (decoded := AttachRequest.FromString(request)).HasField("part"):
            await self.write(decoded)
        elif whole := self._joiner.add(decoded.part):
            await self.write(bytes(whole))

    async def done_writing(self) -> None:
        self.cancel()

    def cancel(self) -> None:
        self._controller.disconnect(self._peer)
        self._inbound.put_nowait(grpc.aio.EOF)


def _copy(request: M) -> M:
    """The core may keep or alter a request, and the client uses it again for the next page."""
    return request.FromString(request.SerializeToString())
