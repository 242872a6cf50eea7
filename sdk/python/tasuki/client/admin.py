"""`client.admin`: what operators ask and do."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from tasuki.client.operations import Operations
from tasuki.client.status import RelayStatus, relay_status


class Admin:
    def __init__(self, operations: Callable[[], Operations]) -> None:
        self._operations = operations

    async def describe_relay(self, relay: str) -> RelayStatus:
        """Each node's counters, and which Cells are retrying, held or blocked, and why."""
        return relay_status(await self._operations().describe(relay))

    async def release_cell(self, relay: str, node: str, key: object = None, *, skip: bool = False) -> None:
        """Let a held Cell try its input again, or with `skip`, make that input a dead letter and go on."""
        await self._operations().release(relay, node, key, skip)

    async def drop_dead_letters(self, relay: str, ids: Iterable[int] | None = None) -> int:
        """Delete dead letters, by default all. Returns how many."""
        return await self._operations().resolve_dead_letters(relay, ids, drop=True)

    async def drop_node(self, relay: str, node: str) -> None:
        """Delete a node's Cells, waiting inputs and dead letters, for good. The node stays in the graph."""
        await self._operations().drop_node(relay, node)


class SyncAdmin:
    """`Admin`'s methods, blocking."""

    def __init__(self, do: Callable[[Callable[[Admin], Awaitable[Any]]], Any]) -> None:
        self._do = do

    def describe_relay(self, relay: str) -> RelayStatus:
        status: RelayStatus = self._do(lambda admin: admin.describe_relay(relay))
        return status

    def release_cell(self, relay: str, node: str, key: object = None, *, skip: bool = False) -> None:
        self._do(lambda admin: admin.release_cell(relay, node, key, skip=skip))

    def drop_dead_letters(self, relay: str, ids: Iterable[int] | None = None) -> int:
        chosen = None if ids is None else list(ids)
        return int(self._do(lambda admin: admin.drop_dead_letters(relay, chosen)))

    def drop_node(self, relay: str, node: str) -> None:
        self._do(lambda admin: admin.drop_node(relay, node))
