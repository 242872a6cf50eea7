"""A real controller, hosts and a client, over gRPC and RocksDB, inside the test's own process."""

import asyncio
from contextlib import AsyncExitStack, ExitStack, contextmanager

import pytest

from support.ports import held_address
from tasuki import Client, TasukiError
from tasuki_controller import server
from tasuki_host import Host, HostOptions


class Embedded:
    def __init__(self, directory):
        self.directory = directory
        self.address = "127.0.0.1:0"
        # Set it before starting, to serve HTTP too.
        self.http_address = None
        self.tuning = None
        # Set these before starting, for TLS or tokens. The second is for its client and its hosts.
        self.access, self.credentials = None, {}
        self.client = None
        self._controller = None
        self._hosts = {}
        self._ports = ExitStack()

    async def start(self, *apps, tuning=None):
        """Start the controller and a host for each app. Returns the client."""
        self.tuning = tuning
        await self.start_controller()
        self.client = Client(self.address, **self.credentials)
        for app in apps:
            await self.add_host(app)
        return self.client

    async def start_controller(self):
        self._controller = AsyncExitStack()
        self.address, self.http_address = map(self._held, (self.address, self.http_address))
        serving = server.serve(
            self.directory, self.address, http=self.http_address, tuning=self.tuning, access=self.access
        )
        self.controller = await self._controller.enter_async_context(serving)

    def _held(self, address):
        host, _, port = (address or "").partition(":")
        return self._ports.enter_context(held_address(host)) if port == "0" else address

    async def stop_controller(self):
        await self._controller.aclose()

    async def restart(self, *apps):
        """Stop everything, so that all state must come from storage, and start again with these hosts."""
        await self.stop_hosts()
        await self.stop_controller()
        await self.start_controller()
        for app in apps:
            await self.add_host(app)

    async def add_host(self, app, **options):
        """Returns once it is registered, or raises what refused it."""
        host = Host(app, self.address, HostOptions(**{"grace_seconds": 0.2} | options), **self.credentials)
        running = self._hosts[host] = asyncio.create_task(host.run())
        registered = asyncio.create_task(host.registered.wait())
        await asyncio.wait([running, registered], return_when=asyncio.FIRST_COMPLETED)
        registered.cancel()
        if running.done():
            await self._hosts.pop(host)
        return host

    async def stop_host(self, host):
        host.stop()
        await self._hosts.pop(host)

    async def kill_host(self, host):
        """Its stream ends with no drain, as when its process dies."""
        running = self._hosts.pop(host)
        running.cancel()
        await asyncio.wait([running])

    async def stop_hosts(self):
        await asyncio.gather(*map(self.stop_host, list(self._hosts)))

    async def close(self):
        if self.client:
            await self.client.close()
            await self.stop_hosts()
            await self.stop_controller()
        self._ports.close()


async def collect(items):
    return [item async for item in items]


async def eventually(probe, seconds=20):
    """Wait until an async probe gives something true, and return that."""
    async with asyncio.timeout(seconds):
        while not (result := await probe()):
            await asyncio.sleep(0.01)
    return result


@contextmanager
def refused(code, *words):
    """Expect a `TasukiError` with this code, whose message has all these words."""
    with pytest.raises(TasukiError) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    assert all(word in caught.value.message for word in words), caught.value


async def values_of(client, relay, output="out", **options):
    """What is on an output once the relay has drained."""
    await client.drain(relay)
    return [record.value async for record in client.read(relay, output, **options)]


async def dead_letters_of(client, relay):
    await client.drain(relay)
    return await collect(client.dead_letters(relay))


async def states_of(client, relay, node):
    await client.drain(relay)
    return {cell.key: cell.state async for cell in client.cells(relay, node)}
