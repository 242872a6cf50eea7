/** The span of an attempt that is traced. */

import { AttemptSpan } from "../../../sdk/typescript/tracing.js";
import { type Attempt, FIRING } from "./attempt.js";
import type { Batch } from "./batch.js";
import type { HandlerName } from "./calls.js";
import { isFromFiring } from "./timers.js";

export function openSpan({ work, served }: Batch, name: HandlerName, attempt: Attempt): AttemptSpan | undefined {
  const { timer, position } = attempt;
  const cause = position === FIRING ? timer?.traceparent : work.traceparents[`${work.seqs[position]}`];
  if (!cause) return undefined;
  const { relayName, nodeName } = served.assign;
  const attributes = {
    "tasuki.relay": relayName,
    "tasuki.node": nodeName,
    "tasuki.attempt": attempt.attempt,
    "tasuki.idempotency_key": attempt.idempotencyKey,
    ...(served.isKeyed && { "tasuki.key": attempt.key }),
    ...(attempt.runId && { "tasuki.run_id": attempt.runId }),
    ...(timer && { "tasuki.timer": timer.name }),
  };
  // Spans are named alike in every language.
  const title = `${name === "onTimer" ? "on_timer" : name} ${relayName}/${nodeName}`;
  // A timer that sets itself again and again would make a trace with no end.
  const span = new AttemptSpan(title, cause, attributes, { apart: timer !== undefined && isFromFiring(timer) });
  attempt.more().traceparent = span.traceparent;
  return span;
}
