/** Reads a tasklet's options into what the controller is told. */

import { create } from "@bufbuild/protobuf";
import { type Tasklet as Spec, TaskletSchema } from "../../../proto/typescript/v1/topology_pb.js";
import {
  bigintOf,
  COUNT,
  checkOptions,
  FUNCTION,
  invalidSetting,
  LARGE_COUNT,
  NUMBER,
  OBJECT,
  RETRY_RULES,
  type Rule,
  SCHEMA,
  TEXT,
} from "../options.js";
import { jsonSchemaOf } from "../schemas.js";
import { CODEC } from "../state/codec.js";
import { shown } from "../texts.js";
import { spell } from "./keys.js";
import type { AnyOptions } from "./tasklet.js";

const isOfKind = (value: unknown, kind: RegExp) => typeof value === "function" && kind.test(value.constructor.name);

const HANDLER: Rule = [(value) => isOfKind(value, /^(Async)?Function$/), "a function that calls ctx.emit, not yield"];
const PURE: Rule = [(value) => isOfKind(value, /^Function$/), "a function that is not async"];
const STATE_RULES = { initial: PURE, changes: OBJECT, fromJson: PURE };
const RULES: Record<keyof AnyOptions, Rule> = {
  name: TEXT,
  input: SCHEMA,
  output: SCHEMA,
  payload: SCHEMA,
  state: OBJECT,
  keyBy: [(value) => TEXT[0](value) && (value as string).split(".").every(Boolean), "the name of a field"],
  cellsFor: PURE,
  cellKeys: [
    (value) => Array.isArray(value) && value.every((key) => spell(key) !== undefined),
    "an array of strings or integers",
  ],
  concurrency: COUNT,
  retry: OBJECT,
  compensateRetry: OBJECT,
  timeoutSeconds: NUMBER,
  onFailure: [(value) => value === "deadLetter" || value === "hold", "'deadLetter' or 'hold'"],
  mailboxCapacity: COUNT,
  maxCells: LARGE_COUNT,
  idleTtlSeconds: LARGE_COUNT,
  compactAfterBytes: LARGE_COUNT,
  schemaVersion: COUNT,
  minReadableSchemaVersion: COUNT,
  migrateState: PURE,
  migrateChange: PURE,
  eventTime: PURE,
  logicalClock: [(value) => typeof value === "boolean", "true or false"],
  maxTimersPerCell: COUNT,
  maxLatenessSeconds: NUMBER,
  watermarkIdleSeconds: NUMBER,
  run: HANDLER,
  onTimer: HANDLER,
  compensate: HANDLER,
  reconcile: HANDLER,
  setup: FUNCTION,
  teardown: FUNCTION,
};

export function describeTasklet(options: AnyOptions): Spec {
  const owner = `tasklet ${shown(options?.name)}`;
  checkOptions(owner, options, RULES, ["name", "run"]);
  const { retry, compensateRetry, state } = options;
  if (retry) checkOptions(`the retry of ${owner}`, retry, RETRY_RULES);
  if (compensateRetry) checkOptions(`the compensateRetry of ${owner}`, compensateRetry, RETRY_RULES);
  if (state) {
    checkOptions(`the state of ${owner}`, state, STATE_RULES, ["initial", "changes"]);
    const names = Object.keys(state.changes);
    checkOptions(`a change of ${owner}`, state.changes, Object.fromEntries(names.map((name) => [name, PURE])), names);
  }
  return create(TaskletSchema, {
    name: options.name,
    inputSchema: jsonSchemaOf(options.input),
    stateCodec: state ? CODEC : "",
    keyBy: options.keyBy?.split("."),
    cellsFor: Boolean(options.cellsFor),
    cellKeys: [...new Set(options.cellKeys?.map(String))],
    concurrency: options.concurrency,
    retryAttempts: retry?.attempts,
    retryInitialSeconds: retry?.initialSeconds,
    retryMaxSeconds: retry?.maxSeconds,
    compensateRetryAttempts: compensateRetry?.attempts,
    compensateRetryInitialSeconds: compensateRetry?.initialSeconds,
    compensateRetryMaxSeconds: compensateRetry?.maxSeconds,
    timeoutSeconds: options.timeoutSeconds,
    holdOnFailure: options.onFailure === "hold",
    mailboxCapacity: options.mailboxCapacity ?? usualMailboxCapacity(owner),
    maxCells: bigintOf(options.maxCells),
    idleTtlSeconds: bigintOf(options.idleTtlSeconds),
    compactAfterBytes: bigintOf(options.compactAfterBytes),
    schemaVersion: options.schemaVersion,
    minReadableSchemaVersion: options.minReadableSchemaVersion,
    eventTime: Boolean(options.eventTime),
    logicalClock: options.logicalClock,
    maxTimersPerCell: options.maxTimersPerCell,
    maxLatenessSeconds: options.maxLatenessSeconds,
    watermarkIdleSeconds: options.watermarkIdleSeconds,
    onTimer: Boolean(options.onTimer),
    compensate: Boolean(options.compensate),
    reconcile: Boolean(options.reconcile),
  });
}

function usualMailboxCapacity(owner: string): number | undefined {
  const text = process.env.TASUKI_MAILBOX_CAPACITY;
  if (!text) return undefined;
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw invalidSetting(owner, `TASUKI_MAILBOX_CAPACITY is ${shown(text)}; it must be a whole number`);
}
