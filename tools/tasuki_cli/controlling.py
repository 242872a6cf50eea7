"""`tasuki controller`."""

import asyncio
import logging
from pathlib import Path
from typing import Any

from tasuki_cli import logs, signals
from tasuki_cli.telemetry import Telemetry
from tasuki_controller import server
from tasuki_controller.access.settings import Access
from tasuki_proto import runtime


def serve(data: Path, listen: str, access: Access, **options: Any) -> None:
    """`options` are those of `server.serve`."""

    async def run() -> None:
        async with server.serve(data, listen, access=access, **options) as controller:
            telemetry.export(controller.metrics)
            signals.on_stop(asyncio.get_running_loop(), controller.stop)
            log = logging.getLogger("tasuki.controller")
            if controller.http_address:
                log.info("serving HTTP at %s://%s", "https" if access.tls_cert else "http", controller.http_address)
            log.info("listening on %s, with data in %s", controller.address, data)
            await controller.wait()
        # A request that came as the server stopped may not have reached its handler. Cancelled, it logs a traceback.
        if rest := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(rest, timeout=1)

    logs.include_others()
    with Telemetry("tasuki-controller") as telemetry:
        telemetry.start(runs_app=False)
        runtime.run(run())
