/** Reads a task's options into what the controller is told. */

import { create } from "@bufbuild/protobuf";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { type Kind, KindSchema, PhaseSchema } from "../../../proto/typescript/v1/task_pb.js";
import {
  COUNT,
  checkOptions,
  FUNCTION,
  invalidSetting,
  NUMBER,
  OBJECT,
  RETRY_RULES,
  type Rule,
  SCHEMA,
  TEXT,
} from "../options.js";
import { isSchema, jsonSchemaOf } from "../schemas.js";
import { shown } from "../texts.js";
import type { AnyOptions } from "./task.js";

const HANDLER: Rule = [(value) => FUNCTION[0](value) || OBJECT[0](value), "a function, or { run, retry }"];
const PHASE_RULES = { run: FUNCTION, retry: OBJECT, timeoutSeconds: NUMBER };
const RULES: Record<keyof AnyOptions, Rule> = {
  name: TEXT,
  version: COUNT,
  input: SCHEMA,
  result: SCHEMA,
  checkpoints: OBJECT,
  initial: FUNCTION,
  phases: OBJECT,
  abort: HANDLER,
  migrate: FUNCTION,
  maxRunning: COUNT,
  maxStartsPerSecond: NUMBER,
  retentionSeconds: NUMBER,
  setup: FUNCTION,
  teardown: FUNCTION,
};

export function describeKind(options: AnyOptions): Kind {
  const owner = `task ${shown(options?.name)}`;
  checkOptions(owner, options, RULES, ["name", "checkpoints", "initial", "phases"]);
  checkTags(owner, options);
  const { name, version = 1, maxRunning, maxStartsPerSecond, retentionSeconds } = options;
  const inputSchema = jsonSchemaOf(options.input);
  const kind = create(KindSchema, { name, version, inputSchema, maxRunning, maxStartsPerSecond, retentionSeconds });
  for (const [tag, phase] of Object.entries({ ...options.phases, "": options.abort })) {
    if (typeof phase !== "object") continue;
    const handler = `the handler for ${tag || "abort"} of ${owner}`;
    checkOptions(handler, phase, PHASE_RULES, ["run"]);
    const { retry, timeoutSeconds } = phase;
    if (retry) checkOptions(`the retry of ${handler}`, retry, RETRY_RULES);
    kind.phases[tag] = create(PhaseSchema, {
      retryAttempts: retry && (retry.attempts ?? 5),
      retryInitialSeconds: retry?.initialSeconds,
      retryMaxSeconds: retry?.maxSeconds,
      timeoutSeconds,
    });
  }
  return kind;
}

function checkTags(owner: string, { checkpoints, phases }: AnyOptions): void {
  const tags = Object.keys(checkpoints);
  if (tags.length === 0 || tags.includes("") || isSchema(checkpoints)) {
    throw invalidSetting(owner, "checkpoints must give a schema for each tag, as in { Begin: z.object({}) }");
  }
  const forEachTag = (rule: Rule) => Object.fromEntries(tags.map((tag) => [tag, rule]));
  checkOptions(`checkpoints of ${owner}`, checkpoints, forEachTag(SCHEMA), tags);
  const missing = tags.filter((tag) => !Object.hasOwn(phases, tag));
  if (missing.length > 0) {
    throw new TasukiError(
      "topology.phase_missing",
      `${owner} has no handler for ${missing.join(", ")}. Add to phases.`,
    );
  }
  checkOptions(`phases of ${owner}`, phases, forEachTag(HANDLER), tags);
}
