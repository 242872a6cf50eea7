import os
from contextlib import closing

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from support.embedded import eventually
from support.otlp import Receiver


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


class Traces:
    """The spans of this process, in which tracing is on between `install` and the end of the test."""

    def __init__(self, monkeypatch):
        self._monkeypatch, self._exporter = monkeypatch, InMemorySpanExporter()
        self.install()

    def install(self, **options):
        provider = TracerProvider(shutdown_on_exit=False, **options)
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self._monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
        self.span = provider.get_tracer("test").start_as_current_span

    def turn_off(self):
        self._monkeypatch.setattr(trace, "get_tracer_provider", trace.ProxyTracerProvider)

    def named(self, name=""):
        return [span for span in self._exporter.get_finished_spans() if span.name.startswith(name)]

    async def wait_for(self, name, count=1):
        async def probe():
            return len(self.named(name)) >= count

        await eventually(probe)
        return self.named(name)

    def path(self, span):
        """The names from its root down."""
        by_id = {each.context.span_id: each for each in self.named()}
        return f"{self.path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    def paths(self, name=""):
        return [self.path(span) for span in self.named(name)]


@pytest.fixture
def traces(monkeypatch):
    return Traces(monkeypatch)
