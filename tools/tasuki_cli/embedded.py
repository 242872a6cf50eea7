"""`tasuki run`: a controller, a host and a load in one process."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import BinaryIO

from tasuki import App, Client
from tasuki_cli import loads, logs, signals
from tasuki_cli.apps import load_app
from tasuki_cli.telemetry import Telemetry
from tasuki_cli.tracking import TrackedLoad
from tasuki_controller import server
from tasuki_host.host import Host, HostOptions
from tasuki_proto import runtime, transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.targets import NO_CREDENTIALS


def run(
    reference: str,
    file: loads.File,
    relay: str | None,
    output: str | None,
    data: Path | None,
    *,
    keep_going: bool,
    final: bool,
) -> int:
    """Returns the exit code."""
    with ExitStack() as stack:
        stdout = stack.enter_context(_own_stdout())
        app = load_app(reference)
        logs.include_others()
        telemetry = stack.enter_context(Telemetry("tasuki"))
        telemetry.start(runs_app=True)
        load = TrackedLoad(
            _choose_relay(app, relay), file, output, stdout, keep_going=keep_going, final=final or not data
        )
        directory = data or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tasuki-")))
        runtime.run(_serve(app, directory, load, telemetry))
    return load.summarize()


@contextmanager
def _own_stdout() -> Iterator[BinaryIO]:
    """Whatever the app prints, also from C or a child process, goes to stderr instead of among the outputs."""
    with open(os.dup(1), "wb") as stdout, redirect_stdout(sys.stderr):
        os.dup2(2, 1)
        yield stdout


def _choose_relay(app: App, name: str | None) -> str:
    names = [relay.name for relay in app.relays]
    if name in names or (name is None and len(names) == 1):
        return name or names[0]
    raise TasukiError(
        "relay.not_found", f"choose one of the app's relays with --relay: {', '.join(names) or 'it has none'}."
    )


async def _serve(app: App, directory: Path, load: TrackedLoad, telemetry: Telemetry) -> None:
    async with (
        server.serve(directory, "127.0.0.1:0") as controller,
        Client(controller.address, **NO_CREDENTIALS) as client,
    ):
        telemetry.export(controller.metrics)
        host = Host(app, controller.address, HostOptions(grace_seconds=0), **NO_CREDENTIALS)

        async def work() -> None:
            await host.registered.wait()
            signals.on_stop(asyncio.get_running_loop(), load.interrupt)
            await load.run(client.operations)
            host.stop()
            await asyncio.Future()

        # Whatever an earlier run left unfinished is part of this one, so the marks are taken before the host starts.
        await load.mark(client)
        await transport.first_to_end(*map(asyncio.create_task, (controller.wait(), host.run(), work())))
        # What was committed while the host stopped would be behind the next run's marks.
        await load.finish(client.operations)
