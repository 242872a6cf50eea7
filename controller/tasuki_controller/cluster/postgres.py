"""A connection to PostgreSQL on which a statement either is known to be durable or raises `LogError`."""

import asyncio
from typing import Any

import asyncpg
from asyncpg.connect_utils import SessionAttribute

from tasuki_controller.commit import LogError
from tasuki_proto.errors import TasukiError

_CONNECT_SECONDS = 3
# By setting, the values with which a commit outlasts the loss of power, and of the primary if it has a standby.
_SAFE = {"fsync": ("on",), "full_page_writes": ("on",), "synchronous_commit": ("on", "remote_apply")}
_SESSION = {
    "application_name": "tasuki",
    # A commit that has stopped waiting for its standby says so only in a warning.
    "client_min_messages": "warning",
    # By default the server keeps a lost machine's connections, and any lock of theirs, for over two hours.
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "4",
}
_FAILURES = OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError


class Link:
    """Connects when it is used, and again after any failure. Statements take turns."""

    def __init__(self, url: str, timeout_seconds: float, *, setting: str = "") -> None:
        self._url, self._timeout_seconds, self._setting = url, timeout_seconds, setting
        self._connection: asyncpg.Connection[Any] | None = None
        self._turn = asyncio.Lock()
        self._warnings: list[str] = []

    async def fetch(self, statement: str, *arguments: object) -> list[Any]:
        async with self._turn:
            try:
                connection = self._connection or await self._connect()
                self._warnings.clear()
                async with asyncio.timeout(self._timeout_seconds):
                    rows = await connection.fetch(statement, *arguments)
                if self._warnings:
                    raise LogError(f"PostgreSQL warned: {self._warnings[0]}")
            except BaseException as error:
                self.close()
                if isinstance(error, _FAILURES):
                    raise LogError(f"PostgreSQL: {str(error) or 'no answer in time'}") from error
                raise
        return rows

    async def _connect(self) -> "asyncpg.Connection[Any]":
        try:
            self._connection = connection = await asyncpg.connect(
                self._url,
                timeout=_CONNECT_SECONDS,
                target_session_attrs=SessionAttribute.read_write,
                server_settings=_SESSION,
            )
        except ValueError:
            # Its text may quote the password.
            message = (
                "--log is not a URL such as postgresql://user:password@host:5432/database. Percent-encode the rest."
            )
            raise TasukiError("cluster.misconfigured", message) from None
        connection.add_log_listener(self._warn)
        # After a failover this is another server, with settings of its own.
        query = "SELECT name, setting FROM pg_settings WHERE name = any($1)"
        for name, value in await connection.fetch(query, list(_SAFE), timeout=_CONNECT_SECONDS):
            if value not in _SAFE[name]:
                message = f"PostgreSQL has {name} = {value}, so it could lose an acknowledged commit. Set it to on."
                raise TasukiError("cluster.unsafe_database", message)
        if self._setting:
            await connection.execute(f"SET {self._setting}", timeout=_CONNECT_SECONDS)
        return connection

    def _warn(self, _: object, warning: asyncpg.PostgresLogMessage) -> None:
        """asyncpg schedules this as it reads the warning, so it runs before the statement's caller goes on."""
        self._warnings.append(str(warning))

    def close(self) -> None:
        if self._connection:
            self._connection.terminate()
            self._connection = None
