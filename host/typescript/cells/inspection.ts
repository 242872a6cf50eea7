/** Shows Cells' states as JSON, now or as they were. */

import { create } from "@bufbuild/protobuf";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { VALUE_BYTES } from "../../../proto/typescript/limits.js";
import { type Inspect, type Inspected, InspectedSchema } from "../../../proto/typescript/v1/host_pb.js";
import { show } from "../../../sdk/typescript/state/codec.js";
import { changeIn } from "../../../sdk/typescript/state/journal.js";
import { describe, toWire } from "../errors.js";
import { type Entry, type Logs, linesOf, restore, startOf } from "./restoring.js";
import type { Served } from "./served.js";

export function answer(served: Served, inspect: Inspect, logs: Logs | undefined): Inspected {
  const [{ id }, fresh] = [inspect, new Set(inspect.fresh)];
  let changes: Uint8Array[] = [];
  try {
    const states = inspect.keys.map((key, index) => {
      if (!served.state) return Buffer.from("null");
      const changeSeq = Number(inspect.changeSeqs[index]);
      let log = logs?.get(key) ?? [];
      if (inspect.history !== undefined) [log, changes] = upTo(log, changeSeq, inspect.history);
      const loaded = fresh.has(index) ? restore(served, key, log, changeSeq) : served.cache.states.get(key);
      return Buffer.from(loaded?.changeSeq === changeSeq ? show(loaded.journal.raw) : "");
    });
    return create(InspectedSchema, { id, states, changes });
  } catch (error) {
    const own = error instanceof TasukiError ? error : new TasukiError("state.unreadable", describe(error));
    return create(InspectedSchema, { id, error: toWire(own) });
  }
}

/** The log as it was after that change, and its last changes as JSON. */
function upTo(log: Entry[], changeSeq: number, most: number): [Entry[], Uint8Array[]] {
  const kept = startOf(log);
  const taken: string[][] = [];
  let seq = kept[0]?.changeSeq ?? 0;
  if (changeSeq < seq || changeSeq > (log.at(-1)?.changeSeq ?? 0)) {
    throw new TasukiError("cell.history_trimmed", `change ${changeSeq} has just left the Cell's log. Ask again.`);
  }
  for (const entry of log.slice(kept.length)) {
    const lines = linesOf(entry).slice(0, changeSeq - seq);
    if (!lines.length) break;
    seq += lines.length;
    taken.push(lines);
    kept.push({ ...entry, changeSeq: seq, data: Buffer.from(`${lines.join("\n")}\n`) });
  }
  const last: Uint8Array[] = [];
  let room = VALUE_BYTES;
  for (const line of taken.flat().reverse().slice(0, most)) {
    const change = Buffer.from(show(changeIn(line)));
    room -= change.length;
    if (room < 0 && last.length) break;
    last.push(change);
  }
  return [kept, last.reverse()];
}
