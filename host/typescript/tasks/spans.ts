/** The spans of one reservation of a traced task: one for each phase, with the commit that ends it. */

import type { Attributes } from "@opentelemetry/api";
import { NextKind, type Reserve, type TaskOp } from "../../../proto/typescript/v1/task_pb.js";
import { AttemptSpan, CANCELLED } from "../../../sdk/typescript/tracing.js";

/** From this step on, each phase begins a trace of its own, so that a task that loops makes no endless one. */
const STEPS_IN_TRACE = 100n;

type Cause = Parameters<AttemptSpan["fail"]>[0];

export class PhaseSpans {
  private span: AttemptSpan | undefined;
  /** What the last commit would fail the task with. */
  private outcome: Cause | undefined;

  constructor(
    private readonly order: Reserve,
    private readonly kind: string,
  ) {}

  /** Ends the last phase's span, and starts the next. */
  begin(tag: string, step: bigint, task: { attempt: number; idempotencyKey: string }): AttemptSpan {
    this.end(false);
    const name = this.order.abort ? `abort ${this.kind}` : `phase ${this.kind}/${tag}`;
    return this.open(name, step, { "tasuki.attempt": task.attempt, "tasuki.idempotency_key": task.idempotencyKey });
  }

  committing(op: TaskOp): void {
    this.outcome = op.next === NextKind.FAIL ? op.error : undefined;
    for (const act of op.effects?.acts ?? []) act.traceparent = this.span?.traceparent ?? "";
  }

  /** What fails before the first phase gets a span for the purpose. */
  fail(error: Cause, thrown?: unknown): void {
    (this.span ?? this.open(`prepare ${this.kind}`, this.order.step, {})).fail(error, thrown);
  }

  end(isCancelled: boolean): void {
    const error = isCancelled ? CANCELLED : this.outcome;
    if (error) this.span?.fail(error);
    this.span?.end();
    this.span = this.outcome = undefined;
  }

  private open(name: string, step: bigint, more: Attributes): AttemptSpan {
    const attributes = { "tasuki.kind": this.kind, "tasuki.id": this.order.id, "tasuki.step": Number(step), ...more };
    this.span = new AttemptSpan(name, this.order.traceparent, attributes, { apart: step >= STEPS_IN_TRACE });
    return this.span;
  }
}
