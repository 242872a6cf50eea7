"""`client.admin`: what operators ask and do."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import TypeVar

from tasuki.client import blocking
from tasuki.client.operations import Operations
from tasuki.client.outcomes import RunStatus, RunSummary
from tasuki.client.status import RelayStatus, relay_status

T = TypeVar("T")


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

    async def runs(self, relay: str, status: RunStatus | None = None) -> AsyncIterator[RunSummary]:
        """The runs that a steps relay keeps, in order of id."""
        async for page in self._operations().runs(relay, status):
            for run in page:
                yield run

    async def retry_run(self, relay: str, id: str) -> None:
        """Give a stuck run's hook a new round of attempts, with the same idempotency key."""
        await self._operations().resume_run(relay, id, skip=False)

    async def skip_run(self, relay: str, id: str) -> None:
        """Give up on a stuck run's hook, and go on with the rest of the unwind."""
        await self._operations().resume_run(relay, id, skip=True)


class SyncAdmin:
    """`Admin`'s methods, blocking."""

    def __init__(self, operations: Callable[[], Operations]) -> None:
        self._operations = operations

    def _do(self, act: Callable[[Admin], Awaitable[T]]) -> T:
        operations = self._operations()
        return blocking.wait(lambda: act(Admin(lambda: operations)))

    def describe_relay(self, relay: str) -> RelayStatus:
        return self._do(lambda admin: admin.describe_relay(relay))

    def release_cell(self, relay: str, node: str, key: object = None, *, skip: bool = False) -> None:
        self._do(lambda admin: admin.release_cell(relay, node, key, skip=skip))

    def drop_dead_letters(self, relay: str, ids: Iterable[int] | None = None) -> int:
        chosen = None if ids is None else list(ids)
        return self._do(lambda admin: admin.drop_dead_letters(relay, chosen))

    def drop_node(self, relay: str, node: str) -> None:
        self._do(lambda admin: admin.drop_node(relay, node))

    def runs(self, relay: str, status: RunStatus | None = None) -> Iterator[RunSummary]:
        return blocking.items(self._operations().runs(relay, status))

    def retry_run(self, relay: str, id: str) -> None:
        self._do(lambda admin: admin.retry_run(relay, id))

    def skip_run(self, relay: str, id: str) -> None:
        self._do(lambda admin: admin.skip_run(relay, id))
