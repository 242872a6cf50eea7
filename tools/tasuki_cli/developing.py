"""`tasuki dev`: a controller in this process, and a host in a child that is replaced after each edit."""

import asyncio
import logging
import os
import signal
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path

import watchfiles

from tasuki import Client
from tasuki_cli import apps, hosting, signals, terminal
from tasuki_controller import server
from tasuki_proto import runtime
from tasuki_proto.errors import TasukiError
from tasuki_proto.targets import NO_CREDENTIALS

# How long past its grace period a host has to run `teardown` and exit.
_EXIT_SECONDS = 3

log = logging.getLogger("tasuki.dev")


def serve(reference: str, data: Path | None, listen: str, http: str | None, grace_seconds: float) -> None:
    sources = apps.source_directory(reference)
    if not sources.is_dir():
        raise TasukiError("app.not_found", f"there is no directory {sources}.")

    async def run(directory: Path) -> None:
        stopping = asyncio.Event()
        signals.on_stop(asyncio.get_running_loop(), stopping.set)
        async with (
            server.serve(directory, listen, http=http) as controller,
            Client(controller.address, **NO_CREDENTIALS) as client,
        ):
            log.info("listening on %s, with data in %s", controller.address, directory)
            if controller.http_address:
                log.info("the console is at http://%s/", controller.http_address)
            reloader = _Reloader(reference, controller, client, grace_seconds)
            controller.shell.stopped.add_done_callback(lambda _: stopping.set())
            await reloader.run(sources, stopping)
            controller.shell.stop()
            await controller.wait()

    terminal.log_to_stderr(logging.INFO)
    with nullcontext(data) if data else tempfile.TemporaryDirectory(prefix="tasuki-dev-") as directory:
        runtime.run(run(Path(directory)))


class _Reloader:
    def __init__(self, reference: str, controller: server.Controller, client: Client, grace_seconds: float) -> None:
        self._reference, self._controller, self._client = reference, controller, client
        self._grace_seconds = grace_seconds

    async def run(self, sources: Path, stopping: asyncio.Event) -> None:
        """One host at a time, so that no other serves the old graph when a new one is registered."""
        edits = watchfiles.awatch(
            sources, watch_filter=watchfiles.PythonFilter(), stop_event=stopping, ignore_permission_denied=True
        )
        generation = 0
        while not stopping.is_set():
            generation += 1
            # The watch begins before the host reads the code, so no edit falls between them.
            edit = asyncio.ensure_future(anext(edits, None))
            async with self._host(f"dev-{generation}"):
                if changes := await edit:
                    names = sorted({os.path.relpath(path, sources) for _, path in changes})
                    log.info("reloading, as %s%s changed", names[0], " and more" if names[1:] else "")

    @asynccontextmanager
    async def _host(self, name: str) -> AsyncIterator[None]:
        flags = {"controller": self._controller.address, "name": name, "grace-seconds": self._grace_seconds}
        flags |= {name.replace("_", "-"): "" for name in NO_CREDENTIALS}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "tasuki_cli", "host", "--processes=1"),
            *(f"--{flag}={value}" for flag, value in flags.items()),
            *("--", self._reference),
            # Cached bytecode is checked by size and whole seconds, so it would hide a quick, small edit.
            env=hosting.child_environment() | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"},
            # Its own session keeps the terminal's Ctrl-C from reaching it twice.
            start_new_session=True,
        )
        ended, is_wanted = asyncio.create_task(_reap(process)), True
        ended.add_done_callback(lambda _: _report(process) if is_wanted else None)
        try:
            yield
        finally:
            is_wanted = False
            await self._stop(name, process, ended)

    async def _stop(self, name: str, process: asyncio.subprocess.Process, ended: asyncio.Task[None]) -> None:
        # The controller hears first. A host whose loop is blocked could not say that its end is no accident.
        if not self._controller.shell.stopped.done():
            with suppress(TasukiError):
                await self._client.admin.drain_host(name)
        for stop, seconds in (process.terminate, self._grace_seconds + _EXIT_SECONDS), (process.kill, None):
            with suppress(ProcessLookupError):
                stop()
            await asyncio.wait([ended], timeout=seconds)


async def _reap(process: asyncio.subprocess.Process) -> None:
    """Wait for the host to end, and end what its handlers have left running."""
    await process.wait()
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _report(process: asyncio.subprocess.Process) -> None:
    log.warning("the host has ended with status %s; waiting for the next edit", process.returncode)
