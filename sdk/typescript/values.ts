/** Inputs, outputs and task data as JSON. A value that JSON would alter is refused, naming the field. */

import { randomUUID } from "node:crypto";
import { TasukiError } from "../../proto/typescript/errors.js";
import { exceeded, NESTING, VALUE_BYTES } from "../../proto/typescript/limits.js";

/** `thing` names the value in an error, as in "the input". */
export function encode(value: unknown, thing = "the value", limit = VALUE_BYTES): Uint8Array {
  return Buffer.from(stringify(value, thing, limit));
}

/** As `encode`, but as text. `limit` is still in bytes. */
export function stringify(value: unknown, thing = "the value", limit = VALUE_BYTES): string {
  let text: string | undefined;
  try {
    if (isPlain(value, NESTING)) text = JSON.stringify(value);
    // This is how `JSON.stringify` spells a lone surrogate.
    if (text === undefined || text.includes("\\ud")) text = write(value, [], thing);
  } catch (error) {
    if (!(error instanceof RangeError && error.message === "Invalid string length")) throw error;
    throw new TasukiError("limit.exceeded", `${thing} is too long to be written as JSON. Make it smaller.`);
  }
  // A UTF-16 unit takes at most three bytes.
  if (text.length > limit / 3 && Buffer.byteLength(text) > limit) throw exceeded(thing, Buffer.byteLength(text), limit);
  return text;
}

/** Whether `JSON.stringify` does right by it. It runs for every value, so it keeps no path and allocates nothing. */
function isPlain(value: unknown, room: number): boolean {
  if (typeof value === "number") return value <= Number.MAX_SAFE_INTEGER && value >= Number.MIN_SAFE_INTEGER;
  if (typeof value !== "object") return typeof value === "string" || typeof value === "boolean";
  if (value === null) return true;
  if (room === 0) return false;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) if (!isPlain(value[index], room - 1)) return false;
    return true;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) return value instanceof Date && !Number.isNaN(value.getTime());
  for (const name in value) {
    const field = (value as Record<string, unknown>)[name];
    if (field !== undefined && !isPlain(field, room - 1)) return false;
  }
  return true;
}

function write(value: unknown, path: PropertyKey[], thing: string): string {
  const refusal = (complaint: string) => new TasukiError("value.invalid", `${placeIn(thing, path)} ${complaint}`);
  if (value instanceof Uint8Array) return `"${bufferOf(value).toString("base64")}"`;
  if (value instanceof Date && Number.isNaN(value.getTime())) throw refusal("is an invalid Date. Use null.");
  const data = hasToJson(value) ? value.toJSON() : value;
  switch (typeof data) {
    case "string":
      if (data.isWellFormed()) return JSON.stringify(data);
      throw refusal("has a lone surrogate, which UTF-8 cannot carry. Cut text between whole characters.");
    case "number":
      if (!Number.isFinite(data)) throw refusal(`is ${data}, which JSON cannot carry. Use null or a string.`);
      // Written in full, 2 ** 60 would be read as an integer, and another one: 1152921504606847000.
      return Math.abs(data) > Number.MAX_SAFE_INTEGER ? data.toExponential() : String(data);
    case "bigint":
    case "boolean":
      return String(data);
    case "undefined":
      throw refusal("is undefined, which JSON cannot carry. Use null.");
    case "object":
      break;
    default:
      throw refusal(`is a ${typeof data}, which JSON cannot carry. Leave it out.`);
  }
  if (data === null) return "null";
  if (path.length >= NESTING) {
    // The depth is not known, since the value may contain itself.
    const message = `${thing} nests ${NESTING + 1} or more deep; the limit is ${NESTING} levels. Flatten it.`;
    throw new TasukiError("limit.exceeded", message);
  }
  const part = (step: PropertyKey, inner: unknown) => {
    path.push(step);
    const text = write(inner, path, thing);
    path.pop();
    return text;
  };
  if (Array.isArray(data)) return `[${Array.from(data, (item, index) => part(index, item)).join()}]`;
  if (data instanceof Promise) throw refusal("is a Promise. Await it.");
  const prototype = Object.getPrototypeOf(data);
  // Another realm has another `Object.prototype`.
  if (prototype !== null && Object.getPrototypeOf(prototype) !== null) {
    const cure = data instanceof Map ? "Object.fromEntries(map)" : data instanceof Set ? "[...set]" : "a plain object";
    throw refusal(
      `is an instance of ${prototype.constructor?.name || "a class"}, which JSON cannot carry. Use ${cure}.`,
    );
  }
  const fields = Object.entries(data).filter(([, field]) => field !== undefined);
  return `{${fields.map(([name, field]) => `${part(name, name)}:${part(name, field)}`).join()}}`;
}

export function hasToJson(value: unknown): value is { toJSON(): unknown } {
  return typeof value === "object" && typeof (value as { toJSON?: unknown } | null)?.toJSON === "function";
}

/** Such as "the input at .items[2].price". */
export function placeIn(thing: string, path: readonly PropertyKey[]): string {
  const steps = path.map(stepTo);
  return steps.length ? `${thing} at ${steps.join("")}` : thing;
}

/** Such as ".price" or "[2]". */
export function stepTo(step: unknown): string {
  if (typeof step !== "string") return `[${String(step)}]`;
  return /^[A-Za-z_$][\w$]{0,99}$/.test(step) ? `.${step}` : `[${JSON.stringify(step.slice(0, 100))}]`;
}

function bufferOf(bytes: Uint8Array): Buffer {
  return bytes instanceof Buffer ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** An integer past 2^53 becomes a `bigint`. */
export function decode(bytes: Uint8Array): unknown {
  return parse(bufferOf(bytes).toString());
}

// A number that a double may not hold. Text in a string can look the same, so a match is only a hint.
const MAYBE_LARGE = /(?:^|[\s:,[])-?\d{16}|\d[eE]\+?\d{3,}(?:$|[\s,\]}])/;

/** As `decode`, but from text. */
export function parse(text: string): unknown {
  const value = JSON.parse(text);
  return text.length > 4 && MAYBE_LARGE.test(text) ? parseExactly(text, value) : value;
}

// Starts a string that stands for a large integer. Node 20 does not show a reviver the source of a number.
const MARK = randomUUID();

/** The text must be valid JSON, and `rounded` what `JSON.parse` made of it. */
function parseExactly(text: string, rounded: unknown): unknown {
  let isInString = false;
  let hasLarge = false;
  const marked = text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') isInString = !isInString;
    if (isInString || token === '"' || Math.abs(Number(token)) <= Number.MAX_SAFE_INTEGER) return token;
    if (/^-?\d+$/.test(token)) {
      hasLarge = true;
      return `"${MARK}${token}"`;
    }
    if (Number.isFinite(Number(token))) return token;
    throw new TasukiError("value.invalid", `the number ${token.slice(0, 40)} is out of range. Send it as a string.`);
  });
  if (!hasLarge) return rounded;
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}
