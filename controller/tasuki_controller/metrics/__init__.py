"""The controller's metrics. The core counts as it goes, and the SDK is loaded only once something wants them."""

from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING

from tasuki_controller.metrics import readings
from tasuki_controller.shards import Shards

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import MetricExporter
    from opentelemetry.sdk.resources import Resource

    from tasuki_controller.metrics.scraping import Scraper


class Metrics:
    """Call its methods on the controller's event loop."""

    def __init__(self, shards: Shards) -> None:
        self._shards, self._started_ms = shards, time.time_ns() // 1_000_000
        self._scraper: Scraper | None = None

    def prometheus(self) -> tuple[bytes, str]:
        """The body of a response, and its content type."""
        if self._scraper is None:
            from tasuki_controller.metrics.scraping import Scraper

            self._scraper = Scraper(self._started_ms)
        return self._scraper.render(readings.take_all(self._shards))

    def push(self, exporter: MetricExporter, resource: Resource) -> MeterProvider:
        """Export at intervals, and once more when the result is shut down. That must not be done on the loop."""
        from tasuki_controller.metrics.pushing import Pusher

        return Pusher(exporter, partial(readings.take_all, self._shards)).provide(resource, self._started_ms)
