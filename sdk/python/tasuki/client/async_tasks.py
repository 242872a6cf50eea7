"""`Client`'s methods for tasks and conversations."""

from collections.abc import AsyncIterator
from typing import Any, overload

from tasuki import failure, texts
from tasuki.client.base import AsyncBase
from tasuki.client.routes import append_route, signal_route, start_route
from tasuki.task_id import R, TaskId, typed_id
from tasuki.tasks.kinds import prepare_start
from tasuki.tasks.records import Entry, Outcome, TaskState
from tasuki.tasks.task import Task
from tasuki.values import encode
from tasuki_proto.ids import new_id
from tasuki_proto.v1 import client_pb2 as pb


class AsyncTasks(AsyncBase):
    async def start(
        self,
        kind: type[Task[Any, Any, R]] | str,
        input: object = None,
        id: str | None = None,
        conversation: str | None = None,
        background: bool = False,
    ) -> TaskId[R]:
        """Start a task, by its class or its name. Returns once it is on disk. Repeating an id starts nothing."""
        name, version, body, result_type = prepare_start(kind, input)
        id = new_id() if id is None else id
        await self._submit(start_route(pb.VERB_START_TASK, name, version, conversation, background, None), body, id)
        return typed_id(id, result_type)

    async def execute(
        self,
        kind: type[Task[Any, Any, R]] | str,
        input: object = None,
        id: str | None = None,
        conversation: str | None = None,
        background: bool = False,
        *,
        timeout: float | None = None,
        type: Any = None,
    ) -> Outcome[R]:
        """`start` and `wait` in one round trip."""
        name, version, body, result_type = prepare_start(kind, input)
        route = start_route(pb.VERB_EXECUTE, name, version, conversation, background, timeout)
        [answer] = await self._submit(route, body, self._task_id(name) if id is None else id)
        return failure.decode(Outcome, answer, type or result_type)

    @overload
    async def wait(self, id: TaskId[R], *, timeout: float | None = None) -> Outcome[R]: ...

    @overload
    async def wait(self, id: str, *, timeout: float | None = None, type: Any = None) -> Outcome: ...

    async def wait(self, id: str, *, timeout: float | None = None, type: Any = None) -> Outcome:
        """Wait for a task's outcome, whatever it is. A timeout or a cancellation stops only the wait."""
        return await self.operations.tasks.wait(id, timeout, type)

    @overload
    async def get(self, id: TaskId[R]) -> TaskState[R] | None: ...

    @overload
    async def get(self, id: str, *, type: Any = None) -> TaskState | None: ...

    async def get(self, id: str, *, type: Any = None) -> TaskState | None:
        """A task as it stands, or None if there is no such task."""
        return await self.operations.tasks.get(id, type)

    async def abort(self, id: str, force: bool = False) -> None:
        """Mark a task, and all that it owns, to be aborted. With `force`, what no host can run ends as `orphaned`."""
        await self.operations.tasks.abort(id, force)

    async def signal(self, id: str, name: str, payload: object = None, dedupe_id: str | None = None) -> bool:
        """Returns once the signal is on disk; or False, if the task has its outcome or is being aborted."""
        [answer] = await self._submit(
            signal_route(name, dedupe_id), encode(payload, what="a signal's payload"), texts.checked(id, "a task's id")
        )
        return bool(answer == b"true")

    async def entries(self, conversation: str, start: int = 0, follow: bool = False) -> AsyncIterator[Entry]:
        """A conversation's entries, from the offset `start`."""
        async for page in self.operations.tasks.entries(conversation, start, follow):
            for entry in page:
                yield entry

    async def append(self, conversation: str, kind: str, data: object = None) -> int:
        """Add an entry to a conversation. Returns its offset."""
        [answer] = await self._submit(append_route(conversation, kind), encode(data, what="an entry"), None)
        return int(answer)

    async def conversation_state(self, conversation: str, name: str | None = None, type: Any = Any) -> Any:
        """One name's value, or None if it is absent. With no name, a dict of them all."""
        return await self.operations.tasks.state(conversation, name, type)

    async def abort_conversation(self, conversation: str, background: bool = False, force: bool = False) -> None:
        """Abort a conversation's tasks; with `background`, those too."""
        await self.operations.tasks.abort_conversation(conversation, background, force)

    async def wait_idle(self, conversation: str, background: bool = False) -> None:
        """Wait until a conversation's tasks have all ended; with `background`, those too."""
        await self.operations.tasks.wait_idle(conversation, background)
