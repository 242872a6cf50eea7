/** What the client returns, and how it is read from the controller's messages. */

import { TasukiError } from "../../../proto/typescript/errors.js";
import type { DeadLetter as DeadLetterMessage } from "../../../proto/typescript/v1/client_pb.js";
import { type Schema, validate } from "../schemas.js";
import { Failure, type Outcome, type OutcomeStatus, outcomeFrom } from "../tasks/records.js";
import { decode } from "../values.js";

/** One value in an output. */
export interface OutputRecord<Value = unknown> {
  readonly offset: number;
  /** The key of the Cell that emitted it; undefined if that is unkeyed. */
  readonly key: string | undefined;
  readonly value: Value;
}

/** A Cell's committed state. */
export interface CellState<State = unknown> {
  readonly key: string | undefined;
  readonly state: State;
}

/** An input that failed for good. */
export interface DeadLetter {
  readonly id: number;
  readonly node: string;
  readonly key: string | undefined;
  /** JSON data, or its text if it is not JSON. */
  readonly input: unknown;
  readonly code: string;
  /** The message, with the stack if a handler threw. */
  readonly error: string;
  readonly attempts: number;
  readonly failedAtMs: number;
}

/** Why a run is undone, and where. */
export type RunFailure = Failure & { readonly node: string | undefined; readonly key: string | undefined };

interface AtCell {
  readonly node: string;
  readonly key: string | undefined;
}

/** One input that a Cell settled, or one compensation. */
export interface RunStep extends AtCell {
  readonly action: "run" | "compensate";
  readonly outputs: unknown[];
  readonly atMs: number;
}

/** An input that committed nothing, but may have acted outside. */
export interface InDoubt extends AtCell {
  readonly input: unknown;
  readonly idempotencyKey: string;
  readonly error: RunFailure;
  readonly reconciled: boolean;
  /** What `reconcile` emitted. */
  readonly outputs: unknown[];
}

export interface FailedHook extends AtCell {
  readonly action: "compensate" | "reconcile";
  readonly error: RunFailure;
}

export interface RunOutcome<Value = unknown> {
  readonly id: string;
  readonly status: "running" | "unwinding" | "stuck" | "completed" | "compensated";
  /** The values on "out". Empty unless the run has completed. */
  readonly outputs: Value[];
  readonly error: RunFailure | undefined;
  readonly history: RunStep[];
  readonly inDoubt: InDoubt[];
  readonly stuck: FailedHook | undefined;
  readonly skipped: FailedHook[];
  readonly startedAtMs: number;
  readonly endedAtMs: number | undefined;
}

/** A run that may still be going. */
export interface RunState<Value = unknown> extends RunOutcome<Value> {
  readonly input: unknown;
  readonly deadlineAtMs: number | undefined;
  /** The nodes that have an input or a hook of this run. */
  readonly waitingOn: string[];
}

/** Why a task is not running. */
export interface Waiting {
  readonly on:
    | ("host" | "slot" | "max_running" | "max_starts_per_second" | "retry")
    | ("sleep" | "signal" | "tasks" | "children" | "relay");
  readonly untilMs: number | undefined;
  /** Of the signals, the relay, or the first 100 tasks. */
  readonly names: string[];
  /** How many more tasks or children must end. */
  readonly remaining: number;
}

/** A task's committed record. Its input and checkpoint are JSON data. */
export interface TaskState<Result = unknown> {
  readonly id: string;
  readonly kind: string;
  readonly version: number;
  readonly conversationId: string;
  readonly owner: string | undefined;
  readonly background: boolean;
  readonly input: unknown;
  /** Null until a host has begun it. */
  readonly checkpoint: unknown;
  readonly status: "pending" | "running" | "waiting" | "blocked" | "completing" | OutcomeStatus;
  readonly abortRequested: boolean;
  readonly startedAtMs: number;
  readonly endedAtMs: number | undefined;
  readonly failedAttempts: number;
  readonly liveChildren: number;
  readonly waiting: Waiting | undefined;
  readonly blocked: Failure | undefined;
  /** Of the last attempt, while its phase is being retried. */
  readonly error: Failure | undefined;
  /** Set from when it is `completing`. */
  readonly outcome: Outcome<Result> | undefined;
}

type Fields = Record<string, unknown>;

// These hold users' values, which stay as they are.
const DATA = new Set(["input", "outputs", "checkpoint", "outcome"]);
const FAILURES = new Set(["error", "blocked"]);

/** The controller's JSON with names in camelCase, undefined for null, and errors as `Failure`s. */
function restyled(json: unknown): unknown {
  if (Array.isArray(json)) return json.map(restyled);
  if (typeof json !== "object" || json === null) return json ?? undefined;
  const fields: Fields = {};
  for (const [name, field] of Object.entries(json)) {
    const value = DATA.has(name) ? field : restyled(field);
    const camel = name.includes("_") ? name.replace(/_(.)/g, (_, letter) => letter.toUpperCase()) : name;
    fields[camel] = value && FAILURES.has(name) ? failureFrom(value) : value;
  }
  return fields;
}

function failureFrom({ code, message, data, ...place }: Fields): Failure {
  return Object.assign(new Failure(code as string, message as string, data), place);
}

export function runFrom<Value>(json: unknown, schema: Schema<unknown, Value> | undefined): RunState<Value> {
  const run = restyled(json) as RunState;
  const outputs = (run.outputs ?? []).map((value) => typed(value, schema, "an output"));
  return { ...run, outputs, inDoubt: run.inDoubt ?? [], skipped: run.skipped ?? [] };
}

export function taskFrom<Result>(json: unknown, schema: Schema | undefined): TaskState<Result> {
  const task = restyled(json) as TaskState;
  return {
    ...task,
    waiting: task.waiting && {
      ...task.waiting,
      names: task.waiting.names ?? [],
      remaining: task.waiting.remaining ?? 0,
    },
    outcome: task.outcome ? (outcomeFrom(task.outcome, schema) as Outcome<Result>) : undefined,
  };
}

export function deadLetterFrom({ id, node, key, input, error, attempts, failedAtMs }: DeadLetterMessage): DeadLetter {
  const [code, message] = [error?.code ?? "", error?.message ?? ""];
  const shown = jsonOrText(input);
  return { id: Number(id), node, key, input: shown, code, error: message, attempts, failedAtMs: Number(failedAtMs) };
}

/** A client may have sent anything. */
function jsonOrText(body: Uint8Array): unknown {
  try {
    return decode(body);
  } catch (error) {
    if (error instanceof SyntaxError || error instanceof TasukiError) return Buffer.from(body).toString();
    throw error;
  }
}

/** With no schema, `Value` is `unknown`. */
export function typed<Value>(data: unknown, schema: Schema<unknown, Value> | undefined, thing: string): Value {
  return (schema ? validate(schema, data, thing) : data) as Value;
}
