/** One `Result`, built up run by run. */

import { create, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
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

const [CHANGES, VALUES] = [ResultSchema.field.changes.number, ResultSchema.field.values.number];

export class Draft {
  private readonly result: Result;
  /** Changes and values go straight from text to the wire. A `Buffer` for each would cost more than a small handler. */
  private readonly texts = new BinaryWriter();
  private changes = 0;
  private values = 0;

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
      if (attempt.changes) this.changes += this.addTexts(CHANGES, attempt.changes);
      if (attempt.values) this.values += this.addTexts(VALUES, attempt.values);
      if (result.ports.length) this.fillPorts(this.values);
      result.changeEnds.push(this.changes);
      result.valueEnds.push(this.values);
    }
  }

  /** Call once. A message's fields may come in any order, so its parts can be joined. */
  encode(): Uint8Array {
    return this.texts.raw(toBinary(ResultSchema, this.result)).finish();
  }

  private addTexts(field: number, texts: string[]): number {
    for (const text of texts) this.texts.tag(field, WireType.LengthDelimited).string(text);
    return texts.length;
  }

  /** Call before the item's values are added. */
  private addExtras(extras: Extras, run: number): void {
    const { result } = this;
    const [at, firstValue] = [result.changeEnds.length, this.values];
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
