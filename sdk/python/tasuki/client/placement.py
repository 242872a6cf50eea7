"""Which of several shards an operation goes to. A task that is not on the shard of its id is looked for."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.message import Message

from tasuki.client.outbox import Route, Waiter
from tasuki_proto.errors import TasukiError
from tasuki_proto.sharding import shard_of, shard_of_conversation
from tasuki_proto.v1 import client_pb2 as pb

REMEMBERED_TASKS = 16_384


class Placement:
    def __init__(
        self,
        count: int,
        send: Callable[[int, Route, bytes, str, Waiter, str], None],
        locate: Callable[[str], Awaitable[int | None]],
        spawn: Callable[[Coroutine[Any, Any, None]], object],
    ) -> None:
        self._count, self._send, self._locate, self._spawn = count, send, locate, spawn
        # The tasks that are not on the shards of their ids, the least recently used first.
        self._strays: OrderedDict[str, int] = OrderedDict()
        self._trails: dict[tuple[int, str], _Trail] = {}

    def of_request(self, request: Message) -> int | None:
        """A guess at the shard that will answer."""
        if relay := getattr(request, "relay", ""):
            return shard_of(relay, self._count)
        if conversation := getattr(request, "conversation", ""):
            return shard_of_conversation(conversation, self._count)
        id = getattr(request, "id", None)
        return self._of_task(id) if isinstance(id, str) else None

    def submit(self, route: Route, body: bytes, id: str, waiter: Waiter, traceparent: str) -> None:
        verb = route[0]
        if verb in (pb.VERB_WAIT_TASK, pb.VERB_SIGNAL):
            if (trail := self._trails.get((verb, id))) is None:
                trail = self._trails[verb, id] = _Trail((verb, id), self._of_task(id), self._landed)
            self._follow(_Ticket(trail, route, body, waiter, traceparent))
            return
        if verb in (pb.VERB_START_TASK, pb.VERB_EXECUTE, pb.VERB_APPEND):
            conversation = dict(route[4:]).get("conversation")
            shard = shard_of_conversation(conversation, self._count) if conversation else shard_of(id, self._count)
            if verb != pb.VERB_APPEND:
                self._remember(id, shard)
        else:
            shard = shard_of(route[1], self._count)
        self._send(shard, route, body, id, waiter, traceparent)

    def _of_task(self, id: str) -> int:
        if id not in self._strays:
            return shard_of(id, self._count)
        self._strays.move_to_end(id)
        return self._strays[id]

    def _remember(self, id: str, shard: int) -> None:
        self._strays.pop(id, None)
        if shard != shard_of(id, self._count):
            self._strays[id] = shard
            if len(self._strays) > REMEMBERED_TASKS:
                self._strays.popitem(last=False)

    def _follow(self, ticket: "_Ticket") -> None:
        trail = ticket.trail
        # Until the task is known to be there, it could begin between two signals, and take the second first.
        if trail.refused or (trail.flying and not trail.is_found and trail.key[0] == pb.VERB_SIGNAL):
            trail.held.append(ticket)
        else:
            trail.flying += 1
            self._send(trail.shard, ticket.route, ticket.body, trail.key[1], ticket, ticket.traceparent)

    def _landed(self, trail: "_Trail") -> None:
        """None of its tickets is in flight."""
        if trail.refused:
            self._spawn(self._search(trail))
        else:
            trail.is_found = True
            self._go_on(trail, [])

    async def _search(self, trail: "_Trail") -> None:
        id = trail.key[1]
        try:
            found = await self._locate(id)
        except TasukiError as error:
            trail.fail(error)
            found = None
        refused, trail.refused = trail.refused, []
        if found is None:
            for ticket, refusal in refused:
                ticket.fail(refusal)
            self._go_on(trail, [])
        else:
            # That may be where it was missed, if another shard had only just started it.
            trail.shard, trail.is_found = found, True
            self._remember(id, found)
            self._go_on(trail, [ticket for ticket, _ in refused])

    def _go_on(self, trail: "_Trail", first: list["_Ticket"]) -> None:
        again, trail.held = first + trail.held, []
        if not again:
            del self._trails[trail.key]
        for ticket in again:
            self._follow(ticket)

    def fail_all(self, error: TasukiError) -> None:
        """Fail what is in no session."""
        for trail in self._trails.values():
            trail.fail(error)


@dataclass(slots=True, eq=False)
class _Trail:
    """One task's signals, or its waits. They are in flight to only one shard at a time, which keeps them in order."""

    key: tuple[int, str]
    shard: int
    landed: Callable[["_Trail"], None]
    flying: int = 0
    is_found: bool = False
    refused: list[tuple["_Ticket", TasukiError]] = field(default_factory=list)
    # Those that wait for what is in flight, or for the search.
    held: list["_Ticket"] = field(default_factory=list)

    def land(self) -> None:
        self.flying -= 1
        if not self.flying:
            self.landed(self)

    def fail(self, error: TasukiError) -> None:
        for ticket in *(ticket for ticket, _ in self.refused), *self.held:
            ticket.fail(TasukiError(error.code, error.message))
        self.refused, self.held = [], []


@dataclass(slots=True, eq=False)
class _Ticket:
    """Stands in a session for the caller's waiter."""

    trail: _Trail
    route: Route
    body: bytes
    waiter: Waiter
    traceparent: str

    def done(self) -> bool:
        # The trail must hear of it even if the caller has gone.
        return False

    def set_result(self, result: Any, /) -> None:
        if not self.waiter.done():
            self.waiter.set_result(result)
        self.trail.land()

    def set_exception(self, error: BaseException, /) -> None:
        if isinstance(error, TasukiError) and error.code == "task.not_found":
            self.trail.refused.append((self, error))
        else:
            self.fail(error)
        self.trail.land()

    def fail(self, error: BaseException) -> None:
        if not self.waiter.done():
            self.waiter.set_exception(error)
