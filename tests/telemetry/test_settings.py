import sys
import threading

import pytest
from opentelemetry import trace

from support.embedded import refused
from tasuki_cli import providers, telemetry

ENDPOINT = "http://127.0.0.1:1"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ([], [])),
        ({"SERVICE_NAME": "shop", "TRACES_SAMPLER": "always_on", "TRACES_EXPORTER": ""}, ([], [])),
        ({"EXPORTER_OTLP_ENDPOINT": ENDPOINT}, (["otlp"], ["otlp"])),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": ENDPOINT}, (["otlp"], [])),
        ({"EXPORTER_OTLP_ENDPOINT": ENDPOINT, "TRACES_EXPORTER": "none", "METRICS_EXPORTER": "prometheus"}, ([], [])),
        ({"TRACES_EXPORTER": "Console, otlp"}, (["console", "otlp"], [])),
        ({"EXPORTER_OTLP_ENDPOINT": ENDPOINT, "SDK_DISABLED": "TRUE"}, ([], [])),
    ],
)
def test_only_what_is_named_is_exported(monkeypatch, settings, expected):
    for name, value in settings.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    assert (telemetry.exporters_for("TRACES"), telemetry.exporters_for("METRICS")) == expected


def test_an_unknown_exporter_or_protocol_is_refused(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "zipkin")
    with refused("telemetry.invalid", "OTEL_TRACES_EXPORTER", "zipkin"):
        telemetry.exporters_for("TRACES")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    with refused("telemetry.invalid", "http/json"):
        providers.metric_exporter("otlp")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.grpc.metric_exporter", None)
    with refused("telemetry.no_exporter", "tasuki[otlp]"):
        providers.metric_exporter("otlp")


def test_an_export_that_hangs_does_not_keep_the_process(monkeypatch, traces):
    released = threading.Event()
    monkeypatch.setattr(telemetry, "FLUSH_SECONDS", 0.01)
    monkeypatch.setattr(trace.get_tracer_provider(), "force_flush", released.wait)
    with telemetry.Telemetry("test") as started:
        started.start(runs_app=False)
    released.set()
