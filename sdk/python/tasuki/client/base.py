"""The clients' settings, and how each reaches its connection."""

import asyncio
import atexit
import math
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, Unpack

from tasuki.client import blocking
from tasuki.client.connection import Connection
from tasuki.client.operations import Operations
from tasuki.client.outbox import Route
from tasuki.client.routes import checked_timeout
from tasuki.client.session import closed
from tasuki.client.uploads import checked_id
from tasuki_proto import targets, tracing, transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.ids import new_id

T = TypeVar("T")


class BaseClient:
    def __init__(
        self,
        address: str | None = None,
        *,
        connect_seconds: float | None = 10,
        reconnect_seconds: float | None = 120,
        **credentials: Unpack[targets.Credentials],
    ) -> None:
        """Connects on first use, by default to `TASUKI_CONTROLLER`, else 127.0.0.1:7411.

        For a cluster, give several addresses with commas between. Any one that answers is enough.

        A request fails with `controller.unavailable` once the controller has been out of reach for `connect_seconds`,
        or, if it was reached before, for `reconnect_seconds`. `None` is no limit.

        `token` or `token_file`, `ca`, `client_cert` and `client_key` default to `TASUKI_TOKEN` and the like.
        """
        self._target = targets.resolve(address, **credentials)
        self.address = self._target.address
        self._patience = (
            checked_timeout(connect_seconds, "connect_seconds") or math.inf,
            checked_timeout(reconnect_seconds, "reconnect_seconds") or math.inf,
        )
        self._operations: Operations | None = None
        self._closed = False

    def _connect(self) -> Operations:
        """Call on the loop that will run the connection."""
        transport.refuse_after_fork()
        if self._closed:
            raise closed()
        if self._operations is None:
            self._operations = Operations(Connection(self._target, *self._patience))
        return self._operations

    def _task_id(self, kind: str) -> str:
        return self._operations.connection.dealer.new_id(kind) if self._operations else new_id()


class AsyncBase(BaseClient):
    @property
    def operations(self) -> Operations:
        """The layer below, for Tasuki's own tools."""
        operations = self._connect()
        if operations.connection.loop is not asyncio.get_running_loop():
            transport.refuse_after_fork()
            raise TasukiError("client.wrong_loop", "a Client stays on the event loop that first used it. Make another.")
        return operations

    def _submit(self, route: Route, body: bytes, id: str | None) -> asyncio.Future[Any]:
        connection = self.operations.connection
        resolved = connection.loop.create_future()
        connection.submit(route, body, checked_id(id), resolved, tracing.current())
        return resolved


class SyncBase(BaseClient):
    def _live(self) -> Operations:
        transport.refuse_after_fork()
        if self._closed:
            raise closed()
        return self._operations or blocking.wait(self._start)

    async def _start(self) -> Operations:
        if self._operations is None:
            _unclosed.add(operations := self._connect())
            weakref.finalize(self, blocking.leave, partial(_close, operations)).atexit = False
        return self._connect()

    def _submit(self, route: Route, body: bytes, id: str | None) -> Any:
        connection, id, parent = self._live().connection, checked_id(id), tracing.current()
        return blocking.ask(lambda caller: connection.submit(route, body, id, caller, parent))

    def _do(self, operation: Callable[[Operations], Awaitable[T]]) -> T:
        operations = self._live()
        return blocking.wait(lambda: operation(operations))

    def close(self) -> None:
        operations, was_closed, self._closed = self._operations, self._closed, True
        if operations and not was_closed:
            blocking.wait(partial(_close, operations))


# Of `SyncClient`s. One that is dropped, or left open at exit, must still store its cursors and free its connection.
_unclosed: set[Operations] = set()


async def _close(operations: Operations) -> None:
    if operations in _unclosed:
        await operations.close()
        _unclosed.discard(operations)


@atexit.register
def _close_all() -> None:
    """Registered on import, so that it runs after the program's own hooks, which may use a client."""
    # A forked child inherits the set, but not the connections.
    with suppress(TasukiError):
        for operations in list(_unclosed):
            blocking.wait(partial(_close, operations))
