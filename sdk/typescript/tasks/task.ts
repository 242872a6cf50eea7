/** Defines a kind of durable task. */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Kind } from "../../../proto/typescript/v1/task_pb.js";
import type { Retry } from "../options.js";
import { describeKind } from "./kinds.js";
import type { Tagged } from "./next.js";
import type { Commit, Returned, RunningTask } from "./running.js";

/** For each tag, the schema of the checkpoint's other fields. */
export type Checkpoints = Record<string, StandardSchemaV1<unknown, object>>;

/** Zod gives an object with no fields the type `Record<string, never>`, which has no room for a tag. */
type WithTag<Tag, Fields> = [Fields] extends [Record<string, never>]
  ? { _tag: Tag }
  : { [Name in keyof ({ _tag: Tag } & Fields)]: ({ _tag: Tag } & Fields)[Name] };

/** The union of checkpoints as they are committed and stored. */
export type Written<C extends Checkpoints> = {
  [Tag in keyof C & string]: WithTag<Tag, StandardSchemaV1.InferInput<C[Tag]>>;
}[keyof C & string];

/** The checkpoints with these tags, as their schemas read them. */
export type Read<C extends Checkpoints, Tags extends keyof C = keyof C> = {
  [Tag in keyof C]: WithTag<Tag, StandardSchemaV1.InferOutput<C[Tag]>>;
}[Tags];

export type Handler<Input, Checkpoint, All, Result> = (
  task: RunningTask<Input, Checkpoint, All, Result>,
) => Returned<Commit<All, Result>>;

export interface PhaseOptions {
  /** By default, an exception faults the task. */
  retry?: Retry;
  /** For one attempt. By default there is none. */
  timeoutSeconds?: number;
}

/** A handler, alone or with options. */
export type Phase<Input, Checkpoint, All, Result> =
  Handler<Input, Checkpoint, All, Result> | (PhaseOptions & { run: Handler<Input, Checkpoint, All, Result> });

export interface TaskOptions<Given, Input, C extends Checkpoints, Stored, Result> {
  /** The kind. */
  name: string;
  /** Default: 1. Raising it needs `migrate`. */
  version?: number;
  /** Default: any JSON. */
  input?: StandardSchemaV1<Given, Input>;
  /** Default: any JSON. */
  result?: StandardSchemaV1<Stored, Result>;
  checkpoints: C;
  /** The first checkpoint. It may be called more than once, so it has no side effects. */
  initial(input: NoInfer<Input>): NoInfer<Written<C>>;
  phases: NoInfer<{ [Tag in keyof C]: Phase<Input, Read<C, Tag>, Written<C>, Stored> }>;
  /** Runs once all that an aborted task owns has ended, and must give an outcome. Default: `Next.aborted()`. */
  abort?: NoInfer<Phase<Input, Read<C>, Written<C>, Stored>>;
  /** Brings a task that an older version stored to this one. The checkpoint is undefined if it has not begun. */
  migrate?(
    input: unknown,
    checkpoint: (Tagged & Record<string, unknown>) | undefined,
    fromVersion: number,
  ): NoInfer<{ input: Given; checkpoint: Written<C> | undefined }>;
  /** The most tasks in a handler at once, across all hosts. */
  maxRunning?: number;
  /** Across all hosts. */
  maxStartsPerSecond?: number;
  /** How long a task is kept after it ends. Default: 7 days. */
  retentionSeconds?: number;
  /** Runs once on each host, before any phase. */
  setup?(): unknown;
  teardown?(): unknown;
}

/** The options as a host sees them. */
export type AnyOptions = TaskOptions<unknown, unknown, Checkpoints, unknown, unknown>;

declare const types: unique symbol;

/** A kind of task. It is started with an `Input`; its result is `Stored`, which its schema reads as `Result`. */
export class Task<in Input = never, out Result = unknown, out Stored = unknown> {
  declare readonly [types]: (input: Input) => [Result, Stored];
  readonly name: string;
  /** What the controller is told. */
  readonly spec: Kind;

  constructor(readonly options: AnyOptions) {
    this.spec = describeKind(options);
    this.name = this.spec.name;
  }
}

/** A durable state machine, with one phase for each tag in `checkpoints`. */
export function task<C extends Checkpoints, Given = unknown, Input = unknown, Stored = unknown, Result = unknown>(
  options: TaskOptions<Given, Input, C, Stored, Result>,
): Task<Given, Result, Stored> {
  return new Task(options as unknown as AnyOptions);
}
