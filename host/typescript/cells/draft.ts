/** One `Result`, built up run by run. */

import { create } from "@bufbuild/protobuf";
import {
  RejectionSchema,
  type Result,
  ResultSchema,
  type StopKind,
  StopSchema,
} from "../../../proto/typescript/v1/host_pb.js";
import { type Problem, toWire } from "../errors.js";
import type { Attempt, Extras } from "./attempt.js";

export interface Stop {
  kind: StopKind;
  error?: Problem | undefined;
}

export class Draft {
  readonly result: Result;

  constructor(lease: bigint) {
    this.result = create(ResultSchema, { lease });
  }

  add(key: string, changeSeq: number, done: readonly Attempt[], stop?: Stop): void {
    const { result } = this;
    const run = result.keys.push(key) - 1;
    result.changeSeqs.push(BigInt(changeSeq));
    result.counts.push(done.length);
    if (stop) result.stops.push(create(StopSchema, { run, kind: stop.kind, error: stop.error && toWire(stop.error) }));
    for (const attempt of done) {
      if (attempt.extras) this.addExtras(attempt.extras, run);
      if (attempt.eventTime !== undefined) result.eventTimes.push(BigInt(attempt.eventTime));
      if (attempt.changes) for (const change of attempt.changes) result.changes.push(Buffer.from(change));
      if (attempt.values) for (const value of attempt.values) result.values.push(Buffer.from(value));
      if (result.ports.length) this.fillPorts(result.values.length);
      result.changeEnds.push(result.changes.length);
      result.valueEnds.push(result.values.length);
    }
  }

  /** Call before the item's values are added. */
  private addExtras(extras: Extras, run: number): void {
    const { result } = this;
    const [at, firstValue] = [result.changeEnds.length, result.values.length];
    for (const [index, port] of extras.ports) {
      this.fillPorts(firstValue + index);
      result.ports.push(port);
    }
    for (const timer of extras.timers) result.timers.push({ ...timer, at });
    for (const act of extras.acts) result.acts.push({ ...act, at });
    if (extras.rejection)
      result.rejections.push(create(RejectionSchema, { input: at, error: toWire(extras.rejection) }));
    if (extras.fired !== undefined) result.fired[at] = extras.fired;
    if (extras.traceparent) result.traceparents[at] = extras.traceparent;
    if (extras.skipped) result.skipped.push(at);
    if (extras.deleted) result.deleted.push(run);
  }

  private fillPorts(count: number): void {
    while (this.result.ports.length < count) this.result.ports.push("out");
  }
}
