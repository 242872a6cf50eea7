"""The client's half of a session, without I/O: numbers operations, batches them, and keeps them until resolved."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any, Protocol

from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.wire import from_wire

# Splitting a batch smaller than this costs more than it gains.
SMALLEST_SHARE = 16
# What a submit counts for besides its bodies. Its names and ids are not weighed, and this bounds their share.
_ROUTE_BYTES = 256

# A verb, a relay, an output, a timeout, and any further fields of a `Submit` with their values. Operations that agree
# on these can share one.
Route = tuple[pb.Verb.ValueType, str, str, float | None, *tuple[tuple[str, Any], ...]]


class Waiter(Protocol):
    """A future of either kind."""

    def done(self) -> bool: ...

    def set_result(self, result: Any, /) -> None: ...

    def set_exception(self, exception: BaseException, /) -> None: ...


@dataclass(slots=True, eq=False)
class Submit:
    first_ticket: int
    route: Route
    bodies: list[bytes] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    source: pb.Source | None = None
    # By index in `bodies`.
    traceparents: dict[int, str] | None = None
    # One per ticket.
    waiters: list[Waiter] = field(default_factory=list)
    bytes: int = 0
    sent: bool = False


class Outbox:
    def __init__(self, session: bytes) -> None:
        self._session = session
        self._next_ticket = 1
        self._received = 0
        self._tickets: dict[int, Submit] = {}
        self._unsent: deque[Submit] = deque()
        self._open: Submit | None = None
        self._welcomed = False
        # The most operations in one message.
        self._share = math.inf
        # The most that have been unresolved at once, since none was.
        self._peak = 0
        self.connected = False

    def __len__(self) -> int:
        return len(self._tickets)

    def add(self, route: Route, body: bytes, id: str, waiter: Waiter, traceparent: str = "") -> Submit | None:
        """Queue a send or a call. Returns the submit if this started a new one."""
        submit, started = self._open, None
        if (
            submit is None
            or submit.route != route
            or submit.bytes >= limits.BATCH_BYTES
            or len(submit.ids) >= self._share
        ):
            submit = started = self._open = self._start(route)
        if traceparent:
            submit.traceparents = submit.traceparents or {}
            submit.traceparents[len(submit.bodies)] = traceparent
            submit.bytes += len(traceparent)
        submit.bodies.append(body)
        submit.ids.append(id)
        submit.bytes += len(body) + limits.ITEM_BYTES
        self._issue(submit, waiter)
        return started

    def add_many(
        self,
        relay: str,
        bodies: list[bytes],
        ids: list[str],
        source: pb.Source | None,
        waiter: Waiter,
        traceparents: dict[int, str] | None = None,
    ) -> None:
        self.seal()
        submit = self._start((pb.VERB_SEND_MANY, relay, "", None))
        submit.bodies, submit.ids, submit.source = bodies, ids, source
        submit.bytes = sum(map(len, bodies)) + limits.ITEM_BYTES * len(bodies)
        submit.traceparents = traceparents
        self._issue(submit, waiter)

    def _start(self, route: Route) -> Submit:
        self._unsent.append(Submit(self._next_ticket, route))
        return self._unsent[-1]

    def _issue(self, submit: Submit, waiter: Waiter) -> None:
        submit.waiters.append(waiter)
        self._tickets[self._next_ticket] = submit
        self._next_ticket += 1

    def seal(self) -> None:
        """Later operations start a new submit."""
        self._open = None

    def opening(self) -> pb.SessionRequest:
        """The first message of a new stream."""
        self.connected = False
        return pb.SessionRequest(open=self._session, received=self._received)

    def take(self) -> pb.SessionRequest | None:
        """The next message, if there is anything to send."""
        if not (self.connected and self._unsent):
            return None
        self.seal()
        request, size, tickets = pb.SessionRequest(received=self._received), 0, 0
        while self._unsent and size < limits.BATCH_BYTES and tickets < self._share:
            submit = self._unsent.popleft()
            verb, relay, output, _, *more = submit.route
            request.submits.add(
                first_ticket=submit.first_ticket,
                verb=verb,
                relay=relay,
                bodies=submit.bodies,
                ids=submit.ids if any(submit.ids) else (),
                output=output,
                source=submit.source,
                traceparents=submit.traceparents,
                **dict(more),
            )
            submit.sent = True
            size += submit.bytes + _ROUTE_BYTES
            tickets += len(submit.waiters)
        return request

    def receive(self, response: pb.SessionResponse) -> None:
        if response.HasField("welcome"):
            self._resume(known=response.resumed)
        if response.answered or response.accepted:
            self._divide(quick_sync=response.quick_sync)
        self._received = max(self._received, response.serial)
        for refusal in response.refusals[:]:
            if waiter := self._resolve(refusal.ticket):
                waiter.set_exception(from_wire(refusal.error))
        for ticket in response.accepted[:]:
            if waiter := self._resolve(ticket):
                waiter.set_result(None)
        values, start = response.values[:], 0
        for ticket, count in zip(response.answered[:], response.value_counts[:], strict=True):
            if waiter := self._resolve(ticket):
                waiter.set_result(values[start : start + count])
            start += count
        if not self._tickets:
            self._peak = 0

    def _divide(self, *, quick_sync: bool) -> None:
        """Callers that all wait for one batch move in step, and only one of client, controller and host works at once.

        Two batches cure that. More would cost more than they gain, and never join again, so a lull must not make any.
        """
        self._peak = max(self._peak, len(self._tickets))
        halve = quick_sync and self._peak > SMALLEST_SHARE
        self._share = max(SMALLEST_SHARE, (self._peak + 1) // 2) if halve else math.inf

    def _resolve(self, ticket: int) -> Waiter | None:
        """The ticket's waiter, if it still waits."""
        submit = self._tickets.pop(ticket, None)
        if submit is None:
            return None
        waiter = submit.waiters[ticket - submit.first_ticket]
        return None if waiter.done() else waiter

    def _resume(self, *, known: bool) -> None:
        if self._welcomed and not known:
            self._received = 0
            message = (
                "the controller no longer knows this client's session, so this input may or may not have been "
                "accepted. Its data was replaced, or the client was away for a day. Sending again is safe with an id."
            )
            self._fail([ticket for ticket, submit in self._tickets.items() if submit.sent], "session.expired", message)
        self._welcomed = self.connected = True
        self._unsent = deque(dict.fromkeys(self._tickets.values()))

    def withdraw(self, error: TasukiError) -> list[Submit]:
        """Give up the session. Returns what it never sent, in order, and fails the rest."""
        unsent = [submit for submit in dict.fromkeys(self._tickets.values()) if not submit.sent]
        self._tickets = {ticket: submit for ticket, submit in self._tickets.items() if submit.sent}
        self.fail_all(error)
        return unsent

    def fail_all(self, error: TasukiError) -> None:
        self._fail(list(self._tickets), error.code, error.message)
        self._unsent.clear()
        self.seal()

    def _fail(self, tickets: list[int], code: str, message: str) -> None:
        for ticket in tickets:
            if waiter := self._resolve(ticket):
                waiter.set_exception(TasukiError(code, message))
