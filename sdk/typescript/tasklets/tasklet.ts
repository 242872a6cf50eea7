/** Defines a tasklet: code that runs once for each input. */

import type { Tasklet as Spec } from "../../../proto/typescript/v1/topology_pb.js";
import type { Retry } from "../options.js";
import type { Schema } from "../schemas.js";
import type { Change } from "../state/journal.js";
import type { Changes, State, StateOptions } from "../state/types.js";
import type { Ctx, TimerFiring } from "./context.js";
import { describeTasklet } from "./specs.js";

/** A number must be a safe integer. It is stored as text. */
export type Key = string | number | bigint;

type FieldOf<T> = T extends readonly unknown[] ? `${number}` : T extends object ? keyof T & string : never;
type KeyPath<T> = unknown extends T ? string : FieldOf<T> | `${FieldOf<T>}.${string}`;

export interface Settings {
  name: string;
  /** A fixed set of keys, whose Cells exist from the start. Needs `cellsFor`. */
  cellKeys?: readonly Key[];
  /** For a stateless, unkeyed tasklet: how many inputs run at once, in no order. Default: 1; 256 in a steps relay. */
  concurrency?: number;
  /** Default: 5 attempts, with waits from 0.1 to 30 seconds. */
  retry?: Retry;
  /** For `compensate` and `reconcile`. Default: 15 attempts, with the waits of `retry`. */
  compensateRetry?: Retry;
  /** For one attempt. Default: 300. */
  timeoutSeconds?: number;
  /** "hold" stops the Cell at an input that fails for good. Default: "deadLetter". */
  onFailure?: "deadLetter" | "hold";
  /** Past this many inputs, the Cell's senders wait. Default: `TASUKI_MAILBOX_CAPACITY`, else 1024. */
  mailboxCapacity?: number;
  /** The most dynamic Cells. Default: 100,000. */
  maxCells?: number;
  /** Deletes a dynamic Cell that has had no input for this many whole seconds. */
  idleTtlSeconds?: number;
  /** The size of a Cell's log at which a snapshot replaces it. Default: 8 MiB. */
  compactAfterBytes?: number;
  /** Stamped on every change and snapshot. Default: 1. */
  schemaVersion?: number;
  /** The oldest version that the migrations read. Default: `schemaVersion`. */
  minReadableSchemaVersion?: number;
  /** `ctx.now()` counts the Cell's changes. */
  logicalClock?: boolean;
  /** Default: 10,000. */
  maxTimersPerCell?: number;
  /** How far the watermark stays behind the highest event time. Default: 0. */
  maxLatenessSeconds?: number;
  /** After this long without input, the watermark follows the wall clock. */
  watermarkIdleSeconds?: number;
}

/** If it returns a promise, its Cell waits for that, and other Cells go on. */
type Handler<Item, S, C, Context> = (
  item: NoInfer<Item>,
  state: NoInfer<State<S, C>>,
  ctx: NoInfer<Context>,
) => unknown;

export interface TaskletOptions<Given, Input, S, C, Emitted, Output, Sent, Payload> extends Settings {
  /** Default: any JSON. */
  input?: Schema<Given, Input>;
  /** Of all that it emits, on any port. It types `ctx.emit`, and reads the values for `compensate`. */
  output?: Schema<Emitted, Output>;
  /** Of its timers' payloads. */
  payload?: Schema<Sent, Payload>;
  state?: StateOptions<S, C>;
  /** The input's field that holds the key; a dotted path is allowed. */
  keyBy?: NoInfer<KeyPath<Given>>;
  /** A key, or none or more. Instead of `keyBy`. */
  cellsFor?(input: NoInfer<Input>): Key | readonly Key[] | ReadonlySet<Key>;
  /** Makes `ctx.now()` the input's own time: a Date, or epoch milliseconds. */
  eventTime?(input: NoInfer<Input>): Date | number;

  run: Handler<Input, S, C, Ctx<Input, Emitted, Sent>>;
  onTimer?: Handler<TimerFiring<Payload>, S, C, Ctx<Input, Emitted, Sent>>;
  /** Undoes the Cell's part in a saga run. `outputs` is what it emitted in that run. */
  compensate?: Handler<Output[], S, C, Ctx<Input, unknown, Sent>>;
  /** Clears up after an input of a saga run that is in doubt. */
  reconcile?: Handler<Input, S, C, Ctx<Input, unknown, Sent>>;

  /** Brings a snapshot's state or a seed to this schema version. Fields that are left out take their initial values. */
  migrateState?(version: number, data: unknown): NoInfer<Partial<S>>;
  /** Brings a recorded change to this schema version. */
  migrateChange?(version: number, change: Change): Change;
  /** Runs once on each host, before any input. */
  setup?(): unknown;
  teardown?(): unknown;
}

/** The options as a host sees them. */
export type AnyOptions = TaskletOptions<unknown, unknown, object, Changes<object>, unknown, unknown, unknown, unknown>;

/** What `tasklet` gives. Place it in a relay, or give it to `app` to serve another host's `remote` node. */
export class Tasklet {
  readonly name: string;
  /** What the controller is told. */
  readonly spec: Spec;

  constructor(readonly options: AnyOptions) {
    this.spec = describeTasklet(options);
    this.name = this.spec.name;
  }
}

export function tasklet<
  Given = unknown,
  Input = unknown,
  S extends object = never,
  C = unknown,
  Emitted = unknown,
  Output = unknown,
  Sent = unknown,
  Payload = unknown,
>(options: TaskletOptions<Given, Input, S, C, Emitted, Output, Sent, Payload>): Tasklet {
  return new Tasklet(options as unknown as AnyOptions);
}
