"""One client's link to the controllers: a session for each shard, and unary requests. Both outlast any controller.

Everything here runs on the event loop that first used it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial, partialmethod
from typing import Any, TypeVar, cast

import grpc
from google.protobuf.message import Message

from tasuki.client.attempts import Attempts, Patience
from tasuki.client.deadlines import Deadlines
from tasuki.client.dealing import Dealer
from tasuki.client.outbox import Route, Submit, Waiter
from tasuki.client.placement import Placement
from tasuki.client.session import Session, closed
from tasuki_proto import transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.owners import Link, Owners
from tasuki_proto.sharding import shard_of
from tasuki_proto.targets import Target
from tasuki_proto.v1 import admin_pb2_grpc, client_pb2_grpc, cluster_pb2, cluster_pb2_grpc
from tasuki_proto.v1 import client_pb2 as pb

Q = TypeVar("Q", bound=Message)
A = TypeVar("A")


class _Switch:
    """Stands for a channel to the stubs, whose methods then call whichever link it was last set to."""

    link: Link

    def _method(self, shape: str, path: str, **options: Any) -> Callable[..., Any]:
        def call(*arguments: Any, **more: Any) -> Any:
            methods = self.link.methods
            if path not in methods:
                methods[path] = getattr(self.link.channel, shape)(path, **options)
            return methods[path](*arguments, **more)

        return call

    unary_unary = partialmethod(_method, "unary_unary")
    unary_stream = partialmethod(_method, "unary_stream")
    stream_stream = partialmethod(_method, "stream_stream")


class Connection:
    # Whether requests may wait a few milliseconds for others. The test kit's clock would move on meanwhile.
    may_hold_back = True

    def __init__(self, target: Target, connect_seconds: float, reconnect_seconds: float) -> None:
        self.loop = asyncio.get_running_loop()
        self._owners = Owners(target, self._open_channel, self._resized, self._is_busy)
        self._attempts = partial(Attempts, self._owners, Patience(connect_seconds, reconnect_seconds))
        self._switch = _Switch()
        # Their methods are for `ask`.
        channel = cast(grpc.aio.Channel, self._switch)
        self.client = client_pb2_grpc.ClientServiceStub(channel)
        self.admin = admin_pb2_grpc.AdminServiceStub(channel)
        self.cluster = cluster_pb2_grpc.ClusterServiceStub(channel)
        # By shard. Until the map is known there is taken to be one, and operations wait in its outbox.
        self.dealer = Dealer(1)
        self._sessions = [Session(0, self._attempts, self.dealer)]
        self._placement: Placement | None = None
        self._deadlines = Deadlines(self.loop)
        self._started: list[tuple[Submit, float]] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._asking = 0
        self._closed = False

    def _open_channel(self, target: Target) -> grpc.aio.Channel:
        return transport.open_channel(target)

    def time_limit(self, route: Route, id: str, seconds: float | None) -> AbstractAsyncContextManager[object]:
        """Bounds a wait for the outcome of `id`. The test kit has its own, on its own clock."""
        return asyncio.timeout(seconds)

    def submit(self, route: Route, body: bytes, id: str, waiter: Waiter, traceparent: str = "") -> None:
        if self._placement:
            self._placement.submit(route, body, id, waiter, traceparent)
        elif submit := self._sessions[0].outbox.add(route, body, id, waiter, traceparent):
            self._begin(self._sessions[0], submit)

    def _submit_to(self, shard: int, route: Route, body: bytes, id: str, waiter: Waiter, traceparent: str) -> None:
        if submit := self._sessions[shard].outbox.add(route, body, id, waiter, traceparent):
            self._begin(self._sessions[shard], submit)

    def _begin(self, session: Session, submit: Submit) -> None:
        if (timeout := submit.route[3]) is not None:
            if not self._started or timeout < 1:
                self.loop.call_later(min(timeout, 1) / 100, self._start_clocks)
            self._started.append((submit, timeout))
        session.flush()

    def submit_many(
        self,
        relay: str,
        bodies: list[bytes],
        ids: list[str],
        source: pb.Source | None,
        traceparents: dict[int, str] | None = None,
    ) -> asyncio.Future[None]:
        accepted, session = self.loop.create_future(), self._session_of(relay)
        session.outbox.add_many(relay, bodies, ids, source, accepted, traceparents)
        session.flush()
        return accepted

    def _session_of(self, relay: str) -> Session:
        return self._sessions[shard_of(relay, len(self._sessions))]

    def _start_clocks(self) -> None:
        # A submit's timeout starts once nothing more can join it, so no call times out early.
        for session in self._sessions:
            session.outbox.seal()
        for submit, timeout in self._started:
            self._deadlines.watch(submit, timeout)
        self._started.clear()

    def _resized(self) -> None:
        """Deal out again, in order, what has not been sent. Its clocks run on."""
        if self._closed:
            return
        count, old = self._owners.count, self._sessions
        replaced = TasukiError(
            "session.expired",
            "the controller was replaced by one with another number of shards, so this input may or may not have been "
            "accepted. Sending again is safe with an id.",
        )
        if self._placement:
            self._placement.fail_all(replaced)
        self.dealer = Dealer(count)
        self._sessions = [Session(shard, self._attempts, self.dealer) for shard in range(count)]
        self._placement = Placement(count, self._submit_to, self._locate, self.spawn) if count > 1 else None
        for session in old:
            session.cut()
            for submit in session.outbox.withdraw(replaced):
                self._submit_again(submit)

    def _submit_again(self, submit: Submit) -> None:
        route, parents = submit.route, submit.traceparents or {}
        if route[0] == pb.VERB_SEND_MANY:
            session = self._session_of(route[1])
            session.outbox.add_many(route[1], submit.bodies, submit.ids, submit.source, submit.waiters[0], parents)
            session.flush()
        else:
            for at, (body, id, waiter) in enumerate(zip(submit.bodies, submit.ids, submit.waiters, strict=True)):
                self.submit(route, body, id, waiter, parents.get(at, ""))

    async def _locate(self, id: str) -> int | None:
        try:
            return (await self.ask(self.cluster.LocateTask, cluster_pb2.LocateTaskRequest(id=id))).shard
        except TasukiError as error:
            if error.code == "task.not_found":
                return None
            raise

    def _is_busy(self) -> bool:
        return bool(self._asking) or any(session.outbox for session in self._sessions)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a task that ends when the connection closes, if not before."""
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def guess_shard(self, request: Message) -> int | None:
        return self._placement.of_request(request) if self._placement else None

    async def ask(self, method: Callable[[Q], Awaitable[A]], request: Q) -> A:
        """Make a request that is safe to repeat. `method` must call a stub before it awaits anything."""
        attempts, failure = self._attempts(), cast(BaseException | None, None)
        self._asking += 1
        try:
            while not self._closed:
                # Any controller would do, but the owner saves it a hop.
                owner = self._owners.ready(self.guess_shard(request))
                link = self._switch.link = await attempts.next_link(owner)
                try:
                    return await method(request)
                except (grpc.aio.AioRpcError, grpc.aio.UsageError) as error:
                    failure = error
                except asyncio.CancelledError as error:
                    # Closing a channel cancels its requests, which is not a cancellation of the caller.
                    if cast(asyncio.Task[Any], asyncio.current_task()).cancelling():
                        raise
                    failure = error
                if not self._closed:
                    await attempts.failed(link, failure)
            raise closed()
        finally:
            self._asking -= 1

    async def close(self) -> None:
        self._closed = True
        self._owners.fail(closed())
        await asyncio.gather(*(session.close() for session in self._sessions))
        if self._placement:
            self._placement.fail_all(closed())
        for task in list(self._tasks):
            task.cancel()
            with suppress(asyncio.CancelledError, Exception):
                await task
        await self._owners.close()
