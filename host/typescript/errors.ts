/** Turns what user code threw into what the controller is told. */

import { inspect } from "node:util";
import { TasukiError } from "../../proto/typescript/errors.js";
import { ERROR_CHARACTERS } from "../../proto/typescript/limits.js";

// Another attempt would only fail the same way.
const FINAL_CODES = new Set([
  "handler.non_retryable",
  "handler.invalid",
  "input.bad_key",
  "input.invalid",
  "state.mutated",
  "value.invalid",
  "limit.exceeded",
]);

export interface Report {
  code: string;
  message: string;
  /** It must not be retried. */
  final: boolean;
}

export function fromHandler(error: unknown): Report {
  const final = error instanceof TasukiError && FINAL_CODES.has(error.code);
  return { code: final ? error.code : "handler.failed", message: describe(error), final };
}

/** With its stack and its causes, but not its fields, where HTTP clients keep their credentials. */
export function describe(error: unknown): string {
  const parts: string[] = [];
  try {
    for (let link = error; parts.length === 0 || (link !== undefined && parts.length < 5); ) {
      parts.push(link instanceof Error ? String(link.stack ?? link) : inspect(link, { depth: 0 }));
      link = link instanceof Error ? link.cause : undefined;
    }
  } catch {
    parts.push("(its text could not be made)");
  }
  return clip(parts.join("\nCaused by: "));
}

/** Keeps both ends, as text that protobuf accepts. */
export function clip(text: string): string {
  const half = ERROR_CHARACTERS / 4;
  if (text.length <= 2 * half + 100) return text.toWellFormed();
  return `${text.slice(0, half)}\n[${text.length - 2 * half} characters cut]\n${text.slice(-half)}`.toWellFormed();
}
