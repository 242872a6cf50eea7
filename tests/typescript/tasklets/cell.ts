/** One Cell's state with its log, as a host would keep them. */

import { type Body, changeIn, Journal } from "../../../sdk/typescript/state/journal.js";
import type { Fields } from "../../../sdk/typescript/state/kinds.js";
import { resumed, writeSnapshot } from "../../../sdk/typescript/state/snapshots.js";
import type { Changes, State } from "../../../sdk/typescript/state/types.js";

export function cell<S extends object, C extends Changes<S>>(initial: () => S, changes: C) {
  const bodies = new Map(Object.entries(changes as Changes<S> as Record<string, Body>));
  const journal = new Journal(bodies, initial() as Fields);
  const log: string[] = [];
  journal.recorder = { record: (line) => log.push(line) };
  return {
    journal,
    log,
    state: journal.state as State<S, C>,
    /** What would get past the types. */
    loose: journal.state as S,
    fromLog() {
      const restored = new Journal(bodies, initial() as Fields);
      for (const line of log) restored.fold(changeIn(line));
      return restored.raw;
    },
    fromSnapshot(newer: () => object = initial) {
      const stored = Buffer.from(writeSnapshot(journal.raw, initial() as Fields));
      return resumed(stored.toString(), newer() as Fields);
    },
  };
}

/** The code and message of what it throws. */
export function refusal(work: () => unknown): string {
  try {
    work();
  } catch (error) {
    return `${(error as { code?: string }).code}: ${(error as Error).message}`;
  }
  return "nothing was thrown";
}
