"""Stores named readers' positions in the background, so that passing a record costs no round trip."""

import asyncio
from contextlib import suppress

from tasuki.client.connection import Connection
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb

# A relay, an output and a reader.
Cursor = tuple[str, str, str]


class Cursors:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._unstored: dict[Cursor, int] = {}
        self._storing = asyncio.Lock()
        self._scheduled = False

    def move(self, cursor: Cursor, offset: int) -> None:
        """May be called from any thread."""
        self._unstored[cursor] = offset
        if not self._scheduled:
            self._scheduled = True
            self._connection.loop.call_soon_threadsafe(lambda: self._connection.spawn(self._store_quietly()))

    async def _store_quietly(self) -> None:
        # A position that is not stored means that records are read again, and the next read reports the cause.
        with suppress(TasukiError):
            await self.store()

    async def store(self) -> None:
        """Returns when every move so far is on disk."""
        async with self._storing:
            self._scheduled = False
            for cursor in list(self._unstored):
                relay, output, reader = cursor
                offset = self._unstored.pop(cursor)
                request = pb.MoveCursorRequest(relay=relay, output=output, reader=reader, offset=offset)
                try:
                    await self._connection.ask(self._connection.client.MoveCursor, request)
                except asyncio.CancelledError:
                    # The reader was cancelled, not its progress.
                    self._unstored.setdefault(cursor, offset)
                    raise
