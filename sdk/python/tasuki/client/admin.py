"""`client.admin`: what operators ask and do."""

from collections.abc import AsyncIterator, Callable, Iterable
from datetime import datetime
from os import PathLike
from typing import Any, Literal

from tasuki.client import backups, messages
from tasuki.client.operations import Operations, key_text
from tasuki.client.outcomes import RunStatus, RunSummary
from tasuki.client.results import DeadLetter
from tasuki.client.routes import build
from tasuki.client.status import (
    CellHistory,
    CellStatus,
    CellSummary,
    ClusterStatus,
    Finding,
    HostStatus,
    KindStatus,
    RelayStatus,
    RelaySummary,
    ReturnedLetter,
    Schedule,
    Status,
    TaskSummary,
    TaskTree,
    cluster_status,
    kind_statuses,
    relay_status,
)
from tasuki.tasks.kinds import prepare_start
from tasuki.tasks.records import TaskStatus
from tasuki.tasks.task import Task
from tasuki.values import encode
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2, cluster_pb2

Missed = Literal["latest", "all", "skip"]

_LETTERS_PER_REQUEST = 1000


class Admin:
    def __init__(self, operations: Callable[[], Operations]) -> None:
        self._operations = operations

    async def _ask(self, method: str, /, **fields: object) -> Any:
        connection, request = self._operations().connection, build(getattr(admin_pb2, f"{method}Request"), **fields)
        return await connection.ask(getattr(connection.admin, method), request)

    async def status(self) -> Status:
        """The whole controller at a glance, with what needs attention."""
        response = await self._ask("GetStatus")
        return messages.read(Status, response, store_id=response.shard.store_id, kinds=kind_statuses(response.kinds))

    async def why(self, target: str) -> list[Finding]:
        """Why `RELAY`, `RELAY/NODE`, `RELAY/NODE/KEY`, `RELAY/RUN`, a kind or a task is not moving, and what to do."""
        return [messages.read(Finding, each) for each in (await self._ask("Explain", target=target)).findings]

    async def cluster(self) -> ClusterStatus:
        """The controllers, and who owns and follows each shard."""
        connection = self._operations().connection
        return cluster_status(await connection.ask(connection.cluster.GetCluster, cluster_pb2.GetClusterRequest()))

    async def returned_letters(self, *, after: str | None = None, page_size: int = 0) -> AsyncIterator[ReturnedLetter]:
        """What commits did to other shards and could not be done there, in order of id."""
        while True:
            page = await self._ask("ListReturnedLetters", after=after, limit=page_size)
            for letter in page.letters:
                yield messages.read(ReturnedLetter, letter)
            if not (after := page.next):
                return

    async def retry_returned_letters(self, ids: Iterable[str]) -> int:
        """Send returned letters again. One that fails again comes back under a new id. Returns how many there were."""
        return await self._resolve_letters(list(ids), retry=True)

    async def drop_returned_letters(self, ids: Iterable[str]) -> int:
        """Delete returned letters, for good. Returns how many there were."""
        return await self._resolve_letters(list(ids), retry=False)

    async def _resolve_letters(self, ids: list[str], *, retry: bool) -> int:
        pages = (ids[start : start + _LETTERS_PER_REQUEST] for start in range(0, len(ids), _LETTERS_PER_REQUEST))
        return sum([int((await self._ask("ResolveReturnedLetters", ids=page, retry=retry)).resolved) for page in pages])

    async def hosts(self) -> list[HostStatus]:
        return [messages.read(HostStatus, host) for host in (await self._ask("ListHosts")).hosts]

    async def drain_host(self, host: str) -> None:
        """Have the host with this id or name finish what it is running, and exit."""
        await self._ask("DrainHost", host=host)

    async def backup(self, path: str | PathLike[str]) -> backups.Backup:
        """Save all that the controller has acknowledged to a new file on this machine, or to one in a directory."""
        return await backups.save(self._operations().connection, path)

    async def relays(self, *, after: str | None = None, page_size: int = 0) -> AsyncIterator[RelaySummary]:
        """Every relay instance, in order of name."""
        while True:
            page = await self._ask("ListRelays", after=after, limit=page_size)
            for relay in page.relays:
                yield messages.read(RelaySummary, relay)
            if not (after := page.next):
                return

    async def pause_relay(self, relay: str) -> None:
        """Run no more of its inputs and timers. It accepts input meanwhile."""
        await self._ask("PauseRelay", relay=relay, paused=True)

    async def resume_relay(self, relay: str) -> None:
        await self._ask("PauseRelay", relay=relay, paused=False)

    async def compact_relay(self, relay: str, node: str | None = None) -> int:
        """Replace the logs of its Cells with snapshots, which ends their history. Returns how many."""
        total = 0
        for name in (await self.describe_relay(relay)).nodes if node is None else [node]:
            page = await self._ask("CompactNode", relay=relay, node=name)
            total += page.compacted
            while page.HasField("next"):
                page = await self._ask("CompactNode", relay=relay, node=name, after=page.next)
                total += page.compacted
        return total

    async def drop_reader(self, relay: str, output: str, reader: str) -> None:
        """Forget a reader's cursor, so that the output can be trimmed past it."""
        await self._ask("DropReader", relay=relay, output=output, reader=reader)

    async def delete_relay(self, relay: str) -> None:
        """Delete a relay instance with its Cells, inputs, outputs, dead letters and runs, for good."""
        await self._ask("DeleteRelay", relay=relay)

    async def cells(
        self,
        relay: str,
        node: str,
        *,
        prefix: str = "",
        status: str | None = None,
        after: str | None = None,
        page_size: int = 0,
    ) -> AsyncIterator[CellSummary]:
        """A node's Cells without their states, in order of key. Needs no host."""
        filters = {"relay": relay, "node": node, "prefix": prefix, "status": status}
        while True:
            page = await self._ask("ListCells", **filters, after=after, limit=page_size)
            for cell in page.cells:
                yield messages.read(CellSummary, cell)
            if not page.HasField("next"):
                return
            after = page.next

    async def describe_cell(self, relay: str, node: str, key: object = None) -> CellStatus:
        """A Cell's timers, its next inputs, and why it is not running them. Needs no host."""
        return messages.read(CellStatus, await self._ask("DescribeCell", relay=relay, node=node, key=key_text(key)))

    async def cell_history(
        self, relay: str, node: str, key: object = None, *, seq: int | None = None, limit: int = 50
    ) -> CellHistory:
        """A Cell's state after change `seq`, by default its last, with the changes that led up to that."""
        found = await self._ask("ReadCellHistory", relay=relay, node=node, key=key_text(key), seq=seq, limit=limit)
        changes = enumerate(map(messages.json_or_text, found.changes), found.seq - len(found.changes) + 1)
        return messages.read(CellHistory, found, changes=dict(changes))

    async def delete_cell(self, relay: str, node: str, key: object = None) -> None:
        """Delete a Cell's state and timers, for good. Inputs that it still has start from the initial state."""
        await self._ask("DeleteCell", relay=relay, node=node, key=key_text(key))

    async def dead_letters(
        self, relay: str, *, after: int = 0, descending: bool = False, page_size: int = 0
    ) -> AsyncIterator[DeadLetter]:
        """As `client.dead_letters`, from any id and in either order."""
        async for page in self._operations().dead_letters(relay, after, descending=descending, limit=page_size):
            for letter in page:
                yield letter

    async def tasks(
        self,
        *,
        kind: str | None = None,
        status: TaskStatus | None = None,
        conversation: str | None = None,
        roots: bool = False,
        descending: bool = False,
        after: str | None = None,
        page_size: int = 0,
    ) -> AsyncIterator[TaskSummary]:
        """Tasks in order of id; pending and blocked ones in the order of their lines.

        With `conversation`, only the tasks that it owns and that have not ended.
        """
        filters = {"kind": kind, "status": status, "conversation": conversation, "roots": roots}
        position: dict[str, object] = {"after_id": after}
        while True:
            page = await self._ask("ListTasks", **filters, **position, descending=descending, limit=page_size)
            for task in page.tasks:
                yield messages.read(TaskSummary, task)
            if not page.next:
                return
            position = {"after": page.next}

    async def task_tree(self, id: str, *, limit: int = 200) -> TaskTree:
        """A task and what it owns, up to `limit` in all."""
        return messages.read(TaskTree, await self._ask("ReadTaskTree", id=id, limit=limit))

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

    async def runs(
        self,
        relay: str,
        status: RunStatus | None = None,
        *,
        after: str | None = None,
        descending: bool = False,
        page_size: int = 0,
    ) -> AsyncIterator[RunSummary]:
        """The runs that a steps relay keeps, in order of id."""
        async for page in self._operations().runs(relay, status, after=after, descending=descending, limit=page_size):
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

        Of the ticks that pass while the controller is down, `missed` runs the latest, or all, or with "skip", only
        one that is less than a minute late.
        """
        if (kind is None) == (relay is None):
            raise TasukiError("schedule.invalid", "a schedule takes either kind= or relay=.")
        target: dict[str, object]
        if kind is None:
            target, body = {"relay": relay}, encode(input, what="the input")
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
