/** Which of a tasklet's functions an item goes to, and what that is given. */

import { create } from "@bufbuild/protobuf";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { checkKey } from "../../../proto/typescript/limits.js";
import { Hook, type Timer, TimerKind, TimerSchema } from "../../../proto/typescript/v1/host_pb.js";
import { type Schema, validate } from "../../../sdk/typescript/schemas.js";
import type { TimerFiring } from "../../../sdk/typescript/tasklets/context.js";
import { spell } from "../../../sdk/typescript/tasklets/keys.js";
import type { AnyOptions } from "../../../sdk/typescript/tasklets/tasklet.js";
import { shown } from "../../../sdk/typescript/texts.js";
import { epochMs } from "../../../sdk/typescript/times.js";
import { decode, encode } from "../../../sdk/typescript/values.js";
import { describe } from "../errors.js";
import type { Attempt } from "./attempt.js";
import type { Batch } from "./batch.js";

export type HandlerName = "run" | "onTimer" | "compensate" | "reconcile" | "route";

interface Compensation {
  inputs: unknown[];
  outputs: unknown[];
}

export function handlerOf(batch: Batch, { timer, position }: Attempt): HandlerName {
  if (timer) return "onTimer";
  const hook = batch.hasHooks ? batch.work.hooks[position] : undefined;
  if (hook) return hook === Hook.COMPENSATE ? "compensate" : "reconcile";
  return batch.served.assign.router ? "route" : "run";
}

/** Returns what the handler does. */
export function call(batch: Batch, name: HandlerName, attempt: Attempt, state: object | undefined): unknown {
  const { options } = batch.served;
  let item: unknown;
  try {
    item = itemOf(batch, name, attempt);
  } catch (error) {
    throw new TasukiError("input.invalid", error instanceof TasukiError ? error.message : describe(error));
  }
  return name === "route" ? route(options, item, attempt) : options[name]?.(item as never, state as never, attempt);
}

function itemOf(batch: Batch, name: HandlerName, { timer, position }: Attempt): unknown {
  const { served } = batch;
  if (name === "run" || name === "route") return served.readInput(bodyAt(batch, position));
  if (!served.options[name]) {
    const advice = timer ? "" : " Retry the run to go on without it.";
    throw new TasukiError("input.invalid", `this is a call of ${name}, which the tasklet no longer has.${advice}`);
  }
  if (name === "reconcile") return served.readInput(bodyAt(batch, position));
  if (timer) return firingOf(timer, served.options.payload);
  const { outputs } = bodyAt(batch, position) as Compensation;
  return outputs.map((output) => read(served.options.output, output, "one of compensate's outputs"));
}

function firingOf({ name, kind, timeMs, payload }: Timer, schema: Schema | undefined): TimerFiring {
  return {
    name,
    kind: kind === TimerKind.EVENT ? "event" : "wall",
    scheduledAt: Number(timeMs),
    payload: read(schema, decode(payload), "the timer's payload"),
  };
}

/** Of an input that is a redriven firing. */
export function timerAt(batch: Batch, position: number): Timer {
  const old = bodyAt(batch, position) as { name: string; kind: string; scheduled_at: number; payload: unknown };
  const kind = old.kind === "event" ? TimerKind.EVENT : TimerKind.WALL;
  const payload = encode(old.payload, "the timer's payload", Number.POSITIVE_INFINITY);
  return create(TimerSchema, { name: old.name, kind, timeMs: BigInt(old.scheduled_at), payload });
}

export function inputsOf(batch: Batch, position: number): unknown[] {
  const body = bodyAt(batch, position);
  const inputs = batch.work.hooks[position] === Hook.COMPENSATE ? (body as Compensation).inputs : [body];
  return inputs.map((input) => batch.served.readInput(input));
}

function bodyAt(batch: Batch, position: number): unknown {
  return decode(batch.work.bodies[position] as Uint8Array);
}

function read(schema: Schema | undefined, data: unknown, thing: string): unknown {
  return schema ? validate(schema, data, thing) : data;
}

/** A router's values are the input's keys. */
function route(options: AnyOptions, input: unknown, attempt: Attempt): void {
  if (options.cellsFor) {
    const found = options.cellsFor(input);
    for (const key of Array.isArray(found) || found instanceof Set ? found : [found]) {
      const text = spell(key);
      if (text === undefined) {
        const advice = "Return a string or an integer, or an array of none or more.";
        throw new TasukiError("input.bad_key", `cellsFor gave ${shown(key)}. ${advice}`);
      }
      checkKey("a key from cellsFor", text);
      attempt.addValue(text);
    }
  }
  if (options.eventTime) attempt.eventTime = epochMs(options.eventTime(input), "what eventTime returned", Math.floor);
}
