/** The limits that users can meet. */

import { TasukiError } from "./errors.js";

export const KIB = 1024;
export const MIB = 1024 * KIB;

export const VALUE_BYTES = 16 * MIB;
export const SNAPSHOT_BYTES = 256 * MIB;
export const KEY_BYTES = KIB;
export const NESTING = 128;
/** Either side of the epoch. */
export const TIME_MS = 2 ** 52;
export const ERROR_CHARACTERS = 16 * KIB;
/** Everything that one attempt records and emits commits together, so it is in the controller's memory at once. */
export const ATTEMPT_BYTES = 512 * MIB;
/** Its values, changes, timers and acts. */
export const ATTEMPT_ITEMS = 1024 * 1024;
/** What each value, change, timer or act counts for besides its own size. */
export const ITEM_BYTES = 64;
/** A host sends a larger message in parts of this size. */
export const PART_BYTES = 8 * MIB;
export const RESPONSE_BYTES = 2048 * MIB - 1;
export const GATHERED_REQUESTS = 256;
/** Senders start a new message once one has reached this size. */
export const BATCH_BYTES = 2 * MIB;

export function exceeded(thing: string, size: number, limit: number, unit = "bytes"): TasukiError {
  const [is, most] = [size, limit].map((count) => count.toLocaleString("en-US"));
  return new TasukiError("limit.exceeded", `${thing} is ${is} ${unit}; the limit is ${most}. Make it smaller.`);
}

export function checkAttempt(thing: string, size: number, items: number): void {
  if (size > ATTEMPT_BYTES) throw exceeded(thing, size, ATTEMPT_BYTES);
  if (items > ATTEMPT_ITEMS) throw exceeded(thing, items, ATTEMPT_ITEMS, "items");
}

/** For a key, an id or a name. Protobuf would write a lone surrogate as U+FFFD, and so make two keys one. */
export function checkKey(thing: string, text: string): void {
  if (typeof text !== "string") {
    throw new TasukiError("value.invalid", `${thing} must be a string, not ${text === null ? null : typeof text}.`);
  }
  if (!text.isWellFormed()) {
    throw new TasukiError("value.invalid", `${thing} has a lone surrogate. Cut text between whole characters.`);
  }
  // A UTF-16 unit takes at most three bytes.
  if (text.length > KEY_BYTES / 3 && Buffer.byteLength(text) > KEY_BYTES) {
    throw exceeded(thing, Buffer.byteLength(text), KEY_BYTES);
  }
}
