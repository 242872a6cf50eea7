"""The one session that all HTTP requests share, so that they reach the core in batches, as a gRPC client's do.

It has no stream to break, so unlike a client it keeps no input to send again.
"""

import asyncio
import secrets
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.message import Message

from tasuki_controller.core.sessions import SESSION_ID_BYTES
from tasuki_controller.services import traceparent
from tasuki_controller.shell import Shell
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.wire import from_wire

# The core stores each answer until it is confirmed. The next batch does that, or else this does.
_CONFIRM_SECONDS = 1.0


@dataclass(slots=True, eq=False)
class _Waiter:
    answer: asyncio.Future[list[bytes]]
    # Zero until its batch is posted.
    ticket: int = 0


@dataclass(slots=True)
class _Batch:
    submit: pb.Submit
    waiters: list[_Waiter] = field(default_factory=list)


class SharedSession:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._loop = asyncio.get_running_loop()
        self._peer: int | None = None
        self._next_ticket = 1
        self._received = 0
        # This loop turn's operations, by the fields that they agree on.
        self._batches: dict[object, _Batch] = {}
        self._tickets: dict[int, asyncio.Future[list[bytes]]] = {}
        self._abandoned: list[int] = []
        self._post_is_due = self._confirming = False

    async def submit(self, verb: pb.Verb.ValueType, body: bytes, id: str, **fields: Any) -> list[bytes]:
        """One operation, with further fields of a `Submit`. Gives the values of its answer, if it has any."""
        # The core refuses a submit as a whole, and other callers' inputs are in this one.
        limits.check_key("an id", id)
        await self._shell.disk_keeps_up.wait()
        key = verb, *fields.items()
        if (batch := self._batches.get(key)) is None:
            batch = self._batches[key] = _Batch(pb.Submit(verb=verb, **fields))
        if parent := traceparent.get():
            batch.submit.traceparents[len(batch.waiters)] = parent
        batch.submit.bodies.append(body)
        batch.submit.ids.append(id)
        return await self._wait(batch)

    async def submit_text(self, verb: pb.Verb.ValueType, json: str, id: str, **fields: Any) -> list[bytes]:
        return await self.submit(verb, json.encode(), id, **fields)

    async def send_many(self, relay: str, bodies: list[bytes], ids: list[str]) -> None:
        await self._shell.disk_keeps_up.wait()
        if self._batches:
            # Several uploads' batches together could pass the limit on inputs in a message.
            self._post()
        batch = self._batches[object()] = _Batch(pb.Submit(verb=pb.VERB_SEND_MANY, relay=relay, bodies=bodies, ids=ids))
        await self._wait(batch)

    async def _wait(self, batch: _Batch) -> list[bytes]:
        waiter = _Waiter(self._loop.create_future())
        batch.waiters.append(waiter)
        self._post_soon()
        try:
            return await waiter.answer
        except asyncio.CancelledError:
            if self._tickets.pop(waiter.ticket, None) is not None:
                self._abandoned.append(waiter.ticket)
                self._post_soon()
            raise

    def _post_soon(self) -> None:
        if not self._post_is_due:
            self._post_is_due = True
            self._loop.call_soon(self._post)

    def _post(self) -> None:
        request = pb.SessionRequest(received=self._received, abandoned=self._abandoned)
        batches, self._batches, self._abandoned, self._post_is_due = self._batches, {}, [], False
        if self._peer is None:
            self._peer = self._shell.connect(self._receive)
            request.open = secrets.token_bytes(SESSION_ID_BYTES)
        for batch in batches.values():
            # A caller who waits long must not keep the others' inputs and answers in memory.
            submit, waiters, batch.submit, batch.waiters = batch.submit, batch.waiters, pb.Submit(), []
            submit.first_ticket = self._next_ticket
            request.submits.append(submit)
            for waiter in waiters:
                if waiter.answer.done():
                    request.abandoned.append(self._next_ticket)
                else:
                    waiter.ticket = self._next_ticket
                    self._tickets[waiter.ticket] = waiter.answer
                self._next_ticket += 1
        self._shell.post(self._peer, request)

    def _receive(self, response: Message | TasukiError) -> None:
        # The core ends a session only for a message that no correct client sends.
        assert isinstance(response, pb.SessionResponse), response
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
        answer = self._tickets.pop(ticket, None)
        return None if answer is None or answer.done() else answer

    def _confirm(self) -> None:
        self._confirming = False
        self._post_soon()
