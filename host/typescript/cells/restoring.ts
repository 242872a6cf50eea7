/** Rebuilds a Cell's state from its log, migrating record by record. */

import { TasukiError } from "../../../proto/typescript/errors.js";
import { RecordKind } from "../../../proto/typescript/v1/host_pb.js";
import { type Change, changeIn, Journal, lineOf } from "../../../sdk/typescript/state/journal.js";
import { type Fields, kindOf, named } from "../../../sdk/typescript/state/kinds.js";
import { completed, readSnapshot, resumed } from "../../../sdk/typescript/state/snapshots.js";
import { shown } from "../../../sdk/typescript/texts.js";
import { parse } from "../../../sdk/typescript/values.js";
import { clip, describe } from "../errors.js";
import { Loaded } from "./cache.js";
import type { Served } from "./served.js";

export interface Entry {
  kind: RecordKind;
  schemaVersion: number;
  changeSeq: number;
  data: Uint8Array;
}

/** By Cell key, oldest first. */
export type Logs = Map<string, Entry[]>;

/** For a tasklet with a state. Throws a `TasukiError` if it cannot be rebuilt. */
export function restore(served: Served, key: string, log: readonly Entry[], changeSeq: number): Loaded {
  try {
    const start = startOf(log);
    const journal = new Journal(served.bodies, firstState(served, served.shownKey(key), start));
    let folded = start[0]?.changeSeq ?? 0;
    for (const entry of log.slice(start.length)) {
      const isOld = entry.schemaVersion !== served.schemaVersion;
      for (const line of linesOf(entry)) {
        journal.fold(isOld ? migratedChange(served, entry.schemaVersion, changeIn(line)) : changeIn(line));
        folded += 1;
      }
    }
    if (folded !== changeSeq) throw new Error(`the log has ${folded} changes, not ${changeSeq}`);
    return new Loaded(journal, changeSeq);
  } catch (thrown) {
    const error = named(thrown, "state");
    const { nodeName, relayName } = served.assign;
    const fact = `Cell ${shown(key)} of node '${nodeName}' of relay '${relayName}' cannot be restored:`;
    if (!(error instanceof TasukiError)) throw new TasukiError("state.unreadable", clip(`${fact}\n${describe(error)}`));
    const code = error.code.startsWith("schema.") ? error.code : "state.unreadable";
    throw new TasukiError(code, clip(`${fact} ${error.message}`));
  }
}

/** The seed, or the chunks of the snapshot. */
export function startOf(log: readonly Entry[]): Entry[] {
  return log.filter((entry) => entry.kind !== RecordKind.CHANGES);
}

export function linesOf(entry: Entry): string[] {
  return Buffer.from(entry.data).toString().split("\n").slice(0, -1);
}

export function initialState(served: Served, shownKey: string): Fields {
  return checked(served.state?.initial(shownKey), "initial");
}

function firstState(served: Served, key: string, start: Entry[]): Fields {
  const [initial, first] = [initialState(served, key), start[0]];
  if (!first) return initial;
  const text = Buffer.concat(start.map((entry) => entry.data)).toString();
  const isSeed = first.kind === RecordKind.SEED;
  if (first.schemaVersion !== served.schemaVersion) {
    const data = isSeed ? parse(text) : readSnapshot(text).state;
    return completed(migrated(served, "migrateState", first.schemaVersion, data), initial, "migrated state");
  }
  if (!isSeed) return resumed(text, initial);
  const { state } = served;
  return state?.fromJson
    ? checked(state.fromJson(parse(text), key), "fromJson")
    : completed(parse(text), initial, "seed");
}

function checked(state: unknown, source: string): Fields {
  if (kindOf(state) === "object") return state as Fields;
  const message = `${source} returned ${shown(state)}. Return a plain object, as in () => ({ count: 0 }).`;
  throw new TasukiError("state.unreadable", message);
}

function migratedChange(served: Served, version: number, old: Change): Change {
  const change = migrated(served, "migrateChange", version, old) as Partial<Change> | null;
  // As with a change that is made now, its arguments are checked and copied.
  if (typeof change?.name === "string" && Array.isArray(change.args)) return changeIn(lineOf(change.name, change.args));
  throw refused(`migrateChange(${version}, ...) returned ${shown(change)}. Return { name, args }.`);
}

function migrated(served: Served, name: "migrateState" | "migrateChange", version: number, data: unknown): unknown {
  if (!served.options[name]) throw refused(`it has a record of schema version ${version}. Give the tasklet a ${name}.`);
  let result: unknown;
  try {
    result = served.options[name](version, data as Change);
  } catch (error) {
    throw refused(`${name}(${version}, ...) threw:\n${describe(error)}`);
  }
  if (result === undefined) throw refused(`${name}(${version}, ...) returned nothing. Return what it has made.`);
  return result;
}

function refused(message: string): TasukiError {
  return new TasukiError("schema.migration_refused", message);
}
