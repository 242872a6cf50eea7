"""Readings in Prometheus's text format."""

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.resources import Resource
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from tasuki_controller.metrics.instruments import Instruments
from tasuki_controller.metrics.readings import ByShard


class _Reader(Instruments, PrometheusMetricReader):
    pass


class Scraper:
    def __init__(self, started_ms: int) -> None:
        self._registry = CollectorRegistry()
        self._reader = _Reader(disable_target_info=True, scope_info_enabled=False, registry=self._registry)
        self._provider = self._reader.provide(Resource.get_empty(), started_ms)

    def render(self, readings: ByShard) -> tuple[bytes, str]:
        self._reader.readings = readings
        return generate_latest(self._registry), CONTENT_TYPE_PLAIN_0_0_4
