/** What tasklets and tasks have in common in their options. The controller judges the values' ranges. */

import { TasukiError } from "../../proto/typescript/errors.js";
import { isSchema } from "./schemas.js";
import { shown } from "./texts.js";

/** The wait doubles after each attempt, with jitter. */
export interface Retry {
  /** Default: 5. */
  attempts?: number;
  /** Default: 0.1. */
  initialSeconds?: number;
  /** Default: 30. */
  maxSeconds?: number;
}

/** Throw it from a handler to skip the remaining attempts. */
export class NonRetryable extends TasukiError {
  override name = "NonRetryable";

  constructor(reason: string, options?: ErrorOptions) {
    super("handler.non_retryable", reason, options);
  }
}

/** What a value must be, and how to say so. */
export type Rule = readonly [test: (value: unknown) => boolean, wanted: string];

export const TEXT: Rule = [(value) => typeof value === "string" && value.isWellFormed(), "a string"];
export const NUMBER: Rule = [Number.isFinite, "a number"];
export const COUNT: Rule = [(value) => typeof value === "number" && value >>> 0 === value, "a whole number above 0"];
export const LARGE_COUNT: Rule = [(value) => Number.isSafeInteger(value) && (value as number) >= 0, COUNT[1]];
export const SCHEMA: Rule = [isSchema, "a Standard Schema, such as z.object({})"];
export const FUNCTION: Rule = [(value) => typeof value === "function", "a function"];
export const OBJECT: Rule = [(value) => typeof value === "object" && value !== null, "an object"];
export const RETRY_RULES = { attempts: COUNT, initialSeconds: NUMBER, maxSeconds: NUMBER };

/** For a `LARGE_COUNT`, as protobuf takes it. */
export function bigintOf(count: number | undefined): bigint | undefined {
  return count === undefined ? undefined : BigInt(count);
}

export function invalidSetting(owner: string, complaint: string): TasukiError {
  return new TasukiError("topology.invalid_setting", `${owner} is not valid: ${complaint}.`);
}

/** Refuses what the types would have, for callers in plain JavaScript. */
export function checkOptions(
  owner: string,
  options: unknown,
  rules: Record<string, Rule>,
  required: string[] = [],
): void {
  if (!OBJECT[0](options)) throw invalidSetting(owner, `it is ${shown(options)}; give an object of options`);
  const given = options as Record<string, unknown>;
  const unknown = Object.keys(given).find((name) => !Object.hasOwn(rules, name));
  if (unknown !== undefined) {
    throw invalidSetting(owner, `there is no option ${shown(unknown)}; there are ${Object.keys(rules).join(", ")}`);
  }
  for (const [name, [test, wanted]] of Object.entries(rules)) {
    if (given[name] === undefined ? required.includes(name) : !test(given[name])) {
      throw invalidSetting(owner, `${name} is ${shown(given[name])}; it must be ${wanted}`);
    }
  }
}

/** For a call. An option that is misspelt, or a bare value in place of the object, would otherwise be ignored. */
export function checkOptionNames(method: string, options: unknown, names: string[], code = "handler.invalid"): void {
  if (options === undefined) return;
  if (typeof options !== "object" || options === null) {
    throw new TasukiError(code, `${method} takes an object of options (${names.join(", ")}), not ${shown(options)}.`);
  }
  for (const name in options) {
    // The object is not shown, since it may hold a token.
    if (names.includes(name)) continue;
    throw new TasukiError(code, `${method} has no option ${shown(name)}; it has ${names.join(", ")}.`);
  }
}
