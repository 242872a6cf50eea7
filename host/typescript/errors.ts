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

export type Problem = Pick<TasukiError, "code" | "message">;

export interface Report extends Problem {
  /** It must not be retried. */
  final: boolean;
}

export function fromHandler(error: unknown): Report {
  const final = error instanceof TasukiError && FINAL_CODES.has(error.code);
  return { code: final ? error.code : "handler.failed", message: describe(error), final };
}

export function toWire({ code, message }: Problem): WireError {
  return create(ErrorSchema, { code, message: clip(message) });
}

/** With its stack and its causes, but not its fields, where HTTP clients keep their credentials. */
export function describe(error: unknown): string {
  const parts: string[] = [];
  try {
    for (let link = error; parts.length === 0 || (link !== undefined && parts.length < 5); ) {
      if (link instanceof Error) parts.push(withoutOwnFrames(String(link.stack ?? link)));
      else parts.push(`${inspect(link, { depth: 0 })}${parts.length ? "" : NOT_AN_ERROR}`);
      link = link instanceof Error ? link.cause : undefined;
    }
  } catch {
    parts.push("(its text could not be made)");
  }
  return clip(parts.join("\nCaused by: "));
}

function withoutOwnFrames(stack: string): string {
  return stack.replace(/\n {4}at .*/g, (frame) => (OWN_PLACES.some((place) => frame.includes(place)) ? "" : frame));
}

/** Keeps both ends, as text that protobuf accepts. */
export function clip(text: string): string {
  const half = ERROR_CHARACTERS / 4;
  if (text.length <= 2 * half + 100) return text.toWellFormed();
  return `${text.slice(0, half)}\n[${text.length - 2 * half} characters cut]\n${text.slice(-half)}`.toWellFormed();
}
