"""A controller, a host and a client's connection on the running event loop: started, crashed and stopped together."""

import asyncio

import grpc

from tasuki import App
from tasuki.client.session import closed
from tasuki_host.host import Host, HostOptions
from tasuki_proto.targets import NO_CREDENTIALS, Target
from tasuki_testkit.harness import channel
from tasuki_testkit.harness.activity import Activity
from tasuki_testkit.harness.connection import ADDRESS, VirtualConnection
from tasuki_testkit.harness.controller import VirtualController


class _VirtualHost(Host):
    def __init__(self, app: App, controller: VirtualController) -> None:
        super().__init__(app, ADDRESS, HostOptions(name=ADDRESS), **NO_CREDENTIALS)
        self._controller = controller

    def _open_channel(self, target: Target) -> grpc.aio.Channel:
        return channel.open_channel(self._controller)


class Rig:
    def __init__(self, app: App, now_ms: int, patience_seconds: float) -> None:
        self._app = app
        self.controller = VirtualController(now_ms)
        self._activity = Activity(self.controller, patience_seconds)
        self.connection = VirtualConnection(self.controller, self._activity)
        self.timekeeper = self.connection.timekeeper
        self._hosting: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._activity.disregard({task for task in asyncio.all_tasks() if task is not asyncio.current_task()})
        try:
            await self._start_host()
        except BaseException:
            await self.close()
            raise

    async def crash(self, app: App | None) -> None:
        async with self.timekeeper.pause:
            self._app = app or self._app
            # First, so that nothing that the host does as it stops is heard.
            self.controller.crash()
            try:
                await self._stop_host()
            finally:
                await self.connection.reconnect()
            await self._start_host()
            self._activity.note_test_acted()

    async def close(self) -> None:
        try:
            await self.connection.operations.close()
        finally:
            await self.timekeeper.close(closed())
            await self._stop_host()

    async def _start_host(self) -> None:
        """Raises what `setup` raised, or what refused the registration."""
        host, before = _VirtualHost(self._app, self.controller), asyncio.all_tasks()
        hosting = self._hosting = asyncio.create_task(host.run())
        registered = asyncio.create_task(host.registered.wait())
        try:
            await asyncio.wait([hosting, registered], return_when=asyncio.FIRST_COMPLETED)
        finally:
            registered.cancel()
        self._activity.disregard(asyncio.all_tasks() - before)
        if hosting.done():
            await self._stop_host()

    async def _stop_host(self) -> None:
        """Cancels the handlers that are running. Raises what `teardown` raised, or what had already ended the host."""
        hosting, self._hosting = self._hosting, None
        if hosting:
            hosting.cancel()
            await asyncio.wait([hosting])
            if not hosting.cancelled():
                hosting.result()
