"""A call to the harness that has not returned, and what it waits for."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from google.protobuf.message import Message

from tasuki.client.admin import Admin
from tasuki.client.outbox import Route, Waiter
from tasuki.client.status import Finding
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb

_TASKS_SHOWN = 5


class Subject(NamedTuple):
    sort: Literal["relay", "run", "task", "conversation"]
    name: str

    def __str__(self) -> str:
        return f"{self.sort} {self.name!r}"


@dataclass(slots=True, eq=False)
class Wait:
    subject: Subject
    # Done when the call is over. An exception that is set on it ends the call.
    waiter: Waiter
    # When the call's own `timeout` passes, and what it then raises.
    timeout: tuple[int, Callable[[], TasukiError]] | None = None
    # It reads with `follow=True`, which has no end to reach.
    follows: bool = False
    task: asyncio.Task[Any] | None = field(default_factory=asyncio.current_task)
    # Whether it has been found waiting with the system at rest.
    is_parked: bool = False
    # How often the clock has moved for it since the system's unfinished work was at its least.
    moves: int = 0
    least_unfinished: float = math.inf
    # Once that was too often: the time that its subject said it waits for.
    horizon_ms: int | None = None

    def count_move(self, now_ms: int, unfinished: int) -> None:
        if unfinished < self.least_unfinished:
            self.moves, self.least_unfinished = 0, unfinished
        if self.timeout is None and now_ms >= (self.horizon_ms or now_ms):
            self.moves += 1


def subject_of_submit(route: Route, id: str) -> Subject:
    verb, relay = route[:2]
    if verb in (pb.VERB_RUN, pb.VERB_WAIT_RUN):
        return Subject("run", f"{relay}/{id}")
    return Subject("relay", relay) if relay else Subject("task", id)


def subject_of_request(request: Message) -> Subject:
    if conversation := getattr(request, "conversation", ""):
        return Subject("conversation", conversation)
    return Subject("relay", getattr(request, "relay", ""))


async def findings_about(admin: Admin, subject: Subject) -> list[Finding]:
    try:
        if subject.sort != "conversation":
            return await admin.why(f"{subject.sort}:{subject.name}")
        ids = [task.id async for task in admin.tasks(conversation=subject.name)]
        return [finding for id in ids[:_TASKS_SHOWN] for finding in await admin.why(f"task:{id}")]
    except TasukiError:
        # It has been deleted, or was never accepted.
        return []


def explained(error: TasukiError, findings: list[Finding]) -> TasukiError:
    lines = [error.message]
    for finding in findings:
        lines.append(f"{finding.subject}: {finding.message}")
        if finding.error:
            lines.append(str(finding.error))
    return TasukiError(error.code, "\n".join(lines))
