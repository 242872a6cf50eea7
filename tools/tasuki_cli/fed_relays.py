"""The relays that a load's tasks have fed: `tasuki run` drains them, or says what keeps it from that."""

import asyncio

from tasuki import Client
from tasuki_cli import casualties

_POLL_SECONDS = 0.05

# By relay: how many inputs have settled, and how many are waiting.
Traffic = dict[str, tuple[int, int]]


class FedRelays:
    def __init__(self, client: Client, loaded: str) -> None:
        """Tasks may feed the `loaded` relay too, but the load itself reports on that one."""
        self._admin, self._operations, self._loaded = client.admin, client.operations, loaded
        self._before: Traffic = {}

    async def traffic(self) -> Traffic:
        return {relay.name: (relay.settled, relay.backlog) async for relay in self._admin.relays()}

    async def mark(self) -> None:
        self._before = await self.traffic()

    async def drain(self, traffic: Traffic) -> None:
        for relay, (settled, backlog) in traffic.items():
            if backlog or settled != self._before.get(relay, (0, 0))[0]:
                await self._drain_unless_stalled(relay)

    async def _drain_unless_stalled(self, relay: str) -> None:
        draining = asyncio.create_task(self._operations.drain(relay))
        try:
            while not (draining.done() or casualties.obstacles(await self._operations.describe(relay))):
                await asyncio.wait([draining], timeout=_POLL_SECONDS)
            if draining.done():
                draining.result()
        finally:
            draining.cancel()

    async def stalls(self) -> list[str]:
        """Ask while the host is still there, as afterwards no node is served."""
        lines = []
        async for relay in self._admin.relays():
            if relay.name != self._loaded and (relay.settled, relay.backlog) != self._before.get(relay.name, (0, 0)):
                obstacles = casualties.obstacles(await self._operations.describe(relay.name))
                lines += [f"{relay.name}: {obstacle}" for obstacle in obstacles]
        return lines
