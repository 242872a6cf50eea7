/** Traces, through whatever OpenTelemetry SDK the process has registered. With none, a traceparent is only passed on. */

import {
  type Attributes,
  context,
  isSpanContextValid,
  ROOT_CONTEXT,
  type Span,
  type SpanContext,
  SpanKind,
  SpanStatusCode,
  TraceFlags,
  trace,
} from "@opentelemetry/api";
import { TasukiError } from "../../proto/typescript/errors.js";

/** What to fail a span with when its attempt is given up. */
export const CANCELLED = new TasukiError("cancelled", "the attempt timed out, was aborted, or lost its lease.");

/** The traceparent of the caller's span, sampled or not. Empty outside any. */
export function currentTraceparent(): string {
  const span = trace.getActiveSpan();
  return span ? spell(span.spanContext()) : "";
}

export function unsampled(traceparent: string): string {
  return `${traceparent.slice(0, -2)}00`;
}

export function isSampled(traceparent: string): boolean {
  return Boolean(Number.parseInt(traceparent.slice(-1), 16) & TraceFlags.SAMPLED);
}

/** The span of one attempt at a handler or a phase. Make one only for an attempt that has a cause. */
export class AttemptSpan {
  /** What the attempt's values, timers and acts are to carry. */
  readonly traceparent: string;
  readonly #span: Span;
  #hasFailed = false;

  /** It is a child of `cause`, a traceparent; or if `apart`, the root of a new trace, with a link to `cause`. */
  constructor(name: string, cause: string, attributes: Attributes, { apart = false } = {}) {
    const [, traceId = "", spanId = "", flags = ""] = cause.split("-");
    const remote = { traceId, spanId, traceFlags: Number.parseInt(flags, 16), isRemote: true };
    const parent = apart || !cause ? ROOT_CONTEXT : trace.setSpanContext(ROOT_CONTEXT, remote);
    const links = apart && cause ? [{ context: remote }] : [];
    // With no SDK, this stands for the parent, so its traceparent is `cause`.
    this.#span = trace.getTracer("tasuki").startSpan(name, { kind: SpanKind.CONSUMER, attributes, links }, parent);
    const own = spell(this.#span.spanContext());
    this.traceparent = isSampled(own) ? own : "";
  }

  /** Calls `work` with this as the current span. */
  run<T>(work: () => T): T {
    return context.with(trace.setSpan(context.active(), this.#span), work);
  }

  /** The first failure stands. `thrown` is what the user's code threw, if it did. */
  fail(error: { code: string; message: string }, thrown?: unknown): void {
    if (this.#hasFailed) return;
    this.#hasFailed = true;
    const summary = error.message.split("\n", 1)[0] ?? "";
    this.#span.setAttribute("error.type", error.code).setStatus({ code: SpanStatusCode.ERROR, message: summary });
    if (thrown === undefined) return;
    const name = thrown instanceof Error ? thrown.name : typeof thrown;
    this.#span.recordException({ name, message: summary, stack: error.message });
  }

  end(): void {
    this.#span.end();
  }
}

function spell(ids: SpanContext): string {
  if (!isSpanContextValid(ids)) return "";
  return `00-${ids.traceId}-${ids.spanId}-${ids.traceFlags.toString(16).padStart(2, "0")}`;
}
