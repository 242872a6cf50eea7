"""`tasuki controller`."""

import asyncio
import logging
from pathlib import Path

from tasuki_cli import signals, terminal
from tasuki_controller import server
from tasuki_controller.core.tuning import Tuning
from tasuki_proto import runtime


def serve(data: Path, listen: str, http: str | None, lease_seconds: float, mailbox_capacity: int) -> None:
    async def run() -> None:
        tuning = Tuning(mailbox_capacity=mailbox_capacity)
        async with server.serve(data, listen, http=http, lease_seconds=lease_seconds, tuning=tuning) as controller:
            signals.on_stop(asyncio.get_running_loop(), controller.shell.stop)
            log = logging.getLogger("tasuki.controller")
            if controller.http_address:
                log.info("serving HTTP at http://%s", controller.http_address)
            log.info("listening on %s, with data in %s", controller.address, data)
            await controller.wait()

    terminal.log_to_stderr(logging.INFO)
    runtime.run(run())
