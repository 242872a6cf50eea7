/** One `Work`: its runs that have not begun, and its columns in the form that they need. */

import type { Timer, Work } from "../../../proto/typescript/v1/host_pb.js";
import type { Loaded } from "./cache.js";
import type { Logs } from "./restoring.js";
import type { Served } from "./served.js";

export class Batch {
  readonly fresh: ReadonlySet<number>;
  /** By run. */
  readonly loaded: (Loaded | undefined)[];
  readonly timers = new Map<number, Timer[]>();
  readonly redrivenFirings: ReadonlySet<bigint>;
  readonly hasHooks: boolean;
  readonly isTraced: boolean;
  /** The first run that has not begun, and the position of its first input. */
  nextRun = 0;
  nextPosition = 0;

  constructor(
    readonly work: Work,
    readonly served: Served,
    readonly logs: Logs | undefined,
    readonly storeId: string,
  ) {
    this.fresh = new Set(work.fresh);
    this.loaded = served.state ? work.keys.map((key) => served.cache.take(key)) : [];
    for (const run of work.fresh) this.loaded[run] = undefined;
    for (const timer of work.timers) {
      if (!this.timers.get(timer.at)?.push(timer)) this.timers.set(timer.at, [timer]);
    }
    this.redrivenFirings = new Set(work.firingSeqs);
    this.hasHooks = Object.keys(work.hooks).length > 0;
    this.isTraced = Object.keys(work.traceparents).length > 0 || work.timers.some((timer) => timer.traceparent);
  }

  get isBegun(): boolean {
    return this.nextRun === this.work.keys.length;
  }
}
