/** One attempt at one item. It is the handler's `ctx`, and holds all its effects, so a failed one is simply dropped. */

import { inspect } from "node:util";
import { create } from "@bufbuild/protobuf";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { checkAttempt, checkKey, ITEM_BYTES } from "../../../proto/typescript/limits.js";
import { type Timer, TimerKind, TimerSchema } from "../../../proto/typescript/v1/host_pb.js";
import type { Act } from "../../../proto/typescript/v1/task_pb.js";
import { checkOptionNames } from "../../../sdk/typescript/options.js";
import type { Recorder } from "../../../sdk/typescript/state/journal.js";
import type { Ctx, StartTaskOptions } from "../../../sdk/typescript/tasklets/context.js";
import * as acts from "../../../sdk/typescript/tasks/acts.js";
import type { Task } from "../../../sdk/typescript/tasks/task.js";
import { durationMs, epochMs } from "../../../sdk/typescript/times.js";
import { encode, stringify } from "../../../sdk/typescript/values.js";
import type { Problem } from "../errors.js";
import { inputsOf } from "./calls.js";
import type { Run } from "./run.js";
import { nextCause, originOf } from "./timers.js";

/** In place of an input's position. */
export const FIRING = -1;

/** The effects that most attempts lack. */
export class Extras {
  /** By index in the attempt's values, the ports other than "out". */
  readonly ports: [number, string][] = [];
  readonly timers: Timer[] = [];
  readonly acts: Act[] = [];
  rejection: Problem | undefined;
  fired: string | undefined;
  /** What its values, timers and acts carry. */
  traceparent = "";
  skipped = false;
  deleted = false;
}

interface TimerOptions {
  afterMs?: number | undefined;
  at?: Date | number | undefined;
  payload?: unknown;
}

export class Attempt implements Ctx, Recorder {
  changes: string[] | undefined;
  values: string[] | undefined;
  /** Of a router. */
  eventTime: number | undefined;
  extras: Extras | undefined;
  bytes = 0;
  changeBytes = 0;
  readonly #run: Run;
  readonly #changeSeq: number;
  readonly #isFirst: boolean;
  #items = 0;
  #aborter: AbortController | undefined;

  /** A firing that was redriven has both a position and a timer. */
  constructor(
    run: Run,
    readonly position: number,
    readonly timer: Timer | undefined,
  ) {
    this.#run = run;
    this.#changeSeq = run.changeSeq;
    this.#isFirst = run.itemsDone === 0;
  }

  get key(): string {
    return this.#run.batch.served.shownKey(this.#run.key);
  }

  get attempt(): number {
    return 1 + (this.#isFirst ? (this.#run.batch.work.failedAttempts[this.#run.index] ?? 0) : 0);
  }

  get idempotencyKey(): string {
    const { work, storeId } = this.#run.batch;
    if (this.position === FIRING) return `${storeId}-${work.node}-${originOf(this.timer as Timer)}`;
    const seq = `${work.seqs[this.position]}`;
    return work.origins[seq] ?? `${storeId}-${work.node}-${seq}`;
  }

  get abortSignal(): AbortSignal {
    this.#aborter ??= new AbortController();
    return this.#aborter.signal;
  }

  get isLate(): boolean {
    const { eventTimes, watermarks } = this.#run.batch.work;
    return !this.timer && (eventTimes[this.position] ?? 0n) < (watermarks[this.position] ?? 0n);
  }

  get runId(): string {
    return this.timer ? "" : (this.#run.batch.work.runIds[this.position] ?? "");
  }

  get inputs(): unknown[] {
    return this.timer ? [] : inputsOf(this.#run.batch, this.position);
  }

  emit(value: unknown, port = "out"): void {
    this.#checkLive();
    const text = stringify(value, "the emitted value");
    if (port === "out") this.addValue(text);
    else {
      checkName("the port", port);
      this.more().ports.push([this.addValue(text, Buffer.byteLength(port)), port]);
    }
  }

  isConsumed(port: string): boolean {
    return this.#run.batch.work.consumedPorts.includes(port);
  }

  now(): number {
    const { work, served } = this.#run.batch;
    if (served.tasklet.spec.logicalClock) return this.#changeSeq;
    return Number(this.timer?.timeMs ?? work.eventTimes[this.position] ?? work.nowMs);
  }

  deleteCell(): void {
    this.#checkLive();
    this.more().deleted = true;
  }

  skip(): void {
    this.#checkLive();
    this.more().skipped = true;
  }

  setTimer(name: string, options: TimerOptions = {}): void {
    checkOptionNames("setTimer", options, ["afterMs", "at", "payload"]);
    const { afterMs, at, payload } = options;
    if ((afterMs === undefined) === (at === undefined)) throw misused("setTimer takes either { afterMs } or { at }.");
    if (afterMs === undefined) this.#addTimer(name, TimerKind.WALL, epochMs(at, "at", Math.ceil), payload);
    else this.#addTimer(name, TimerKind.AFTER, durationMs(afterMs, "afterMs"), payload);
  }

  setEventTimer(name: string, options: TimerOptions = {}): void {
    checkOptionNames("setEventTimer", options, ["at", "payload"]);
    const { at, payload } = options;
    if (!this.#run.batch.served.options.eventTime) {
      throw misused("setEventTimer needs the tasklet to have eventTime. Add it, or use setTimer.");
    }
    this.#addTimer(name, TimerKind.EVENT, epochMs(at, "at", Math.ceil), payload);
  }

  cancelTimer(name: string): void {
    this.#addTimer(name, TimerKind.CANCEL, 0, null);
  }

  startTask(kind: Task | string, input?: unknown, options: StartTaskOptions = {}): string {
    checkOptionNames("startTask", options, ["id", "conversation", "background"]);
    const id = options.id ?? `${this.idempotencyKey}-${this.extras?.acts.length ?? 0}`;
    this.#addAct(acts.start(kind, input, { ...options, id }));
    return id;
  }

  signal(id: string, name: string, payload?: unknown, options?: { dedupeId?: string }): void {
    this.#addAct(acts.signal(id, name, payload, options));
  }

  abortTask(id: string): void {
    this.#addAct(acts.abort(id));
  }

  // The rest is not for handlers.

  record(line: string): void {
    const bytes = Buffer.byteLength(line);
    this.#grow(bytes);
    this.changeBytes += bytes;
    if (this.changes) this.changes.push(line);
    else this.changes = [line];
  }

  /** Returns its index. */
  addValue(text: string, portBytes = 0): number {
    this.#grow(Buffer.byteLength(text) + portBytes);
    if (this.values) return this.values.push(text) - 1;
    this.values = [text];
    return 0;
  }

  more(): Extras {
    this.extras ??= new Extras();
    return this.extras;
  }

  abort(reason: TasukiError): void {
    this.#aborter ??= new AbortController();
    this.#aborter.abort(reason);
  }

  [inspect.custom](): string {
    return `Ctx { key: ${inspect(this.key)} }`;
  }

  #addTimer(name: string, kind: TimerKind, timeMs: number, given: unknown): void {
    this.#checkLive();
    const { served, work } = this.#run.batch;
    if (!served.options.onTimer) throw misused("timers need the tasklet to have onTimer(firing, state, ctx). Add it.");
    checkName("the timer's name", name);
    const payload = encode(given ?? null, "the timer's payload");
    const cause = this.position === FIRING ? nextCause(this.timer as Timer) : work.seqs[this.position];
    this.#grow(Buffer.byteLength(name) + payload.length);
    const { timers, traceparent } = this.more();
    timers.push(create(TimerSchema, { name, kind, timeMs: BigInt(timeMs), payload, cause, traceparent }));
  }

  #addAct(act: Act): void {
    this.#checkLive();
    this.#grow(act.value.length + Buffer.byteLength(act.id + act.name + act.conversation + act.dedupeId));
    act.traceparent = this.more().traceparent;
    this.more().acts.push(act);
  }

  #grow(bytes: number): void {
    const size = this.bytes + bytes + ITEM_BYTES;
    checkAttempt("all that this attempt emits and records", size, this.#items + 1);
    this.#items++;
    this.bytes = size;
  }

  #checkLive(): void {
    if (this.#run.attempt === this) return;
    throw new TasukiError("ctx.expired", "ctx was used after its handler returned. Await the work before returning.");
  }
}

function checkName(thing: string, name: string): void {
  checkKey(thing, name);
  if (/\p{Cc}/u.test(name))
    throw new TasukiError("value.invalid", `${thing} is ${inspect(name)}. Give printable text.`);
}

function misused(message: string): TasukiError {
  return new TasukiError("handler.invalid", message);
}
