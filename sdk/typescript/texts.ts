/** Checks the ids and names that users give, before they reach a message that others share. */

import { inspect } from "node:util";
import { TasukiError } from "../../proto/typescript/errors.js";
import { checkKey } from "../../proto/typescript/limits.js";

/** With a task's id, the name of the conversation that it was given for want of another. */
export const OWN_CONVERSATION = "task:";

/** A `freePrefix` does not count toward the limit. */
export function checkedText(text: unknown, what: string, freePrefix = ""): string {
  if (typeof text !== "string" || !text) {
    throw new TasukiError("request.invalid", `${what} is a string that is not empty; this is ${shown(text)}.`);
  }
  checkKey(what, text.startsWith(freePrefix) ? text.slice(freePrefix.length) : text);
  return text;
}

export function optionalText(text: unknown, what: string, freePrefix = ""): string {
  return text === undefined ? "" : checkedText(text, what, freePrefix);
}

/** A user's value, short enough for a message. */
export function shown(value: unknown): string {
  return inspect(value, { depth: 1, breakLength: Number.POSITIVE_INFINITY }).slice(0, 100).toWellFormed();
}
