/** What a phase and a commit function are given. The host implements both. */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { AsConst, Next } from "./next.js";
import type { AsJson, Entry, Outcome, Signal, TaskId } from "./records.js";
import type { Task } from "./task.js";

// biome-ignore lint/suspicious/noConfusingVoidType: a function with no `return` gives void, not undefined
export type Returned<T> = T | void | PromiseLike<T | void>;

/** A `Next`, or a function whose work on its `Tx` commits with the `Next` that it returns, if it returns one. */
export type Commit<Checkpoints, Result> =
  Next<AsConst<Checkpoints>, AsConst<Result>> | ((tx: Tx) => Returned<Next<AsConst<Checkpoints>, AsConst<Result>>>);

/** A task's committed record, for one call of one handler. `Checkpoints` and `Result` are what it may commit. */
export interface RunningTask<Input = unknown, Checkpoint = unknown, Checkpoints = never, Result = never> {
  readonly id: string;
  readonly conversationId: string;
  readonly kind: string;
  readonly version: number;
  readonly input: Input;
  /** The latest committed checkpoint with the tag that the handler entered with. */
  readonly checkpoint: Checkpoint;
  /** The id of the task that owns it; undefined if its conversation does. */
  readonly owner: string | undefined;
  readonly background: boolean;
  /** True in the abort handler, and in a phase from when it is cut off by an abort. */
  readonly abortRequested: boolean;
  /** Fires when the handler is cut off: it was aborted or timed out, or the host lost its lease. */
  readonly abortSignal: AbortSignal;
  /** 1 for the first attempt at this checkpoint, and one more for each that has failed. */
  readonly attempt: number;
  /** Equal for every attempt at this step, and for nothing else. Each committed `Next` changes it. */
  readonly idempotencyKey: string;
  /** In the abort handler, the idempotency key of the phase that may have been cut off. Undefined if it was parked. */
  readonly interruptedKey: string | undefined;
  /** As JSON data. */
  readonly memos: ReadonlyMap<string, unknown>;
  /** The signal that woke it. */
  readonly signal: Signal | undefined;
  readonly timedOut: boolean;
  /** The outcomes that it waited for, in order. After a wait for `any`, or a timeout, only those that had ended. */
  readonly results: readonly Outcome[];

  /** One of `results`. Given the task's definition, its result is checked, and has that type. */
  outcome<R>(id: string, kind: Task<never, R>): Outcome<R>;
  outcome<Stored = unknown>(id: TaskId<Stored>): Outcome<AsJson<Stored>>;
  /** Commits go one at a time, in the order called. */
  commit(what: Commit<Checkpoints, Result>): Promise<void>;
  /** Store a value under a name, in a commit of its own, unless it has one. Gives the one that is stored. */
  memo<T>(name: string, value: T): Promise<AsJson<T>>;
  memo<Written, Read>(name: string, value: NoInfer<Written>, schema: StandardSchemaV1<Written, Read>): Promise<Read>;
  /** The conversation's entries so far, from an offset. */
  entries(start?: number): AsyncIterable<Entry>;
}

export type SpawnOptions = {
  /** Default: a new one. */
  id?: string;
} & (
  | { owned?: boolean; background?: false }
  | {
      /** Give the task to the conversation, instead of making it a child. */
      owned: false;
      background?: boolean;
    }
);

/** Values are captured at the call. The function may run again, so it must do nothing outside `tx`. */
export interface Tx {
  /** Add an entry to the conversation. */
  append(kind: string, data?: unknown): void;
  /** A name in the conversation's state, or undefined if it is absent. If it changes, the function runs again. */
  get(name: string): Promise<unknown>;
  get<T>(name: string, schema: StandardSchemaV1<unknown, T>): Promise<T | undefined>;
  set(name: string, value: unknown): void;
  delete(name: string): void;
  /** Start a child, from its definition or its kind's name. The id can be used at once. */
  spawn<Input = unknown, Stored = unknown>(
    kind: Task<Input, unknown, Stored> | string,
    input: NoInfer<Input>,
    options?: SpawnOptions,
  ): TaskId<Stored>;
  abort(id: string): void;
  signal(id: string, name: string, payload?: unknown, options?: { dedupeId?: string }): void;
  /** Give a relay an input. */
  send(relay: string, value: unknown): void;
  /** Give a relay an input. Wait on the id as on a child's; its result is the values that it caused on `output`. */
  call(relay: string, value: unknown, options?: { output?: string | null }): TaskId<unknown[]>;
}
