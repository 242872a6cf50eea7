"""This controller's channels to the others."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from google.protobuf import message_factory
from google.protobuf.message import Message

from tasuki_controller.gateway.methods import BY_REQUEST, path_of
from tasuki_proto import transport
from tasuki_proto.sharding import SHARD_HEADER
from tasuki_proto.targets import Target

# With UNAVAILABLE: the request did not reach the shard.
UNTOUCHED_TRAILER = "tasuki-untouched"
# A channel reads its certificates only when it is made, so one that keeps failing is made again.
_REMAKE_SECONDS = 5


class Lost(Exception):
    """The shard is not where it was looked for, or no longer is. The text says how that showed."""

    def __init__(self, reason: str, *, in_doubt: bool) -> None:
        super().__init__(reason)
        # Whether the request may have reached it.
        self.in_doubt = in_doubt


class Peers:
    def __init__(self, target: Callable[[str], Target]) -> None:
        self._target = target
        # With when each was made.
        self._channels: dict[str, tuple[grpc.aio.Channel, float]] = {}

    @contextmanager
    def call(self, address: str, index: int, kind: type[Message], *request: Message) -> Iterator[Any]:
        """The RPC that takes a `kind`, to one shard. The block raises `TasukiError` or `Lost` if that fails."""
        if address not in self._channels:
            self._channels[address] = transport.open_channel(self._target(address)), time.monotonic()
        channel, method = self._channels[address][0], BY_REQUEST[kind]
        if channel.get_state(try_to_connect=True) != grpc.ChannelConnectivity.READY:
            raise Lost(f"its owner, {address}, is down or does not match --advertise and --ca", in_doubt=False)
        shape = "_".join("stream" if it else "unary" for it in (method.client_streaming, method.server_streaming))
        parse = message_factory.GetMessageClass(method.output_type).FromString
        start = getattr(channel, shape)(path_of(method), kind.SerializeToString, parse)
        call = start(*request, metadata=((SHARD_HEADER, str(index)),))
        try:
            yield call
        except grpc.aio.AioRpcError as error:
            in_doubt = not (error.trailing_metadata() or grpc.aio.Metadata()).get(UNTOUCHED_TRAILER)
            raise transport.rpc_error(error) or Lost(f"{address} said: {error.details()}", in_doubt=in_doubt) from None
        except asyncio.InvalidStateError:
            raise Lost(f"{address} ended the stream", in_doubt=True) from None
        finally:
            call.cancel()

    async def keep_only(self, addresses: Collection[object]) -> None:
        for address, (channel, made_at) in list(self._channels.items()):
            is_failing = channel.get_state() == grpc.ChannelConnectivity.TRANSIENT_FAILURE
            if address not in addresses or (is_failing and time.monotonic() > made_at + _REMAKE_SECONDS):
                del self._channels[address]
                await channel.close()
