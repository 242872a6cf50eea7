"""Reaches OpenTelemetry only if something else has imported it, so that tracing costs nothing when it is off."""

from __future__ import annotations

import sys
from functools import lru_cache
from typing import TYPE_CHECKING

from tasuki_proto import traceparents

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span, Tracer, TracerProvider

_API = "opentelemetry.trace"


def provider() -> TracerProvider | None:
    """The one that has been installed for the process, if any."""
    if _API not in sys.modules:
        return None
    from opentelemetry import trace

    found = trace.get_tracer_provider()
    return None if isinstance(found, trace.ProxyTracerProvider) else found


def tracer() -> Tracer | None:
    """None while tracing is off."""
    found = provider()
    return None if found is None else _tracer_of(found)


@lru_cache(1)
def _tracer_of(provider: TracerProvider) -> Tracer | None:
    from opentelemetry import trace

    found = provider.get_tracer("tasuki")
    return None if isinstance(found, trace.NoOpTracer) else found


def current() -> str:
    """The traceparent of the caller's span, sampled or not. Empty outside any."""
    # Another thread may be halfway through importing it.
    current_span = getattr(sys.modules.get(_API), "get_current_span", None)
    return traceparent_of(current_span()) if current_span else ""


def traceparent_of(span: Span) -> str:
    ids = span.get_span_context()
    return traceparents.spell(ids.trace_id, ids.span_id, ids.trace_flags) if ids.is_valid else ""


def remote(traceparent: str) -> Span:
    """Stands for a span of another process."""
    from opentelemetry import trace

    trace_id, span_id, flags = traceparents.parse(traceparent)
    return trace.NonRecordingSpan(trace.SpanContext(trace_id, span_id, True, trace.TraceFlags(flags)))


def under(traceparent: str) -> Context:
    """The context in which to start a child of that span, or with none, a root."""
    from opentelemetry import context, trace

    return trace.set_span_in_context(remote(traceparent), context.Context()) if traceparent else context.Context()
