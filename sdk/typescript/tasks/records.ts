/** What is read about tasks and conversations, by clients and by other tasks. */

import { TasukiError } from "../../../proto/typescript/errors.js";
import type { EntryPage } from "../../../proto/typescript/v1/task_pb.js";
import { type Schema, validate } from "../schemas.js";
import { decode } from "../values.js";
import type { IsList } from "./next.js";

declare const result: unique symbol;

/** What a `T` is when it is read back from JSON with no schema. */
export type AsJson<T> = T extends Uint8Array
  ? string
  : T extends { toJSON(): infer Data }
    ? Data
    : T extends bigint
      ? number | bigint
      : IsList<T> extends true
        ? AsJson<T[number & keyof T]>[]
        : T extends object
          ? { [Name in keyof T]: AsJson<T[Name]> }
          : T;

/** A task's id. It is a plain string, whose type also knows the task's result. */
export type TaskId<Result = unknown> = string & { readonly [result]?: Result };

/** An error that is part of an outcome. It is a value, which may also be thrown. */
export class Failure extends TasukiError {
  override name = "Failure";
  /** What a task gave to `Next.fail` or `Next.aborted`, as JSON data. */
  readonly data: unknown;

  constructor(code: string, message: string, data: unknown = null) {
    super(code, message);
    this.data = data;
  }

  /** So that an outcome can be passed on whatever its status. JSON would leave an error's message out. */
  toJSON(): { code: string; message: string; data: unknown } {
    const { name: _, ...fields } = this;
    return { ...fields, code: this.code, message: this.message, data: this.data };
  }
}

export type OutcomeStatus = Outcome["status"];

/** How a task ended. Test `status` to reach `result` or `error`. */
export type Outcome<Result = unknown> =
  | { readonly id: string; readonly status: "completed"; readonly result: Result; readonly error?: undefined }
  | {
      readonly id: string;
      readonly status: "failed" | "aborted" | "faulted" | "orphaned";
      readonly result?: undefined;
      readonly error: Failure;
    };

/** The result of a task that completed. For any other, throws its error. */
export function unwrap<Result>(outcome: Outcome<Result>): Result {
  if (outcome.status !== "completed") throw outcome.error;
  return outcome.result;
}

/** From the controller's JSON, already parsed. */
export function outcomeFrom(data: unknown, schema?: Schema): Outcome {
  const outcome = data as Outcome;
  if (outcome.status === "completed") {
    return schema ? { ...outcome, result: validate(schema, outcome.result, "the result") } : outcome;
  }
  return { ...outcome, error: new Failure(outcome.error.code, outcome.error.message, outcome.error.data) };
}

export interface Signal {
  readonly name: string;
  readonly payload: unknown;
}

/** One item in a conversation's list. */
export interface Entry {
  readonly offset: number;
  readonly kind: string;
  readonly data: unknown;
  /** The task that appended it; undefined if a client did. */
  readonly taskId: string | undefined;
  readonly atMs: number;
}

export function entriesIn(page: EntryPage): Entry[] {
  return page.values.map((value, index) => ({
    offset: Number(page.start) + index,
    kind: page.kinds[index] as string,
    data: decode(value),
    taskId: page.taskIds[index] || undefined,
    atMs: Number(page.timesMs[index]),
  }));
}
