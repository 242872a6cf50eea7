"""`tasuki controller`."""

import asyncio
import logging
from pathlib import Path

from tasuki_cli import logs, signals
from tasuki_cli.telemetry import Telemetry
from tasuki_controller import server
from tasuki_controller.access.settings import Access
from tasuki_controller.core.tuning import Tuning
from tasuki_proto import runtime


def serve(
    data: Path, listen: str, http: str | None, lease_seconds: float, mailbox_capacity: int, access: Access
) -> None:
    async def run() -> None:
        tuning = Tuning(mailbox_capacity=mailbox_capacity)
        serving = server.serve(data, listen, http=http, lease_seconds=lease_seconds, tuning=tuning, access=access)
        async with serving as controller:
            telemetry.export(controller.metrics)
            signals.on_stop(asyncio.get_running_loop(), controller.shell.stop)
            log = logging.getLogger("tasuki.controller")
            if controller.http_address:
                log.info("serving HTTP at %s://%s", "https" if access.tls_cert else "http", controller.http_address)
            log.info("listening on %s, with data in %s", controller.address, data)
            await controller.wait()

    logs.include_others()
    with Telemetry("tasuki-controller") as telemetry:
        telemetry.start(runs_app=False)
        runtime.run(run())
