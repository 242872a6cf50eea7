"""`tasuki host`, as one process or as the parent of several."""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import time
from typing import NoReturn

from tasuki_cli import credentials, logs, signals, terminal
from tasuki_cli.apps import load_app
from tasuki_cli.telemetry import Telemetry
from tasuki_host import Host, HostOptions
from tasuki_proto import runtime
from tasuki_proto.errors import TasukiError

# How a child says that starting it again would not help.
_REFUSED = 78
_PARENT = "_TASUKI_PARENT"

log = logging.getLogger("tasuki.host")


def serve(reference: str, address: str, options: HostOptions) -> None:
    def on_stuck() -> None:
        telemetry.close()
        if host.told_to_stop:
            log.error("exiting without draining, because a handler holds the event loop.")
            os._exit(1)
        _restart("a handler holds the event loop.")

    async def run() -> None:
        signals.on_stop(asyncio.get_running_loop(), host.stop, host.expect_stop)
        orphaned = asyncio.create_task(_stop_with_parent(host))
        await host.run()
        orphaned.cancel()

    _pass_token_on()
    try:
        host = Host(load_app(reference), address, options, on_stuck, **credentials.given())
        logs.include_others()
        with Telemetry("tasuki-host") as telemetry:
            telemetry.start(runs_app=True)
            runtime.run(run())
    except TasukiError as error:
        if error.code == "host.hung":
            _restart(error.message)
        if _PARENT not in os.environ:
            raise
        terminal.say(f"error: {error}")
        sys.exit(_REFUSED)


async def _stop_with_parent(host: Host) -> None:
    if parent := os.environ.get(_PARENT):
        while os.getppid() == int(parent):
            await asyncio.sleep(1)
        host.stop()


def child_environment() -> dict[str, str]:
    """For a host that is to stop when this process has gone."""
    return os.environ | {_PARENT: str(os.getpid())}


def _pass_token_on() -> None:
    """By its variable, to the processes that `_command` starts. Other users could read it in their arguments."""
    if (token := credentials.given().get("token")) is not None:
        os.environ["TASUKI_TOKEN"] = token
        if token:
            os.environ.pop("TASUKI_TOKEN_FILE", None)


def _command() -> list[str]:
    command, arguments = [sys.executable], iter(sys.orig_argv[1:])
    for argument in arguments:
        if argument == "--token":
            next(arguments, None)
        elif not argument.startswith("--token="):
            command.append(argument)
    return command


def _restart(reason: str) -> NoReturn:
    """Nothing else can end a thread that will not return."""
    log.error("restarting, because %s", reason)
    os.execv(sys.executable, _command())


def supervise(count: int) -> int:
    """Keep `count` hosts running until a signal comes. Returns the exit code."""
    stopping = False

    def stop(*_: object) -> None:
        nonlocal stopping
        stopping = True

    def start() -> subprocess.Popen[bytes]:
        # Its own session keeps the terminal's Ctrl-C from reaching it twice.
        return subprocess.Popen([*_command(), "--processes", "1"], env=child_environment(), start_new_session=True)

    _pass_token_on()
    for number in signals.STOP_SIGNALS:
        signal.signal(number, stop)
    children = [start() for _ in range(count)]
    while not (stopping or any(child.poll() == _REFUSED for child in children)):
        for index, child in enumerate(children):
            if child.returncode not in (None, _REFUSED):
                log.warning("host process %d ended with status %d; starting another", child.pid, child.returncode)
                children[index] = start()
        time.sleep(0.2)
    for child in children:
        child.terminate()
    return int(_REFUSED in [child.wait() for child in children])
