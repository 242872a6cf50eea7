"""`Harness` and `SyncHarness`: the two clients, each with a whole system of its own behind it."""

import time
from datetime import UTC, datetime, timedelta
from typing import Self

from tasuki import App, Client, SyncClient, TasukiError
from tasuki.client import blocking
from tasuki.client.base import BaseClient
from tasuki.client.operations import Operations
from tasuki.client.session import closed
from tasuki.times import Moment, duration_ms, epoch_ms
from tasuki_proto import limits
from tasuki_proto.targets import NO_CREDENTIALS
from tasuki_testkit.harness.connection import ADDRESS
from tasuki_testkit.harness.rig import Rig


class _Harnessed(BaseClient):
    def __init__(self, app: App, *, start: Moment | None = None, patience_seconds: float = 5) -> None:
        """The clock begins at `start`, by default the real time.

        `patience_seconds` is how long, in real time, the clock waits for a handler that is running, or for a coroutine
        of the test that is busy with something else.
        """
        super().__init__(ADDRESS, **NO_CREDENTIALS)
        if not isinstance(app, App):
            raise TasukiError("request.invalid", f"a harness takes an App, not {app!r:.100}. Wrap it in App(...).")
        self._settings = app, int(time.time()) * 1000 if start is None else epoch_ms(start, "start"), patience_seconds
        self._rig: Rig | None = None

    @property
    def now(self) -> datetime:
        """The virtual time, in UTC."""
        now_ms = self._rig.controller.now_ms if self._rig else self._settings[1]
        return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=now_ms)

    def _started(self) -> Rig:
        if self._closed:
            raise closed()
        if self._rig is None:
            message = "the harness has not been started. Use `async with Harness(app)`, or `with SyncHarness(app)`."
            raise TasukiError("request.invalid", message)
        return self._rig

    def _connect(self) -> Operations:
        return self._started().connection.operations

    async def _open(self) -> None:
        if self._rig or self._closed:
            raise TasukiError("request.invalid", "a harness is started once. Make another.")
        rig = Rig(*self._settings)
        await rig.start()
        self._rig, self._operations = rig, rig.connection.operations

    async def _advance(self, by: timedelta | float) -> None:
        if isinstance(by, int | float) and abs(by) * 1000 <= limits.TIME_MS // 100:
            by = timedelta(seconds=by)
        if not isinstance(by, timedelta) or by < timedelta(0):
            message = f"the clock cannot advance by {by!r:.100}. Give a timedelta or seconds, zero or more."
            raise TasukiError("request.invalid", message)
        await self._started().timekeeper.advance(duration_ms(by, "the advance"))

    async def _shut(self) -> None:
        was_closed, self._closed = self._closed, True
        if self._rig and not was_closed:
            await self._rig.close()


class Harness(_Harnessed, Client):
    """A `Client` whose controller and host run on the test's event loop, on virtual time. Use it with `async with`."""

    async def advance_clock(self, by: timedelta | float) -> None:
        """Move the clock on, running all that falls due in order. Returns when the system is quiet, also for 0."""
        await self._advance(by)

    async def crash(self, app: App | None = None) -> None:
        """Lose the controller's and the host's memory, and writes that were not synced; recover, by default with the
        same app. Calls that are waiting go on.
        """
        await self._started().crash(app)

    async def close(self) -> None:
        await self._shut()

    async def __aenter__(self) -> Self:
        await self._open()
        return self


class SyncHarness(_Harnessed, SyncClient):
    """`Harness` with `SyncClient`'s methods. Use it with `with`."""

    def advance_clock(self, by: timedelta | float) -> None:
        """See `Harness.advance_clock`."""
        blocking.wait(lambda: self._advance(by))

    def crash(self, app: App | None = None) -> None:
        """See `Harness.crash`."""
        blocking.wait(lambda: self._started().crash(app))

    def close(self) -> None:
        blocking.wait(self._shut)

    def __enter__(self) -> Self:
        blocking.wait(self._open)
        return self
