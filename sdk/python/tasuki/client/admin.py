"""`client.admin`: what operators ask and do."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from datetime import datetime
from typing import Literal, TypeVar

from tasuki.client import blocking
from tasuki.client.operations import Operations
from tasuki.client.outcomes import RunStatus, RunSummary
from tasuki.client.routes import build
from tasuki.client.status import KindStatus, RelayStatus, Schedule, relay_status
from tasuki.tasks.kinds import prepare_start
from tasuki.tasks.task import Task
from tasuki.values import encode
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2

T = TypeVar("T")
Missed = Literal["latest", "all", "skip"]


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

    async def kinds(self) -> dict[str, KindStatus]:
        """Every kind of task that a host has registered, with how many of its tasks have each status."""
        return await self._operations().tasks.kinds()

    async def retry_task(self, id: str) -> None:
        """Let a blocked task try again."""
        await self._operations().tasks.retry(id)

    async def delete_conversation(self, conversation: str) -> None:
        """Delete the entries and state of a conversation whose tasks have all ended, for good."""
        await self._operations().tasks.delete_conversation(conversation)

    async def add_schedule(
        self,
        name: str,
        cron: str,
        *,
        kind: type[Task] | str | None = None,
        relay: str | None = None,
        input: object = None,
        timezone: str = "UTC",
        conversation: str | None = None,
        missed: Missed = "latest",
    ) -> None:
        """Start a task of this kind, or send the relay an input, at each tick. The same name replaces a schedule.

        Of the ticks that pass while the controller is down, `missed` runs the latest, all, or with "skip", none.
        """
        if (kind is None) == (relay is None):
            raise TasukiError("schedule.invalid", "a schedule takes either kind= or relay=.")
        target: dict[str, object]
        if kind is None:
            target, body = {"relay": relay}, encode(input)
        else:
            kind_name, version, body, _ = prepare_start(kind, input)
            target = {"kind": kind_name, "version": version}
        when = {"cron": cron, "timezone": timezone, "missed": missed}
        schedule = build(admin_pb2.Schedule, name=name, json=body.decode(), conversation=conversation, **when, **target)
        await self._operations().tasks.add_schedule(schedule)

    async def schedules(self) -> list[Schedule]:
        return await self._operations().tasks.schedules()

    async def next_ticks(self, name: str, count: int = 5) -> list[datetime]:
        """When a schedule will tick, in UTC."""
        return await self._operations().tasks.next_ticks(name, count)

    async def remove_schedule(self, name: str) -> None:
        """What it has started goes on."""
        await self._operations().tasks.remove_schedule(name)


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

    def kinds(self) -> dict[str, KindStatus]:
        return self._do(lambda admin: admin.kinds())

    def retry_task(self, id: str) -> None:
        self._do(lambda admin: admin.retry_task(id))

    def delete_conversation(self, conversation: str) -> None:
        self._do(lambda admin: admin.delete_conversation(conversation))

    def add_schedule(
        self,
        name: str,
        cron: str,
        *,
        kind: type[Task] | str | None = None,
        relay: str | None = None,
        input: object = None,
        timezone: str = "UTC",
        conversation: str | None = None,
        missed: Missed = "latest",
    ) -> None:
        self._do(
            lambda admin: admin.add_schedule(
                name,
                cron,
                kind=kind,
                relay=relay,
                input=input,
                timezone=timezone,
                conversation=conversation,
                missed=missed,
            )
        )

    def schedules(self) -> list[Schedule]:
        return self._do(lambda admin: admin.schedules())

    def next_ticks(self, name: str, count: int = 5) -> list[datetime]:
        return self._do(lambda admin: admin.next_ticks(name, count))

    def remove_schedule(self, name: str) -> None:
        self._do(lambda admin: admin.remove_schedule(name))
