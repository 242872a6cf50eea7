/** What a state, or a change's argument, may hold. Anything else would not come back from storage as it was. */

import { TasukiError } from "../../../proto/typescript/errors.js";
import { NESTING } from "../../../proto/typescript/limits.js";
import { stepTo } from "../values.js";

export type Kind = "primitive" | "object" | "array" | "Map" | "Set" | "Date" | "Uint8Array";
export type Fields = Record<string, unknown>;

/** A guarded view gives its guard under this key. */
export const GUARD = Symbol("guard");

/** A value that cannot be stored. Its path is filled in on the way out, so good values never pay for one. */
export class Misfit extends Error {
  path = "";
  readonly code: string;

  constructor(complaint: string, code = "value.invalid") {
    super(complaint);
    this.code = code;
  }
}

/** For a `catch` around the work on one part of a value. */
export function within(error: unknown, key: unknown): unknown {
  if (error instanceof Misfit && error.code === "value.invalid") error.path = stepTo(key) + error.path;
  return error;
}

/** For a `catch` around the work on a whole value. */
export function named(error: unknown, name: string): unknown {
  return error instanceof Misfit ? new TasukiError(error.code, `${name}${error.path} ${error.message}`) : error;
}

export function isPrimitive(value: unknown): boolean {
  const type = typeof value;
  return type === "object" ? value === null : type !== "function" && type !== "symbol";
}

/** What a view shows, or the value itself. */
export function unguarded(value: unknown): unknown {
  return isPrimitive(value) ? value : ((value as { [GUARD]?: { raw: unknown } })[GUARD]?.raw ?? value);
}

const KINDS = new Map<unknown, Kind>([
  [Object.prototype, "object"],
  [null, "object"],
  [Array.prototype, "array"],
  [Map.prototype, "Map"],
  [Set.prototype, "Set"],
  [Date.prototype, "Date"],
  [Uint8Array.prototype, "Uint8Array"],
]);

/** `depth` is how many containers hold the value. */
export function kindOf(value: unknown, depth = 0): Kind {
  if (isPrimitive(value)) return "primitive";
  const kind = KINDS.get(Object.getPrototypeOf(value));
  if (!kind) {
    if (value instanceof Promise) throw new Misfit("is a Promise. Await it in the handler.");
    const name = typeof value === "object" ? value?.constructor?.name : typeof value;
    const advice = "Use plain objects, arrays, Map, Set, Date, Uint8Array and primitives.";
    throw new Misfit(
      `is a ${name}, which cannot be stored. ${name === "Buffer" ? "Wrap it in new Uint8Array()." : advice}`,
    );
  }
  if (depth >= NESTING) {
    const complaint = `nests ${NESTING + 1} or more deep, or contains itself; the limit is ${NESTING} levels.`;
    throw new Misfit(`${complaint} Flatten it.`, "limit.exceeded");
  }
  return kind;
}

/** Of a Map or a Set, which go by identity, and a restore would not keep that. */
export function checkKey<K>(key: K): K {
  if (isPrimitive(key)) return key;
  throw new Misfit("has a key or member that is not a primitive. Use a string, a number or a bigint.");
}

export function fieldNames(fields: object): string[] {
  if (Object.getOwnPropertySymbols(fields).length) throw new Misfit("has a symbol as a key. Use a string.");
  return Object.keys(fields);
}

/** Plain assignment would take `__proto__` for the prototype. */
export function setField(fields: Fields, name: string, value: unknown): void {
  if (name !== "__proto__") fields[name] = value;
  else Object.defineProperty(fields, name, { value, writable: true, enumerable: true, configurable: true });
}
