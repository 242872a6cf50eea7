"""The client's connection, in memory. It tells the timekeeper of every call, and leaves timeouts to its clock."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import grpc

from tasuki.client.admin import Admin
from tasuki.client.connection import A, Connection, Q
from tasuki.client.deadlines import timed_out
from tasuki.client.operations import Operations
from tasuki.client.outbox import Route, Waiter
from tasuki_proto.targets import Target
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit.harness import channel, waits
from tasuki_testkit.harness.activity import Activity
from tasuki_testkit.harness.controller import VirtualController
from tasuki_testkit.harness.timekeeper import Timekeeper
from tasuki_testkit.harness.waits import Subject, Wait

ADDRESS = "harness"


class VirtualConnection(Connection):
    may_hold_back = False

    def __init__(self, controller: VirtualController, activity: Activity) -> None:
        self._controller, self._activity = controller, activity
        super().__init__(Target(ADDRESS), math.inf, math.inf)
        self.operations = Operations(self)
        self.timekeeper = Timekeeper(
            controller, activity, partial(waits.findings_about, Admin(lambda: self.operations))
        )

    def _open_channel(self, target: Target) -> grpc.aio.Channel:
        return channel.open_channel(self._controller)

    async def reconnect(self) -> None:
        """Give up the stream that a crash has cut, and resume the session without the usual delay."""
        [session] = self._sessions
        session.cut()
        await session.ended()
        session.flush()

    def submit(self, route: Route, body: bytes, id: str, waiter: Waiter, *rest: Any, **named: Any) -> None:
        # The ticket of a wait for an outcome is shared, and outlasts its callers, who come through `time_limit`.
        if route[0] not in (pb.VERB_WAIT_RUN, pb.VERB_WAIT_TASK):
            self._activity.note_test_acted()
            self.timekeeper.watch(self._wait(route, id, route[3], waiter))
        super().submit((*route[:3], None, *route[4:]), body, id, waiter, *rest, **named)

    def submit_many(self, relay: str, *rest: Any, **named: Any) -> asyncio.Future[None]:
        accepted = super().submit_many(relay, *rest, **named)
        self._activity.note_test_acted()
        self.timekeeper.watch(Wait(Subject("relay", relay), accepted))
        return accepted

    @asynccontextmanager
    async def time_limit(self, route: Route, id: str, seconds: float | None) -> AsyncIterator[None]:
        async with self._interruptible() as waiter:
            self.timekeeper.watch(self._wait(route, id, seconds, waiter))
            yield

    async def ask(self, method: Callable[[Q], Awaitable[A]], request: Q) -> A:
        async with self._interruptible() as waiter:
            follows = getattr(request, "wait", False)
            self.timekeeper.watch(Wait(waits.subject_of_request(request), waiter, follows=follows))
            return await super().ask(method, request)

    def _wait(self, route: Route, id: str, seconds: float | None, waiter: Waiter) -> Wait:
        wait = Wait(waits.subject_of_submit(route, id), waiter)
        if seconds is not None:
            wait.timeout = self._controller.now_ms + math.ceil(seconds * 1000), partial(timed_out, route, id, seconds)
        return wait

    @asynccontextmanager
    async def _interruptible(self) -> AsyncIterator[Waiter]:
        """Yields a future. An exception that is set on it is raised from the block."""
        waiter: asyncio.Future[None] = self.loop.create_future()

        def interrupt(_: object) -> None:
            if is_open:
                scope.reschedule(0)

        try:
            async with asyncio.timeout(None) as scope:
                is_open = True
                waiter.add_done_callback(interrupt)
                yield waiter
        except TimeoutError:
            raise waiter.exception() or TimeoutError from None
        finally:
            is_open = False
            if not waiter.cancel():
                waiter.exception()
