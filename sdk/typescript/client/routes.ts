/** What operations on a session must agree on to share a `Submit`, and how each says that it has timed out. */

import { TasukiError } from "../../../proto/typescript/errors.js";
import { checkKey } from "../../../proto/typescript/limits.js";
import { type Submit, Verb } from "../../../proto/typescript/v1/client_pb.js";
import { checkedText, shown } from "../texts.js";
import { hasToJson, parse, stringify } from "../values.js";

type Shared = "relay" | "output" | "deadlineSeconds" | "kind" | "version" | "conversation" | "background" | "name";

/** Routes with one verb have the same fields. */
export type Route = { verb: Verb; timeoutSeconds?: number | undefined } & Partial<Pick<Submit, Shared | "dedupeId">>;

/** A relay's definition, or its name or that of an instance. */
export type RelayName = string | { readonly name: string };

/** The value that keyed an input, or its text. */
export type CellKey = string | number | bigint | boolean | Uint8Array | { toJSON(): string | number };

export interface Abortable {
  /** Ends the wait, with the signal's reason. What has been sent goes on. */
  signal?: AbortSignal | undefined;
}

export interface Timed extends Abortable {
  /** Ends the wait. What has been sent goes on. */
  timeoutSeconds?: number | undefined;
}

export function isSameRoute(one: Route, other: Route): boolean {
  for (const field in one) if (one[field as keyof Route] !== other[field as keyof Route]) return false;
  return true;
}

export function nameOf(relay: RelayName): string {
  return checkedText(typeof relay === "object" ? relay?.name : relay, "a relay's name");
}

/** As it would be written in an input. */
export function keyOf(key: CellKey | null): string {
  const data = key instanceof Uint8Array || hasToJson(key) ? parse(stringify(key, "the key")) : (key ?? "");
  if (typeof data === "object" || typeof data === "function") {
    const advice = 'Give the value of the field that keys the node; or "" if it is unkeyed, and then the options.';
    throw new TasukiError("request.invalid", `the key is ${shown(key)}. ${advice}`);
  }
  const text = String(data);
  checkKey("the key", text);
  return text;
}

/** Infinity is no limit. */
export function checkedSeconds(seconds: number | undefined, option = "timeoutSeconds"): number | undefined {
  if (seconds === undefined || seconds === Number.POSITIVE_INFINITY) return undefined;
  if (typeof seconds === "number" && seconds > 0) return seconds;
  throw new TasukiError("request.invalid", `${option} is ${shown(seconds)}; it must be above zero, or Infinity.`);
}

export function checkedOffset(offset: number, what: string): bigint {
  if (Number.isSafeInteger(offset) && offset >= 0) return BigInt(offset);
  throw new TasukiError("request.invalid", `${what} is ${shown(offset)}; it must be a whole number, zero or more.`);
}

export function checkedIds(ids: Iterable<number>): bigint[] {
  // `Array.from` takes anything else for an empty list.
  if (typeof ids?.[Symbol.iterator] !== "function") {
    throw new TasukiError("request.invalid", `ids is ${shown(ids)}. Give an array of them, or undefined for all.`);
  }
  return Array.from(ids, (id) => checkedOffset(id, "a dead letter's id"));
}

export function timedOut({ verb, relay, timeoutSeconds }: Route, id: string): TasukiError {
  if (verb === Verb.CALL) {
    return new TasukiError(
      "call.timeout",
      `relay ${JSON.stringify(relay)} gave no answer in ${timeoutSeconds} s. The input is not cancelled; a call with the ` +
        "same id gets its answer. Check that the controller is up and that a host serves the relay.",
    );
  }
  const [what, cure] = relay
    ? [`run ${JSON.stringify(id)} of relay ${JSON.stringify(relay)}`, "getRun says where it is"]
    : [`task ${JSON.stringify(id)}`, "get says why"];
  return new TasukiError("wait.timeout", `${what} has not ended after ${timeoutSeconds} s, and goes on. ${cure}.`);
}
