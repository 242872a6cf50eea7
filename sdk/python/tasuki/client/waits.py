"""Waits for outcomes. All who wait for one thing share a ticket, so polling with a timeout piles nothing up."""

import asyncio
from functools import partial

from tasuki.client.connection import Connection
from tasuki.client.deadlines import timed_out
from tasuki.client.outbox import Route
from tasuki.client.routes import checked_timeout
from tasuki.client.uploads import existing_id


class Waits:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._open: dict[tuple[Route, str], asyncio.Future[list[bytes]]] = {}

    async def wait(self, route: Route, id: str, timeout: float | None) -> bytes:
        key, timeout = (route, existing_id(id)), checked_timeout(timeout)
        answer = self._open.get(key)
        if answer is None or answer.done():
            answer = self._open[key] = self._connection.loop.create_future()
            answer.add_done_callback(partial(self._close, key))
            self._connection.submit(route, b"", id, answer)
        try:
            async with self._connection.time_limit(route, id, timeout):
                return (await asyncio.shield(answer))[0]
        except TimeoutError:
            raise timed_out(route, id, timeout or 0) from None

    def _close(self, key: tuple[Route, str], answer: asyncio.Future[list[bytes]]) -> None:
        # Nobody may be left to take an error.
        answer.exception()
        if self._open.get(key) is answer:
            del self._open[key]
