"""Makes the small requests that are wanted at the same time as one `Gather`, since each RPC costs far more."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import Any

from google.protobuf.message import Message

from tasuki.client.connection import Connection
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb

# The longest that requests wait for the one before them to be answered.
_HOLD_SECONDS = 0.005

# The result is the serialized response, or None if the request is to be made alone.
_Asked = tuple[Message, asyncio.Future[bytes | None]]


class Lookups:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lines: dict[tuple[str, int | None], _Line] = {}

    def ask(self, method: str, request: Message) -> Awaitable[Any]:
        connection = self._connection
        if not connection.may_hold_back:
            return connection.ask(getattr(connection.client, method), request)
        if (line := self._lines.get(key := (method, connection.guess_shard(request)))) is None:
            line = self._lines[key] = _Line(connection, method)
        return line.ask(request)


class _Line:
    """The requests of one method for one shard."""

    def __init__(self, connection: Connection, method: str) -> None:
        self._connection, self._method = connection, method
        self._parse = getattr(pb, f"{method}Response").FromString
        self._queue: list[_Asked] = []
        self._due: asyncio.Handle | None = None
        self._is_flying = False

    async def ask(self, request: Message) -> Any:
        connection = self._connection
        if not self._queue:
            self._send_in(_HOLD_SECONDS if self._is_flying else 0)
        self._queue.append((request, answer := connection.loop.create_future()))
        if (response := await answer) is not None:
            return self._parse(response)
        self._is_flying = True
        try:
            return await connection.ask(getattr(connection.client, self._method), request)
        finally:
            self._landed()

    def _send_in(self, seconds: float) -> None:
        if self._due:
            self._due.cancel()
        self._due = self._connection.loop.call_later(seconds, self._send)

    def _landed(self) -> None:
        self._is_flying = False
        if self._queue:
            self._send_in(0)

    def _send(self) -> None:
        queue, self._queue = self._queue, []
        if len(queue) == 1:
            _release(queue)
            return
        self._is_flying = True
        for start in range(0, len(queue), limits.GATHERED_REQUESTS):
            group = queue[start : start + limits.GATHERED_REQUESTS]
            self._connection.spawn(self._gather(group)).add_done_callback(partial(_release, group))

    async def _gather(self, group: list[_Asked]) -> None:
        def attempt(_: Message) -> Awaitable[pb.GatherResponse]:
            group[:] = [(request, answer) for request, answer in group if not answer.done()]
            requests = [request.SerializeToString() for request, _ in group]
            return self._connection.client.Gather(pb.GatherRequest(method=self._method, requests=requests))

        try:
            responses = (await self._connection.ask(attempt, group[0][0])).responses
        except TasukiError as error:
            # One of them is too large, and only that one should fail.
            if error.code != "limit.exceeded":
                for _, answer in group:
                    if not answer.done():
                        answer.set_exception(TasukiError(error.code, error.message))
        else:
            for index, (_, answer) in enumerate(group):
                if not answer.done():
                    answer.set_result(responses.get(index))
        self._landed()


def _release(group: list[_Asked], _: object = None) -> None:
    for _, answer in group:
        if not answer.done():
            answer.set_result(None)
