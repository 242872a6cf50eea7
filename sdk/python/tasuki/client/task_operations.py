"""Every request about tasks, conversations and schedules that is off the hot path, written once for both clients."""

from collections.abc import AsyncGenerator
from datetime import UTC, datetime
from typing import Any

from tasuki import failure, texts, values
from tasuki.client.connection import Connection
from tasuki.client.lookups import Lookups
from tasuki.client.routes import build
from tasuki.client.status import KindStatus, Schedule, kind_statuses
from tasuki.client.waits import Waits
from tasuki.tasks.records import Entry, Outcome, TaskState, entries_in
from tasuki_proto.v1 import admin_pb2
from tasuki_proto.v1 import client_pb2 as pb


def _result_type(id: str, given: Any) -> Any:
    return given or getattr(id, "result_type", Any)


def _conversation(kind: Any, conversation: str, **fields: object) -> Any:
    return build(kind, conversation=texts.conversation(conversation), **fields)


def _moment(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)


class TaskOperations:
    def __init__(self, connection: Connection, waits: Waits, lookups: Lookups) -> None:
        self._look_up = lookups.ask
        self._ask, self._client, self._admin, self._waits = connection.ask, connection.client, connection.admin, waits

    async def wait(self, id: str, timeout: float | None, kind: Any) -> Outcome:
        answer = await self._waits.wait((pb.VERB_WAIT_TASK, "", "", None), id, timeout)
        return failure.decode(Outcome, answer, _result_type(id, kind))

    async def get(self, id: str, kind: Any) -> TaskState | None:
        found = await self._look_up("GetTask", build(pb.GetTaskRequest, id=id))
        return failure.decode(TaskState, found.json, _result_type(id, kind)) if found.json else None

    async def abort(self, id: str, force: bool) -> None:
        await self._look_up("AbortTask", build(pb.AbortTaskRequest, id=id, force=force))

    async def entries(self, conversation: str, start: int, follow: bool) -> AsyncGenerator[list[Entry]]:
        request, end = _conversation(pb.ReadEntriesRequest, conversation, start=start, wait=follow), None
        while True:
            page = (await self._ask(self._client.ReadEntries, request)).page
            end = page.end if end is None else end
            yield entries_in(page) if follow else entries_in(page)[: end - page.start]
            request.start += len(page.kinds)
            if not follow and request.start >= min(end, page.end):
                return

    async def state(self, conversation: str, name: str | None, kind: Any) -> Any:
        request = _conversation(pb.ReadConversationStateRequest, conversation, name=name)
        found: dict[str, Any] = {}
        while True:
            page = await self._look_up("ReadConversationState", request)
            found |= {each.name: values.decode(each.value, kind) for each in page.values}
            if not page.more:
                return found if name is None else found.get(name)
            request.after = page.values[-1].name

    async def abort_conversation(self, conversation: str, background: bool, force: bool) -> None:
        request = _conversation(pb.AbortConversationRequest, conversation, background=background, force=force)
        while start := (await self._ask(self._client.AbortConversation, request)).next:
            request.start = start

    async def wait_idle(self, conversation: str, background: bool) -> None:
        await self._ask(self._client.WaitIdle, _conversation(pb.WaitIdleRequest, conversation, background=background))

    async def kinds(self) -> dict[str, KindStatus]:
        response = await self._ask(self._admin.ListKinds, admin_pb2.ListKindsRequest())
        return kind_statuses(response.kinds)

    async def retry(self, id: str) -> None:
        await self._ask(self._admin.RetryTask, build(admin_pb2.RetryTaskRequest, id=id))

    async def delete_conversation(self, conversation: str) -> None:
        await self._ask(
            self._admin.DeleteConversation, _conversation(admin_pb2.DeleteConversationRequest, conversation)
        )

    async def add_schedule(self, schedule: admin_pb2.Schedule) -> None:
        await self._ask(self._admin.AddSchedule, admin_pb2.AddScheduleRequest(schedule=schedule))

    async def schedules(self) -> list[Schedule]:
        request, found = admin_pb2.ListSchedulesRequest(), list[Schedule]()
        while True:
            page = await self._ask(self._admin.ListSchedules, request)
            found += map(_schedule, page.schedules)
            if not page.more:
                return found
            request.after = found[-1].name

    async def next_ticks(self, name: str, count: int) -> list[datetime]:
        response = await self._ask(self._admin.NextTicks, build(admin_pb2.NextTicksRequest, name=name, count=count))
        return list(map(_moment, response.ticks_ms))

    async def remove_schedule(self, name: str) -> None:
        await self._ask(self._admin.RemoveSchedule, build(admin_pb2.RemoveScheduleRequest, name=name))


def _schedule(status: admin_pb2.ScheduleStatus) -> Schedule:
    spec = status.schedule
    return Schedule(
        name=spec.name,
        cron=spec.cron,
        timezone=spec.timezone,
        kind=spec.kind or None,
        relay=spec.relay or None,
        input=values.decode(spec.json.encode()),
        conversation=spec.conversation or None,
        missed=spec.missed,
        last_tick=_moment(status.last_tick_ms) if status.HasField("last_tick_ms") else None,
        next_tick=_moment(status.next_tick_ms) if status.HasField("next_tick_ms") else None,
    )
