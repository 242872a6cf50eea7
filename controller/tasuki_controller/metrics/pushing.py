"""Sends readings to an exporter, at the interval that the environment sets."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from opentelemetry.sdk.metrics.export import MetricExporter, PeriodicExportingMetricReader

from tasuki_controller.metrics.instruments import Instruments
from tasuki_controller.metrics.readings import ByShard

_LOOK_SECONDS = 0.05


class Pusher(Instruments, PeriodicExportingMetricReader):
    """Make it on the controller's loop. It collects and exports on a thread of its own."""

    def __init__(self, exporter: MetricExporter, take: Callable[[], ByShard]) -> None:
        self._loop, self._take = asyncio.get_running_loop(), take
        super().__init__(exporter)

    def refresh(self) -> None:
        taken = Future[ByShard]()
        # It is raised if the loop is closed.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(lambda: taken.set_result(self._take()))
        while not self._loop.is_closed():
            with suppress(TimeoutError):
                self.readings = taken.result(_LOOK_SECONDS)
                return
        # The last export comes after the loop has ended, when nothing can change the core.
        self.readings = self._take()
