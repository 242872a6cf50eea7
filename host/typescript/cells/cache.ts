/** The states that a host keeps between runs, and an estimate of their memory. */

import type { Journal } from "../../../sdk/typescript/state/journal.js";

// Measured on Node 20: a cached Cell with a small state; each further entry; and each container with its guard.
const CELL_BYTES = 600;
const ENTRY_BYTES = 48;
const CONTAINER_BYTES = 240;

/** A Cell's state after `changeSeq` changes. */
export class Loaded {
  size = 0;
  /** Bytes of changes that may be recorded before it is weighed again. */
  allowance = -1;

  constructor(
    readonly journal: Journal,
    public changeSeq: number,
  ) {}
}

/** One node's states, least recently used first. A state is taken out while it runs. */
export class Cache {
  readonly states = new Map<string, Loaded>();
  size = 0;

  take(key: string): Loaded | undefined {
    const loaded = this.states.get(key);
    if (loaded) {
      this.states.delete(key);
      this.size -= loaded.size;
    }
    return loaded;
  }

  put(key: string, loaded: Loaded): void {
    // Weighing costs as much as the state is large, so it is repeated only after changes of a like size.
    if (loaded.allowance < 0) {
      loaded.size = CELL_BYTES - CONTAINER_BYTES + weight(loaded.journal.raw);
      loaded.allowance = loaded.size / 8;
    }
    this.states.set(key, loaded);
    this.size += loaded.size;
  }

  /** The most recent state stays, however large, or it would be restored for every run. */
  shrink(size: number): void {
    for (const key of this.states.keys()) {
      if (this.size <= size || this.states.size === 1) return;
      this.take(key);
    }
  }
}

/** The memory that all of a host's caches share, whichever shards they are for. */
export class Budget {
  readonly caches = new Set<Cache>();

  constructor(private readonly bytes: number) {}

  enforce(): void {
    let size = 0;
    for (const cache of this.caches) size += cache.size;
    if (size <= this.bytes) return;
    // A little more than is needed, or this would be due again after every run.
    const share = (15 / 16) * (this.bytes / size);
    for (const cache of this.caches) cache.shrink(cache.size * share);
  }
}

function weight(value: unknown): number {
  if (typeof value === "string") return 2 * value.length;
  if (typeof value !== "object" || value === null) return 0;
  if (value instanceof Uint8Array) return CONTAINER_BYTES + value.length;
  let sum = CONTAINER_BYTES;
  if (Array.isArray(value) || value instanceof Set) for (const item of value) sum += ENTRY_BYTES + weight(item);
  else if (value instanceof Map) for (const [key, item] of value) sum += ENTRY_BYTES + weight(key) + weight(item);
  else for (const name in value) sum += ENTRY_BYTES + weight(name) + weight(value[name as keyof object]);
  return sum;
}
