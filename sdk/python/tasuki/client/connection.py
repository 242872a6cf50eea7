"""One client's link to the controller: the session stream and unary requests, both of which outlast restarts.

Everything here runs on the event loop that first used it.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from tasuki.client.deadlines import Deadlines
from tasuki.client.outbox import Outbox, Route, Submit, Waiter
from tasuki_proto import handshakes, transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.targets import Target
from tasuki_proto.v1 import admin_pb2_grpc, client_pb2_grpc
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.wire import from_wire

Q = TypeVar("Q", bound=Message)
A = TypeVar("A")
Stream = grpc.aio.StreamStreamCall[pb.SessionRequest, pb.SessionResponse]

# What a broken connection looks like.
_TRANSIENT = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN}
_CLOSE_SECONDS = 1.0


class Connection:
    def __init__(self, target: Target, connect_seconds: float, reconnect_seconds: float) -> None:
        self.loop = asyncio.get_running_loop()
        self._target, self._address = target, target.address
        self._patience_seconds, self._reconnect_seconds = connect_seconds, reconnect_seconds
        self._channel = self._open_channel()
        self.client = client_pb2_grpc.ClientServiceStub(self._channel)
        self.admin = admin_pb2_grpc.AdminServiceStub(self._channel)
        self._outbox = Outbox(secrets.token_bytes(16))
        self._deadlines = Deadlines(self.loop)
        self._started: list[Submit] = []
        self._writable = asyncio.Event()
        self._session: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._connecting: asyncio.Task[None] | None = None
        self._closed = self._was_reached = False

    def _open_channel(self) -> grpc.aio.Channel:
        return transport.open_channel(self._target)

    def time_limit(self, route: Route, id: str, seconds: float | None) -> AbstractAsyncContextManager[object]:
        """Bounds a wait for the outcome of `id`. The test kit has its own, on its own clock."""
        return asyncio.timeout(seconds)

    def submit(self, route: Route, body: bytes, id: str, waiter: Waiter, traceparent: str = "") -> None:
        if submit := self._outbox.add(route, body, id, waiter, traceparent):
            if not self._started:
                self.loop.call_soon(self._start_clocks)
            self._started.append(submit)
            self._flush()

    def submit_many(
        self,
        relay: str,
        bodies: list[bytes],
        ids: list[str],
        source: pb.Source | None,
        traceparents: dict[int, str] | None = None,
    ) -> asyncio.Future[None]:
        accepted = self.loop.create_future()
        self._outbox.add_many(relay, bodies, ids, source, accepted, traceparents)
        self._flush()
        return accepted

    def _start_clocks(self) -> None:
        # A submit's timeout starts once nothing more can join it, so no call times out early.
        self._outbox.seal()
        for submit in self._started:
            if (timeout := submit.route[3]) is not None:
                self._deadlines.watch(submit, timeout)
        self._started.clear()

    def _flush(self) -> None:
        if self._closed:
            self._outbox.fail_all(closed())
        elif self._session is None or self._session.done():
            self._session = self.spawn(self._keep_session())
        self._writable.set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a task that ends when the connection closes, if not before."""
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _keep_session(self) -> None:
        """Stream, and stream again, for as long as there is something to resolve."""
        delays = transport.reconnect_delays()
        try:
            while self._outbox and not self._closed:
                await self._reach()
                stream = self.client.Session()
                try:
                    await transport.admitted(stream)
                    await stream.write(self._outbox.opening())
                    await transport.first_to_end(self.spawn(self._read(stream)), self.spawn(self._write(stream)))
                except grpc.aio.AioRpcError as error:
                    self._raise_if_final(error)
                except asyncio.InvalidStateError:
                    pass  # The stream ended before a write.
                finally:
                    stream.cancel()
                    was_connected, self._outbox.connected = self._outbox.connected, False
                if not self._closed:
                    delays = transport.reconnect_delays() if was_connected else delays
                    await asyncio.sleep(next(delays))
        except TasukiError as error:
            self._outbox.fail_all(error)

    async def _read(self, stream: Stream) -> None:
        while isinstance(response := await stream.read(), pb.SessionResponse):
            # The opening of a stream that was given up can arrive after that of its successor.
            if response.error.code == "session.replaced":
                return
            if response.HasField("error"):
                raise from_wire(response.error)
            self._outbox.receive(response)
            if response.HasField("welcome"):
                self._writable.set()

    async def _write(self, stream: Stream) -> None:
        while True:
            await self._writable.wait()
            self._writable.clear()
            while request := self._outbox.take():
                await stream.write(request)
            if self._closed:
                await stream.write(pb.SessionRequest(close=True))

    async def ask(self, method: Callable[[Q], Awaitable[A]], request: Q) -> A:
        """Make a request that is safe to repeat."""
        delays = transport.reconnect_delays()
        while True:
            try:
                await self._reach()
                return await method(request)
            except grpc.aio.AioRpcError as error:
                self._raise_if_final(error)
            except (asyncio.CancelledError, grpc.aio.UsageError):
                # Closing the channel cancels its requests, which is not a cancellation of the caller.
                task = asyncio.current_task()
                if self._closed and task and not task.cancelling():
                    raise closed() from None
                raise
            await asyncio.sleep(next(delays))

    async def _reach(self) -> None:
        if self._closed:
            raise closed()
        if self._channel.get_state() != grpc.ChannelConnectivity.READY:
            if self._connecting is None or self._connecting.done():
                self._connecting = self.spawn(self._connect())
                # All who were waiting for it may have given up.
                self._connecting.add_done_callback(lambda task: task.cancelled() or task.exception())
            try:
                async with asyncio.timeout(self._patience_seconds):
                    await asyncio.shield(self._connecting)
            except TimeoutError:
                raise TasukiError(
                    "controller.unavailable",
                    f"no controller answered at {self._address} for {self._patience_seconds:g} s. Start one with "
                    "`tasuki controller`, or set TASUKI_CONTROLLER. An input on its way may have been accepted.",
                ) from None
        self._patience_seconds, self._was_reached = self._reconnect_seconds, True

    async def _connect(self) -> None:
        watch = handshakes.watch(self._channel, self._target, lambda: self._was_reached)
        await transport.first_to_end(*map(asyncio.create_task, (self._channel.channel_ready(), watch)))

    def _raise_if_final(self, error: grpc.aio.AioRpcError) -> None:
        if refusal := transport.rpc_error(error):
            raise refusal from None
        if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
            raise TasukiError("limit.exceeded", f"the request is too large ({error.details()}). Split it.") from None
        if error.code() not in _TRANSIENT:
            message = f"{self._address} answered {error.code().name}: {error.details()}. Is it a Tasuki controller?"
            raise TasukiError("controller.unavailable", message) from None

    async def close(self) -> None:
        self._closed = True
        self._outbox.fail_all(closed())
        if self._session and self._outbox.connected:
            # Let the controller forget the session now instead of in a day.
            self._writable.set()
            await asyncio.wait([self._session], timeout=_CLOSE_SECONDS)
        for task in list(self._tasks):
            task.cancel()
            with suppress(asyncio.CancelledError, Exception):
                await task
        await self._channel.close()


def closed() -> TasukiError:
    return TasukiError("client.closed", "the client is closed. An input that was on its way may have been accepted.")
