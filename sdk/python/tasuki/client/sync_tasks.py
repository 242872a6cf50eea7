"""`SyncClient`'s methods for tasks and conversations."""

from collections.abc import Iterator
from typing import Any, overload

from tasuki import failure, texts
from tasuki.client import blocking
from tasuki.client.base import SyncBase
from tasuki.client.routes import append_route, signal_route, start_route
from tasuki.task_id import R, TaskId, typed_id
from tasuki.tasks.kinds import prepare_start
from tasuki.tasks.records import Entry, Outcome, TaskState
from tasuki.tasks.task import Task
from tasuki.values import encode
from tasuki_proto.ids import new_id
from tasuki_proto.v1 import client_pb2 as pb


class SyncTasks(SyncBase):
    def start(
        self,
        kind: type[Task[Any, Any, R]] | str,
        input: object = None,
        id: str | None = None,
        conversation: str | None = None,
        background: bool = False,
    ) -> TaskId[R]:
        """See `Client.start`."""
        name, version, body, result_type = prepare_start(kind, input)
        id = new_id() if id is None else id
        self._submit(start_route(pb.VERB_START_TASK, name, version, conversation, background, None), body, id)
        return typed_id(id, result_type)

    def execute(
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
        """See `Client.execute`."""
        name, version, body, result_type = prepare_start(kind, input)
        route = start_route(pb.VERB_EXECUTE, name, version, conversation, background, timeout)
        [answer] = self._submit(route, body, self._task_id(name) if id is None else id)
        return failure.decode(Outcome, answer, type or result_type)

    @overload
    def wait(self, id: TaskId[R], *, timeout: float | None = None) -> Outcome[R]: ...

    @overload
    def wait(self, id: str, *, timeout: float | None = None, type: Any = None) -> Outcome: ...

    def wait(self, id: str, *, timeout: float | None = None, type: Any = None) -> Outcome:
        """See `Client.wait`."""
        return self._do(lambda operations: operations.tasks.wait(id, timeout, type))

    @overload
    def get(self, id: TaskId[R]) -> TaskState[R] | None: ...

    @overload
    def get(self, id: str, *, type: Any = None) -> TaskState | None: ...

    def get(self, id: str, *, type: Any = None) -> TaskState | None:
        """See `Client.get`."""
        return self._do(lambda operations: operations.tasks.get(id, type))

    def abort(self, id: str, force: bool = False) -> None:
        """See `Client.abort`."""
        self._do(lambda operations: operations.tasks.abort(id, force))

    def signal(self, id: str, name: str, payload: object = None, dedupe_id: str | None = None) -> bool:
        """See `Client.signal`."""
        [answer] = self._submit(
            signal_route(name, dedupe_id), encode(payload, what="a signal's payload"), texts.checked(id, "a task's id")
        )
        return bool(answer == b"true")

    def entries(self, conversation: str, start: int = 0, follow: bool = False) -> Iterator[Entry]:
        """See `Client.entries`."""
        return blocking.items(self._live().tasks.entries(conversation, start, follow), self)

    def append(self, conversation: str, kind: str, data: object = None) -> int:
        """See `Client.append`."""
        [answer] = self._submit(append_route(conversation, kind), encode(data, what="an entry"), None)
        return int(answer)

    def conversation_state(self, conversation: str, name: str | None = None, type: Any = Any) -> Any:
        """See `Client.conversation_state`."""
        return self._do(lambda operations: operations.tasks.state(conversation, name, type))

    def abort_conversation(self, conversation: str, background: bool = False, force: bool = False) -> None:
        """See `Client.abort_conversation`."""
        self._do(lambda operations: operations.tasks.abort_conversation(conversation, background, force))

    def wait_idle(self, conversation: str, background: bool = False) -> None:
        """See `Client.wait_idle`."""
        self._do(lambda operations: operations.tasks.wait_idle(conversation, background))
