"""Builds the OpenTelemetry SDK's providers and exporters. They read most of the `OTEL_*` variables themselves."""

import importlib
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, MetricExporter, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

from tasuki_cli.telemetry import setting
from tasuki_controller.sampling import RatioIds
from tasuki_proto import transport
from tasuki_proto.errors import TasukiError

_PROTOCOLS = {"grpc": "grpc", "http/protobuf": "http"}


@cache
def resource(service: str) -> Resource:
    found = Resource.create()
    is_named = not str(found.attributes[SERVICE_NAME]).startswith("unknown_service")
    return found if is_named else found.merge(Resource({SERVICE_NAME: service}))


def install_tracing(service: str, exporters: list[str]) -> TracerProvider:
    provider = TracerProvider(resource=resource(service), shutdown_on_exit=False, id_generator=_ratio_ids())
    for name in exporters:
        # Stdout is for values.
        exporter = _otlp("TRACES", "trace", "Span") if name == "otlp" else ConsoleSpanExporter(out=sys.stderr)
        provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return provider


def _ratio_ids() -> RatioIds | None:
    if setting("OTEL_TRACES_SAMPLER") in ("traceidratio", "parentbased_traceidratio"):
        # The SDK warns of a bad ratio.
        with suppress(ValueError):
            return RatioIds(float(setting("OTEL_TRACES_SAMPLER_ARG")))
    return None


def install_metering(service: str, exporters: list[str]) -> MeterProvider | None:
    """For the app's own instruments, unless it has a provider."""
    if isinstance(metrics.get_meter_provider(), MeterProvider | metrics.NoOpMeterProvider):
        return None
    readers = [PeriodicExportingMetricReader(metric_exporter(name)) for name in exporters]
    provider = MeterProvider(readers, resource(service), shutdown_on_exit=False)
    metrics.set_meter_provider(provider)
    return provider


def metric_exporter(name: str) -> MetricExporter:
    return _otlp("METRICS", "metric", "Metric") if name == "otlp" else ConsoleMetricExporter(out=sys.stderr)


def _otlp(signal: str, module: str, kind: str) -> Any:
    protocol = setting(f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL") or setting("OTEL_EXPORTER_OTLP_PROTOCOL") or "grpc"
    if protocol not in _PROTOCOLS:
        raise TasukiError("telemetry.invalid", f"the OTLP protocol is {protocol!r}. Use grpc or http/protobuf.")
    transport.prepare_process()
    try:
        found = importlib.import_module(f"opentelemetry.exporter.otlp.proto.{_PROTOCOLS[protocol]}.{module}_exporter")
    except ImportError:
        message = "the OTEL_* variables ask for OTLP, whose exporter is not installed. Run: pip install 'tasuki[otlp]'"
        raise TasukiError("telemetry.no_exporter", message) from None
    return getattr(found, f"OTLP{kind}Exporter")()
