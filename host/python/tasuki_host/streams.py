"""A host's stream to the owner of one shard, opened again whenever it ends."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

import grpc

from tasuki_host.attachment import Attachment
from tasuki_proto import parts, transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.owners import Link, Owners
from tasuki_proto.sharding import SHARD_HEADER
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_proto.window import Window
from tasuki_proto.wire import from_wire

# It takes requests encoded, since their size decides how they are sent.
Call = grpc.aio.StreamStreamCall[bytes, pb.AttachResponse]

_ATTACH = "/tasuki.v1.HostService/Attach"
# How long it may take to find a controller before that is logged.
_QUIET_SECONDS = 0.5

log = logging.getLogger("tasuki.host")


class Hosting(Protocol):
    """What a host's streams share."""

    stopping: asyncio.Event
    in_grace: bool

    def attach(self, stream: "Stream") -> Attachment: ...

    def received(self, response: pb.AttachResponse) -> None: ...

    def detaching(self, stream: "Stream") -> None: ...


async def reach(owners: Owners, shard: int | None, stopping: asyncio.Event, slow: Callable[[], None]) -> Link | None:
    """`None` if the host is stopping. `slow` is called if there is a wait."""
    timer = asyncio.get_running_loop().call_later(_QUIET_SECONDS, slow)
    try:
        while not (stopping.is_set() or owners.ready(shard)):
            await transport.first_to_end(*map(asyncio.create_task, (owners.reach(shard), stopping.wait())))
    finally:
        timer.cancel()
    return None if stopping.is_set() else owners.ready(shard)


def report_absence(place: str, cause: str = "no answer") -> None:
    log.warning("no controller at %s (%s); trying again until there is", place, cause)


class Stream:
    def __init__(self, host: Hosting, owners: Owners, shard: int, hello: pb.Hello) -> None:
        self._host, self._owners, self.shard, self._hello = host, owners, shard, hello
        self.attachment: Attachment | None = None
        self.writable = asyncio.Event()
        self.is_checking = self.is_checked = self.was_welcomed = False
        self._has_reported = False
        self._place = ""
        self._delays = owners.delays()

    async def check(self) -> None:
        """Returns once the shard has said that it would take the registration. Raises if it would not."""
        await self._repeat(self._check, until=lambda: self.is_checked)

    async def stay_attached(self) -> None:
        """Returns when the host has drained. Raises if the shard refuses it."""
        await self._repeat(self._serve, until=self._host.stopping.is_set)

    async def _repeat(self, talk: Callable[[Call], Awaitable[None]], until: Callable[[], bool]) -> None:
        owners, stopping = self._owners, self._host.stopping
        while link := await reach(owners, self.shard, stopping, lambda: self._report(owners.place(self.shard))):
            # By the time that the stream has ended, the map may name its successor.
            self._place, cause = owners.place(self.shard), "the connection ended"
            try:
                await transport.converse(self._open(link, talk))
            except grpc.aio.AioRpcError as error:
                if (refusal := transport.rpc_error(error)) and refusal.code.startswith("access."):
                    raise refusal from None
                cause = str(error.details()) if link.is_up else "the connection failed"
            except TasukiError as error:
                if error.code.startswith("topology."):
                    raise
                cause = str(error)
            if until():
                return
            self._report(self._place, cause)
            owners.lost(link, self.shard)
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), next(self._delays))

    def _report(self, place: str, cause: str = "no answer") -> None:
        if not self._has_reported:
            self._has_reported = True
            report_absence(place, cause)

    async def _open(self, link: Link, talk: Callable[[Call], Awaitable[None]]) -> None:
        metadata, parse = ((SHARD_HEADER, str(self.shard)),), pb.AttachResponse.FromString
        call: Call = link.channel.stream_stream(_ATTACH, response_deserializer=parse)(metadata=metadata)
        try:
            await transport.admitted(call)
            await talk(call)
        finally:
            call.cancel()

    async def _check(self, call: Call) -> None:
        request = pb.AttachRequest(hello=self._hello)
        request.hello.check_only = self.is_checking = True
        try:
            await call.write(request.SerializeToString())
            if isinstance(response := await call.read(), pb.AttachResponse):
                if response.HasField("error"):
                    raise from_wire(response.error)
                self.is_checked = True
        finally:
            self.is_checking = False

    async def _serve(self, call: Call) -> None:
        attachment = self.attachment = self._host.attach(self)
        try:
            await call.write(pb.AttachRequest(hello=self._hello).SerializeToString())
            window = Window()
            tasks = (asyncio.create_task(job(call, attachment, window)) for job in (self._read, self._write))
            await transport.first_to_end(*tasks)
        finally:
            self._host.detaching(self)
            attachment.cancel()
            self.attachment = None

    async def _read(self, call: Call, attachment: Attachment, window: Window) -> None:
        host = self._host
        while isinstance(response := await call.read(), pb.AttachResponse):
            attachment.receive(response)
            if response.HasField("welcome"):
                log.info("host %s is attached to %s", self._hello.name, self._place)
                self.was_welcomed, self._has_reported, self._delays = True, False, self._owners.delays()
            host.received(response)
            if window.hear(response.heard) or response.inspects or host.stopping.is_set():
                self.writable.set()

    async def _write(self, call: Call, attachment: Attachment, window: Window) -> None:
        host, now, draining = self._host, asyncio.get_running_loop().time, False
        while not draining or (attachment.is_busy and host.in_grace):
            await self.writable.wait()
            self.writable.clear()
            if host.stopping.is_set() and not draining:
                draining = True
                attachment.drain()
            while (draining or not window.is_full) and (request := attachment.take(now())):
                request.asks_heard = window.send()
                for data in parts.encoded(request):
                    await call.write(data)
        # The controller ends the stream once it has read all this, and that ends `_read`.
        await call.done_writing()
        await asyncio.Future()
