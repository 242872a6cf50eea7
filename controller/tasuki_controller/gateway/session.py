"""The one session with a shard that all HTTP requests and unary RPCs share, so that they reach its core in batches.

Like a client's, it is opened again with each new owner and resends what is unresolved, so a takeover doubles nothing.
"""

import asyncio
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from google.protobuf.message import Message

from tasuki_controller.core.sessions import SESSION_ID_BYTES
from tasuki_controller.gateway.owners import Owners, Place, unavailable
from tasuki_controller.gateway.peers import Lost
from tasuki_controller.shards import Owned
from tasuki_proto import limits, transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.wire import from_wire

# That of the unary RPC or the HTTP request in hand.
traceparent = ContextVar("traceparent", default="")

# The core stores each answer until it is confirmed. The next batch does that, or else this does.
_CONFIRM_SECONDS = 1.0
# What an input weighs besides its body, which keeps a message under the limit on inputs too.
_INPUT_BYTES = 64
# With more than this waiting to go to another controller, no more is taken until they have gone.
_UNSENT_MESSAGES = 64


@dataclass(slots=True, eq=False)
class _Operation:
    answer: asyncio.Future[list[bytes]]
    # Those with the same one, which is the verb and further fields of a `Submit`, may share that. `None` shares none.
    batch: object
    verb: pb.Verb.ValueType
    fields: dict[str, Any]
    bodies: Sequence[bytes]
    ids: Sequence[str]
    size: int
    traceparent: str = ""
    # Zero until the end of its loop turn.
    ticket: int = 0


def _submit(run: list[_Operation]) -> pb.Submit:
    return pb.Submit(
        first_ticket=run[0].ticket,
        verb=run[0].verb,
        bodies=[body for each in run for body in each.bodies],
        ids=[id for each in run for id in each.ids],
        traceparents={index: each.traceparent for index, each in enumerate(run) if each.traceparent},
        **run[0].fields,
    )


class SharedSession:
    def __init__(self, owners: Owners, index: int) -> None:
        self._owners, self._index = owners, index
        self._loop = asyncio.get_running_loop()
        self._id = secrets.token_bytes(SESSION_ID_BYTES)
        self._last_ticket = self._last_sent = self._received = 0
        # This loop turn's operations.
        self._batches: dict[object, list[_Operation]] = {}
        self._tickets: dict[int, _Operation] = {}
        self._abandoned: list[int] = []
        self._post_is_due = self._confirming = False
        # The way to the core, which takes operations only once `_is_open`.
        self._send: Callable[[pb.SessionRequest], None] = lambda _: None
        self._is_open = False
        self._room = asyncio.Event()
        self._room.set()
        # Once there is one, the session is of no more use.
        self.failure: TasukiError | None = None
        self.keeping = self._loop.create_task(self._keep())

    async def submit(
        self, verb: pb.Verb.ValueType, body: bytes, id: str, fields: dict[str, Any], may_share: bool
    ) -> list[bytes]:
        """One operation, with further fields of a `Submit`. Gives the values of its answer, if it has any."""
        # The core refuses a submit as a whole, and other callers' inputs are in this one.
        limits.check_key("an id", id)
        batch, answer = (verb, *fields.items()) if may_share else None, self._loop.create_future()
        size = len(body) + len(id) + _INPUT_BYTES
        return await self._wait(_Operation(answer, batch, verb, fields, (body,), (id,), size, traceparent.get()))

    async def send_many(self, relay: str, bodies: list[bytes], ids: list[str]) -> None:
        answer, size = (
            self._loop.create_future(),
            sum(map(len, bodies)) + sum(map(len, ids)) + _INPUT_BYTES * len(bodies),
        )
        await self._wait(_Operation(answer, None, pb.VERB_SEND_MANY, {"relay": relay}, bodies, ids, size))

    async def _wait(self, operation: _Operation) -> list[bytes]:
        if not self._room.is_set():
            await self._room.wait()
        self._batches.setdefault(operation.batch, []).append(operation)
        self._post_soon()
        try:
            return await operation.answer
        except asyncio.CancelledError:
            if self._tickets.pop(operation.ticket, None) is not None and operation.ticket <= self._last_sent:
                self._abandoned.append(operation.ticket)
                self._post_soon()
            raise

    def _post_soon(self) -> None:
        if not self._post_is_due:
            self._post_is_due = True
            self._loop.call_soon(self._post)

    def _post(self) -> None:
        operations = [operation for batch in self._batches.values() for operation in batch]
        self._batches, self._post_is_due = {}, False
        for operation in operations:
            self._last_ticket = operation.ticket = self._last_ticket + 1
            if not operation.answer.done():
                self._tickets[operation.ticket] = operation
            elif self._is_open:
                self._abandoned.append(operation.ticket)
        if self.failure:
            self._fail(self.failure)
        elif self._is_open:
            self._write(operations)

    def _write(self, operations: Iterable[_Operation]) -> None:
        for request in self._requests(operations):
            request.received = self._received
            self._send(request)
        self._abandoned, self._last_sent = [], self._last_ticket

    def _requests(self, operations: Iterable[_Operation]) -> Iterator[pb.SessionRequest]:
        runs: list[list[_Operation]] = []
        size, batch, ticket = 0, None, 0
        for each in operations:
            if (size := size + each.size) > limits.BATCH_BYTES and runs:
                yield pb.SessionRequest(submits=map(_submit, runs))
                runs, size, batch = [], each.size, None
            # The core must have had all of a submit or none, which is not known of those that are sent again.
            if batch is not None and each.batch == batch and each.ticket - 1 == ticket > self._last_sent:
                runs[-1].append(each)
            else:
                runs.append([each])
            batch, ticket = each.batch, each.ticket
        yield pb.SessionRequest(submits=map(_submit, runs), abandoned=self._abandoned)

    async def _keep(self) -> None:
        try:
            await self._owners.persist(self._index, self._stream)
        except TasukiError as error:
            self._fail(error)

    async def _stream(self, place: Place) -> None:
        try:
            await (self._stream_here(place) if isinstance(place, Owned) else self._stream_to(place))
        finally:
            self._is_open = False
            self._room.set()

    async def _stream_here(self, owned: Owned) -> None:
        peer = owned.shell.connect(self._receive)
        try:
            self._open(partial(owned.shell.post, peer), owned.shell.disk_keeps_up)
            await asyncio.Future()
        finally:
            owned.shell.disconnect(peer)

    async def _stream_to(self, address: str) -> None:
        unsent, room = asyncio.Queue[pb.SessionRequest](), asyncio.Event()

        def send(request: pb.SessionRequest) -> None:
            unsent.put_nowait(request)
            if unsent.qsize() > _UNSENT_MESSAGES:
                room.clear()

        async def write() -> None:
            while True:
                if unsent.empty():
                    room.set()
                await stream.write(await unsent.get())

        async def read() -> None:
            # The opening of a stream that was given up can arrive after that of its successor.
            while (response := await stream.read()) and response.error.code != "session.replaced":
                self._receive(from_wire(response.error) if response.HasField("error") else response)

        with self._owners.peers.call(address, self._index, pb.SessionRequest) as stream:
            await transport.admitted(stream)
            room.set()
            self._open(send, room)
            await transport.first_to_end(*map(asyncio.create_task, (read(), write())))
        raise Lost(f"{address} ended the stream", in_doubt=True)

    def _open(self, send: Callable[[pb.SessionRequest], None], room: asyncio.Event) -> None:
        self._send, self._room = send, room
        send(pb.SessionRequest(open=self._id, received=self._received))
        if not self._received:
            self._resume()

    def _resume(self) -> None:
        self._is_open = True
        self._write(self._tickets.values())

    def _receive(self, response: Message | TasukiError) -> None:
        if isinstance(response, TasukiError):
            self._fail(response)
            return
        assert isinstance(response, pb.SessionResponse)
        if not self._is_open and response.HasField("welcome"):
            if response.resumed:
                self._resume()
            else:
                self._fail(unavailable(self._index, "it has forgotten a session", "An input may have been accepted."))
        for refusal in response.refusals:
            if answer := self._resolve(refusal.ticket):
                answer.set_exception(from_wire(refusal.error))
        for ticket in response.accepted:
            if answer := self._resolve(ticket):
                answer.set_result([])
        values, start = list(response.values), 0
        for ticket, count in zip(response.answered, response.value_counts, strict=True):
            if answer := self._resolve(ticket):
                answer.set_result(values[start : start + count])
            start += count
        if response.serial:
            self._received = response.serial
            if not self._confirming:
                self._confirming = True
                self._loop.call_later(_CONFIRM_SECONDS, self._confirm)

    def _resolve(self, ticket: int) -> asyncio.Future[list[bytes]] | None:
        operation = self._tickets.pop(ticket, None)
        return None if operation is None or operation.answer.done() else operation.answer

    def _confirm(self) -> None:
        self._confirming = False
        self._post_soon()

    def _fail(self, error: TasukiError) -> None:
        self.failure = error
        self.keeping.cancel()
        for ticket in list(self._tickets):
            if answer := self._resolve(ticket):
                answer.set_exception(TasukiError(error.code, error.message))
