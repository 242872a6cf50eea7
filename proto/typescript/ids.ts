/** Ids for runs and tasks that were given none. */

import { randomUUID } from "node:crypto";

let lastMicros = 0;

/** Sorts by the time it was made, which keeps listings in order and RocksDB's writes together. */
export function newId(): string {
  lastMicros = Math.max(lastMicros + 1, Date.now() * 1000);
  // Unlike `randomBytes`, this draws from a pool.
  const random = randomUUID();
  return lastMicros.toString(16).padStart(14, "0") + random.slice(0, 2) + random.slice(24);
}
