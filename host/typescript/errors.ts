/** Turns what user code threw into what the controller is told. */

import { fileURLToPath } from "node:url";
import { inspect } from "node:util";
import { create } from "@bufbuild/protobuf";
import { TasukiError } from "../../proto/typescript/errors.js";
import { ERROR_CHARACTERS } from "../../proto/typescript/limits.js";
import { ErrorSchema, type Error as WireError } from "../../proto/typescript/v1/common_pb.js";

// Another attempt would only fail the same way.
const FINAL_CODES = new Set([
  "handler.non_retryable",
  "handler.invalid",
  "input.bad_key",
  "input.invalid",
  "state.mutated",
  "task.bad_wait",
  "value.invalid",
  "limit.exceeded",
]);

const NOT_AN_ERROR = " was thrown. Throw an Error instead, to see where.";

// A frame names its file by URL, or by path if it has a source map.
const OWN_PLACES = ["host", "sdk", "proto"]
  .map((part) => new URL(`../../${part}/typescript/`, import.meta.url))
  .flatMap((url) => [url.href, fileURLToPath(url)])
  .concat("node:internal/", "node:async_hooks");

// A method that has lost its `this` is known by its frame, which has no class. So correct calls pay for no check.
const UNBOUND = /^.*Cannot read properties of undefined.*\n {4}at (\w+) \(.*[/\\](attempt|running|tx)\.[jt]s:/;
const OWNERS = { attempt: "ctx", running: "task", tx: "tx" };

const SHOWN_ERRORS = 8;

export type Problem = Pick<TasukiError, "code" | "message">;

export interface Report extends Problem {
  /** It must not be retried. */
  final: boolean;
}

export function fromHandler(error: unknown): Report {
  const method = error instanceof TypeError && UNBOUND.exec(String(error.stack));
  if (method && isOwn(method[0])) {
    const owner = OWNERS[method[2] as keyof typeof OWNERS];
    const cure = `Write ${owner}.${method[1]}(...); it cannot be destructured or passed on.`;
    const message = `${method[1]} was called without its ${owner}. ${cure}\n${describe(error)}`;
    return { code: "handler.invalid", message, final: true };
  }
  const final = error instanceof TasukiError && FINAL_CODES.has(error.code);
  return { code: final ? error.code : "handler.failed", message: describe(error), final };
}

export function toWire({ code, message }: Problem): WireError {
  return create(ErrorSchema, { code, message: clip(message) });
}

/** With its stack and its causes, but not its fields, where HTTP clients keep their credentials. */
export function describe(error: unknown): string {
  const parts: string[] = [];
  const add = (link: unknown) => {
    if (parts.length >= SHOWN_ERRORS) return;
    if (link instanceof Error) {
      parts.push(textOf(link));
      // Node gives one with no message when it cannot connect to any of a name's addresses.
      if (link instanceof AggregateError) for (const each of link.errors) add(each);
      if (link.cause !== undefined) add(link.cause);
    } else parts.push(`${inspect(link, { depth: 0 })}${parts.length ? "" : NOT_AN_ERROR}`);
  };
  try {
    add(error);
  } catch {
    parts.push("(its text could not be made)");
  }
  return clip(parts.join("\nCaused by: "));
}

function textOf(error: Error): string {
  const stack = String(error.stack ?? error);
  // A stack keeps the message that the error was made with.
  const text = stack.includes(error.message) ? stack : `${error.message}\n${stack}`;
  return text.replace(/\n {4}at .*/g, (frame) => (isOwn(frame) ? "" : frame));
}

function isOwn(frame: string): boolean {
  return OWN_PLACES.some((place) => frame.includes(place));
}

/** Keeps both ends, as text that protobuf accepts. */
export function clip(text: string): string {
  const half = ERROR_CHARACTERS / 4;
  if (text.length <= 2 * half + 100) return text.toWellFormed();
  return `${text.slice(0, half)}\n[${text.length - 2 * half} characters cut]\n${text.slice(-half)}`.toWellFormed();
}
