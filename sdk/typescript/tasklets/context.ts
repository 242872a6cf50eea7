/** What a handler can ask and do besides changing its state. */

import type { Frozen } from "../state/types.js";
import type { Task } from "../tasks/task.js";

/** A timer that has come due. */
export interface TimerFiring<Payload = unknown> {
  readonly name: string;
  readonly kind: "wall" | "event";
  /** Epoch milliseconds. */
  readonly scheduledAt: number;
  readonly payload: Payload;
}

export interface StartTaskOptions {
  /** By default, one that is the same for every attempt. */
  id?: string;
  conversation?: string;
  background?: boolean;
}

/** A value is captured at the call, so it may be a part of the state. */
type Open<T> = T | Frozen<T>;

/** A payload may be left out, and is then null, only if its type allows that. */
type Carrying<Payload> = null extends Payload ? { payload?: Open<Payload> } : { payload: Open<Payload> };

/**
 * One attempt at one input. Values are captured at the call, and take effect when the attempt commits.
 * Its methods need their `this`, so call them on it.
 */
export interface Ctx<Input = unknown, Emitted = unknown, Payload = unknown> {
  /** The Cell's key; empty when the tasklet is unkeyed. */
  readonly key: string;
  /** 1 for the first attempt, and one more for each that has failed. */
  readonly attempt: number;
  /** Equal for every attempt at this input at this node, also after a redrive, and for nothing else. */
  readonly idempotencyKey: string;
  /** Aborts once nothing that this attempt does can commit: it timed out, or the host lost its lease. */
  readonly abortSignal: AbortSignal;
  /** Whether the input's event time is behind the watermark. */
  readonly isLate: boolean;
  /** The id of the saga run that this is part of. Empty in a flow, and in `onTimer`. */
  readonly runId: string;
  /** In `compensate`, the inputs that this Cell settled in the run. Elsewhere, the one input, if there is one. */
  readonly inputs: Input[];

  /** Sends a value to the nodes and outputs that come after `port`, by default "out". */
  emit(this: object, value: Open<Emitted>, port?: string): void;
  /** Whether any node or output comes after this port. */
  isConsumed(this: object, port: string): boolean;
  /**
   * The tasklet's clock, fixed for the attempt: the input's event time with `eventTime`, the Cell's count of changes
   * with `logicalClock`, and otherwise epoch milliseconds at dispatch. In `onTimer`, the first and last are the
   * scheduled time.
   */
  now(this: object): number;
  /** Deletes the Cell's state and timers. Its next input starts afresh. */
  deleteCell(this: object): void;
  /** In a steps relay: emitting nothing is no mistake. The run goes on without the stages that need a value. */
  skip(this: object): void;

  /** Has `onTimer` called by the wall clock; `afterMs` counts from the commit. The same name replaces a timer. */
  setTimer(
    this: object,
    name: string,
    options: ({ afterMs: number; at?: undefined } | { at: Date | number; afterMs?: undefined }) & Carrying<Payload>,
  ): void;
  /** Has `onTimer` called when the watermark reaches `at`. The same name replaces a timer. */
  setEventTimer(this: object, name: string, options: { at: Date | number } & Carrying<Payload>): void;
  /** Does nothing if there is no such timer. */
  cancelTimer(this: object, name: string): void;

  /** Starts a task, unless one of this kind has the id. Returns the id. */
  startTask<Given>(this: object, kind: Task<Given>, input: NoInfer<Given>, options?: StartTaskOptions): string;
  startTask(this: object, kind: string, input?: unknown, options?: StartTaskOptions): string;
  /** If there is no such task, the input fails. */
  signal(this: object, id: string, name: string, payload?: unknown, options?: { dedupeId?: string }): void;
  /** If there is no such task, the input fails. */
  abortTask(this: object, id: string): void;
}
