/** Moments and durations as whole milliseconds. */

import { TasukiError } from "../../proto/typescript/errors.js";
import { TIME_MS } from "../../proto/typescript/limits.js";
import { shown } from "./texts.js";

export function epochMs(moment: unknown, what: string, round = Math.floor): number {
  const ms = moment instanceof Date ? moment.getTime() : moment;
  if (typeof ms === "number" && Math.abs(ms) <= TIME_MS) return round(ms);
  throw new TasukiError("value.invalid", `${what} is ${shown(moment)}. Give a Date, or epoch milliseconds.`);
}

/** Rounded up. */
export function durationMs(ms: unknown, what: string): number {
  if (typeof ms === "number" && Math.abs(ms) <= TIME_MS) return Math.ceil(ms);
  throw new TasukiError("value.invalid", `${what} is ${shown(ms)}. Give a number of milliseconds.`);
}
