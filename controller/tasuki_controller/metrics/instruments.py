"""Gives readings to the OpenTelemetry SDK. Importing this loads the SDK."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from opentelemetry.metrics import CallbackOptions, Observation
from opentelemetry.sdk.metrics import MeterProvider, export
from opentelemetry.sdk.resources import Resource

from tasuki_controller.core.meters import BOUNDS
from tasuki_controller.metrics import catalog
from tasuki_controller.metrics.readings import ByShard


class Instruments(export.MetricReader):
    """Mix this in before a reader. When that collects, it gets `readings`.

    The SDK has no observable histogram, so the core's buckets are added to what the reader receives.
    """

    readings: ByShard = ()

    def provide(self, resource: Resource, started_ms: int) -> MeterProvider:
        self._started_ns = started_ms * 1_000_000
        provider = MeterProvider([self], resource, shutdown_on_exit=False)
        meter = provider.get_meter("tasuki")
        # Callbacks are called in the order that their instruments were made. This one has no points to export.
        meter.create_observable_gauge(catalog.PREFIX + "collection", [self._begin])
        makers = (meter.create_observable_counter, catalog.COUNTERS), (meter.create_observable_gauge, catalog.GAUGES)
        for make, metrics in makers:
            for name, metric in metrics.items():
                make(catalog.PREFIX + name, [partial(self._observe, name, metric)], metric.unit, metric.description)
        return provider

    def refresh(self) -> None:
        """Called as each collection begins."""

    def _begin(self, _: CallbackOptions) -> list[Observation]:
        self.refresh()
        return []

    def _observe(self, name: str, metric: catalog.Metric, _: CallbackOptions) -> Iterator[Observation]:
        for shard, readings in self.readings:
            for labels, value in readings.numbers[name].items():
                yield Observation(value, dict(zip(metric.labels, labels, strict=True)) | shard)

    def _receive_metrics(self, metrics_data: export.MetricsData, timeout_millis: float = 10_000, **kwargs: Any) -> None:
        [resource] = metrics_data.resource_metrics
        own, *others = sorted(resource.scope_metrics, key=lambda scoped: scoped.scope.name != "tasuki")
        own = replace(own, metrics=[*own.metrics, *self._histograms()])
        whole = export.MetricsData([replace(resource, scope_metrics=[own, *others])])
        super()._receive_metrics(whole, timeout_millis, **kwargs)  # type: ignore[safe-super]

    def _histograms(self) -> Iterator[export.Metric]:
        for name in dict.fromkeys(name for _, readings in self.readings for name in readings.spreads):
            metric = catalog.HISTOGRAMS[name]
            points = [
                export.HistogramDataPoint(
                    attributes=dict(zip(metric.labels, labels, strict=True)) | shard,
                    start_time_unix_nano=self._started_ns,
                    time_unix_nano=time.time_ns(),
                    count=sum(spread.counts),
                    sum=spread.total,
                    bucket_counts=spread.counts,
                    explicit_bounds=BOUNDS,
                    min=spread.least,
                    max=spread.most,
                )
                for shard, readings in self.readings
                for labels, spread in readings.spreads[name].items()
            ]
            data = export.Histogram(points, export.AggregationTemporality.CUMULATIVE)
            yield export.Metric(catalog.PREFIX + name, metric.description, metric.unit, data)
