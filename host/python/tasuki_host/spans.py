"""The span of one attempt at a handler or a phase."""

from tasuki_host import errors
from tasuki_proto import traceparents, tracing
from tasuki_proto.errors import TasukiError

CANCELLED = TasukiError("cancelled", "the attempt timed out, was aborted, or lost its lease.")


class AttemptSpan:
    """It is the current span from when it is made until `end`. With tracing off, it only passes its cause on."""

    def __init__(self, name: str, cause: str, attributes: dict[str, str | int], *, apart: bool = False) -> None:
        """It is a child of `cause`; or if `apart`, the root of a new trace, with a link to `cause`."""
        # What the attempt's values, timers and acts are to carry.
        self.traceparent = "" if apart else cause
        self._span = None
        self._has_failed = False
        if (tracer := tracing.tracer()) is None:
            return
        from opentelemetry import context, trace

        parent = tracing.under("" if apart else cause)
        links = [trace.Link(tracing.remote(cause).get_span_context())] if apart else []
        self._span = tracer.start_span(name, parent, trace.SpanKind.CONSUMER, attributes, links)
        self._token = context.attach(trace.set_span_in_context(self._span))
        self.traceparent = traceparents.sampled(tracing.traceparent_of(self._span))

    def fail(self, error: TasukiError, raised: BaseException | None = None) -> None:
        """The first failure stands."""
        if self._span is None or self._has_failed:
            return
        from opentelemetry.trace import StatusCode

        self._has_failed = True
        summary = error.message if raised is None else errors.summary(raised)
        self._span.set_attribute("error.type", error.code)
        self._span.set_status(StatusCode.ERROR, summary)
        if raised is not None:
            # Unlike `record_exception`, this bounds the text, and survives an exception that has none.
            kind, _, text = summary.partition(": ")
            details = {"exception.type": kind, "exception.message": text, "exception.stacktrace": error.message}
            self._span.add_event("exception", details)

    def end(self) -> None:
        if self._span is not None:
            from opentelemetry import context

            context.detach(self._token)
            self._span.end()
