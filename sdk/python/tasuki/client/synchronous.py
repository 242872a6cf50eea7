"""The client for programs without an event loop. Its connection runs on one background thread per process."""

import asyncio
import atexit
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import cache
from typing import Any, Self, TypeVar

from tasuki.client.admin import Admin, SyncAdmin
from tasuki.client.base import BaseClient, call_route, checked_name, send_route
from tasuki.client.connection import closed
from tasuki.client.operations import InitValues, Operations, creation, decode_all
from tasuki.client.outbox import Route
from tasuki.client.results import CellState, DeadLetter, Record
from tasuki.client.uploads import Upload, checked_id, chunks
from tasuki.times import Moment
from tasuki.values import encode
from tasuki_proto import runtime, transport
from tasuki_proto.errors import TasukiError

T = TypeVar("T")

_starting = threading.Lock()


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = runtime.new_event_loop()
    threading.Thread(target=loop.run_forever, name="tasuki-client", daemon=True).start()
    return loop


def _wait(work: Callable[[], Awaitable[T]]) -> T:
    async def run() -> T:
        return await work()

    transport.refuse_after_fork()
    with _starting:
        running = asyncio.run_coroutine_threadsafe(run(), _background_loop())
    try:
        return running.result()
    finally:
        running.cancel()


class SyncClient(BaseClient):
    """`Client`'s methods, blocking. One instance may be shared by any number of threads."""

    def _live(self) -> Operations:
        transport.refuse_after_fork()
        if self._closed:
            raise closed()
        return self._operations or _wait(self._start)

    async def _start(self) -> Operations:
        if self._operations is None:
            # A script that never closes its client must still store its cursors.
            atexit.register(self._close_at_exit)
        return self._connect()

    def _submit(self, route: Route, value: object, id: str | None) -> Any:
        connection, resolved = self._live().connection, Future[Any]()
        connection.loop.call_soon_threadsafe(connection.submit, route, encode(value), checked_id(id), resolved)
        return resolved.result()

    def _items(self, pages: AsyncGenerator[list[T]]) -> Iterator[T]:
        while (page := _wait(lambda: anext(pages, None))) is not None:
            yield from page

    def send(self, relay: str, value: object, id: str | None = None) -> None:
        """See `Client.send`."""
        self._submit(send_route(relay), value, id)

    def send_many(self, relay: str, values: Iterable[object], ids: Iterable[str | None] | None = None) -> None:
        """See `Client.send_many`. The values are taken on the calling thread."""
        upload = Upload(self._live().connection, checked_name(relay))
        try:
            for chunk in chunks(values, ids):
                _wait(lambda: upload.push(chunk))  # noqa: B023
        except Exception:
            _wait(upload.finish)
            raise
        _wait(upload.finish)

    def call(
        self,
        relay: str,
        value: object,
        output: str | None = "out",
        timeout: float | None = 30,
        id: str | None = None,
        *,
        type: Any = Any,
    ) -> list[Any]:
        """See `Client.call`."""
        return decode_all(self._submit(call_route(relay, output, timeout), value, id), type)

    def drain(self, relay: str) -> None:
        """See `Client.drain`."""
        self._do(lambda operations: operations.drain(relay))

    def advance(self, relay: str, to: Moment) -> None:
        """See `Client.advance`."""
        self._do(lambda operations: operations.advance(relay, to))

    def read(
        self,
        relay: str,
        output: str = "out",
        start: int | None = None,
        follow: bool = False,
        reader: str | None = None,
        *,
        type: Any = Any,
    ) -> Iterator[Record]:
        """See `Client.read`."""
        operations, cursor = self._live(), (relay, output, reader or "")
        for record in self._items(operations.read(cursor, start, follow, type)):
            yield record
            if reader:
                operations.cursors.move(cursor, record.offset + 1)

    def state(self, relay: str, node: str, key: object = None) -> Any:
        """See `Client.state`."""
        return self._do(lambda operations: operations.state(relay, node, key))

    def cells(self, relay: str, node: str) -> Iterator[CellState]:
        """See `Client.cells`."""
        return self._items(self._live().cells(relay, node))

    def dead_letters(self, relay: str) -> Iterator[DeadLetter]:
        """See `Client.dead_letters`."""
        return self._items(self._live().dead_letters(relay, 0))

    def redrive(self, relay: str, ids: Iterable[int] | None = None) -> int:
        """See `Client.redrive`."""
        chosen = None if ids is None else list(ids)
        return self._do(lambda operations: operations.resolve_dead_letters(relay, chosen, drop=False))

    def create_relay(self, name: str, instance: str, init_values: InitValues | None = None) -> None:
        """See `Client.create_relay`."""
        request = creation(name, instance, init_values)
        self._do(lambda operations: operations.create_relay(request))

    @property
    def admin(self) -> SyncAdmin:
        return SyncAdmin(lambda act: self._do(lambda operations: act(Admin(lambda: operations))))

    def _do(self, operation: Callable[[Operations], Awaitable[T]]) -> T:
        operations = self._live()
        return _wait(lambda: operation(operations))

    def close(self) -> None:
        operations, was_closed, self._closed = self._operations, self._closed, True
        if operations and not was_closed:
            atexit.unregister(self._close_at_exit)
            _wait(operations.close)

    def _close_at_exit(self) -> None:
        try:
            self.close()
        except TasukiError:
            # A forked child inherits this hook, but not the connection.
            return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
