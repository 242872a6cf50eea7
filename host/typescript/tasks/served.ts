/** A kind of task as this host serves it, and how its values are written and read. */

import { TasukiError } from "../../../proto/typescript/errors.js";
import type { Kind, Reserve } from "../../../proto/typescript/v1/task_pb.js";
import { type Schema, validate } from "../../../sdk/typescript/schemas.js";
import { Next, type Tagged } from "../../../sdk/typescript/tasks/next.js";
import type { AnyOptions, Task } from "../../../sdk/typescript/tasks/task.js";
import { shown } from "../../../sdk/typescript/texts.js";
import { decode, encode } from "../../../sdk/typescript/values.js";
import { describe } from "../errors.js";

export type Handler = (task: never) => unknown;

export interface Checkpoint {
  readonly body: Uint8Array;
  /** What a restart would read from `body`. */
  readonly value: Tagged;
}

export class ServedKind {
  readonly spec: Kind;
  readonly options: AnyOptions;
  readonly abort: Handler;
  private readonly phases = new Map<unknown, { schema: Schema; handler: Handler; thing: string }>();

  constructor({ spec, options }: Task) {
    this.spec = spec;
    this.options = options;
    this.abort = handlerOf(options.abort ?? (() => Next.aborted()));
    for (const [tag, schema] of Object.entries(options.checkpoints)) {
      const handler = handlerOf(options.phases[tag] as Handler);
      this.phases.set(tag, { schema, handler, thing: `the checkpoint ${tag}` });
    }
  }

  handlerFor(checkpoint: Tagged): Handler {
    return this.phaseOf(checkpoint).handler;
  }

  readInput(body: Uint8Array): unknown {
    return read(this.options.input, body, "the input", "input.invalid");
  }

  readCheckpoint(body: Uint8Array): Checkpoint {
    const data = decode(body);
    const { schema, thing } = this.phaseOf(data);
    // A strict schema would refuse the tag.
    const { _tag, ...fields } = data as Tagged;
    const value = validate(schema, fields, thing) as object;
    return { body, value: { _tag, ...value } };
  }

  writeCheckpoint(value: unknown): Checkpoint {
    return this.readCheckpoint(encode(value, this.phaseOf(value).thing));
  }

  writeResult(value: unknown): Uint8Array {
    const body = encode(value, "the result");
    if (this.options.result) read(this.options.result, body, "the result");
    return body;
  }

  /** The input and the checkpoint at this version. */
  migrate(order: Reserve): [input: Uint8Array, checkpoint: Uint8Array] {
    const was = `the task is stored at version ${order.version}, and this host is at ${this.spec.version}`;
    if (!this.options.migrate) {
      throw new TasukiError("schema.migration_refused", `${was}. Give it migrate(input, checkpoint, fromVersion).`);
    }
    const hasBegun = order.checkpoint.length > 0;
    try {
      const stored = hasBegun ? (decode(order.checkpoint) as { _tag: string }) : undefined;
      const migrated = this.options.migrate(decode(order.input), stored, order.version);
      if (migrated instanceof Promise) migrated.catch(() => {});
      if (typeof migrated !== "object" || migrated === null || !("input" in migrated)) {
        throw new TypeError(`migrate returned ${shown(migrated)}, not { input, checkpoint }`);
      }
      const { input, checkpoint } = migrated;
      const body = hasBegun || checkpoint ? encode(checkpoint, "the checkpoint") : order.checkpoint;
      return [encode(input, "the input"), body];
    } catch (error) {
      const unbegun = hasBegun ? "" : " It has not begun, so the checkpoint is undefined, and may be left so.";
      throw new TasukiError("schema.migration_refused", `${was}.${unbegun} migrate threw:\n${describe(error)}`);
    }
  }

  private phaseOf(checkpoint: unknown) {
    const phase = this.phases.get((checkpoint as Tagged | undefined)?._tag);
    if (phase) return phase;
    // An `initial` that is async may yet reject.
    if (checkpoint instanceof Promise) checkpoint.catch(() => {});
    const tags = [...this.phases.keys()].join(", ");
    throw new TasukiError("value.invalid", `the checkpoint is ${shown(checkpoint)}. Its _tag must be one of ${tags}.`);
  }
}

export function read(schema: Schema | undefined, body: Uint8Array, thing: string, code?: string): unknown {
  return schema ? validate(schema, decode(body), thing, code) : decode(body);
}

function handlerOf(phase: Handler | { run: Handler }): Handler {
  return typeof phase === "function" ? phase : phase.run.bind(phase);
}
