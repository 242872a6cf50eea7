/** The Cells that a host runs under one stream: their nodes, cached states, and the runs that wait or are waited for. */

import { TasukiError } from "../../../proto/typescript/errors.js";
import type { AttachResponse, Restore } from "../../../proto/typescript/v1/host_pb.js";
import type { Tasklet } from "../../../sdk/typescript/tasklets/tasklet.js";
import type { Outgoing } from "../outgoing.js";
import type { Activity } from "../watchdog.js";
import { Batch } from "./batch.js";
import type { Budget } from "./cache.js";
import { answer } from "./inspection.js";
import type { Entry, Logs } from "./restoring.js";
import { type Floor, Run, SLOW_MS } from "./run.js";
import { Served } from "./served.js";

/** How long runs are begun before the event loop gets a turn. */
const SLICE_MS = 10;

export class Runner implements Floor {
  now = 0;
  private readonly served = new Map<number, Served>();
  /** By the lease or inspection that they are for. */
  private readonly logs = new Map<bigint, Logs>();
  private readonly queue: Batch[] = [];
  /** The runs that wait for a promise, oldest first, until they are reported as slow. */
  private readonly waiting = new Set<Run>();
  private readonly slow = new Map<string, Run>();
  private watcher: NodeJS.Timeout | undefined;
  private draining = false;

  /** `tasklets` are in the order of `Hello.tasklets`. `wake` asks for a call of `work`, and for `outgoing` to be sent. */
  constructor(
    private readonly tasklets: readonly Tasklet[],
    private readonly budget: Budget,
    readonly outgoing: Outgoing,
    readonly activity: Activity,
    private readonly wake: () => void,
  ) {}

  get busy(): boolean {
    return this.queue.length + this.waiting.size + this.slow.size > 0;
  }

  receive(response: AttachResponse, storeId: string): void {
    for (const assign of response.assigns) {
      const [replaced, served] = [
        this.served.get(assign.node),
        new Served(assign, this.tasklets[assign.handler] as Tasklet),
      ];
      if (replaced) this.budget.caches.delete(replaced.cache);
      this.budget.caches.add(served.cache);
      this.served.set(assign.node, served);
    }
    for (const { lease, key } of response.revokes) {
      const run = this.slow.get(`${lease}/${key}`);
      if (!run) continue;
      this.ended(run);
      run.cancel(new TasukiError("handler.timeout", "the attempt ran past timeoutSeconds, so it cannot commit."));
    }
    for (const restore of response.restores) this.keepLogs(restore);
    for (const inspect of response.inspects) {
      this.outgoing.addInspected(answer(this.served.get(inspect.node) as Served, inspect, this.takeLogs(inspect.id)));
    }
    for (const work of response.work) {
      this.queue.push(new Batch(work, this.served.get(work.node) as Served, this.takeLogs(work.lease), storeId));
    }
  }

  /** Begins runs for a slice of time. Batches take turns, so that a long one does not hold up the rest. */
  work(): void {
    this.now = performance.now();
    const deadline = this.now + SLICE_MS;
    while (this.queue.length && this.now < deadline) {
      const batch = this.queue.shift() as Batch;
      this.activity.enter(batch.served.assign.handler);
      while (!batch.isBegun && this.now < deadline) {
        const [run, before] = [new Run(this, batch), this.now];
        if (this.draining) run.finish();
        else run.begin();
        if (this.now === before) this.now = performance.now();
      }
      this.activity.leave();
      if (!batch.isBegun) this.queue.push(batch);
    }
    if (this.queue.length) this.wake();
    this.budget.enforce();
  }

  waits(run: Run): void {
    this.waiting.add(run);
    this.activity.wait(run.batch.served.assign.handler, 1);
    this.watcher ??= setTimeout(() => this.reportSlowRuns(), SLOW_MS);
  }

  ended(run: Run): void {
    if (run.isSlow) this.slow.delete(nameOf(run));
    else this.waiting.delete(run);
    this.activity.wait(run.batch.served.assign.handler, -1);
    this.wake();
  }

  /** Begin nothing more. Items that are running may finish. */
  drain(): void {
    this.draining = true;
    for (const run of this.waiting) run.cut = true;
  }

  /** The stream has ended, and every lease with it. */
  cancel(): void {
    clearTimeout(this.watcher);
    this.queue.length = 0;
    for (const { cache } of this.served.values()) this.budget.caches.delete(cache);
    this.served.clear();
    for (const run of [...this.waiting, ...this.slow.values()]) {
      this.ended(run);
      run.cancel(new TasukiError("host.detached", "the host lost its lease, so the attempt cannot commit."));
    }
  }

  private reportSlowRuns(): void {
    this.watcher = undefined;
    const now = performance.now();
    for (const run of this.waiting) {
      if (now - run.startedAt < SLOW_MS) {
        this.watcher = setTimeout(() => this.reportSlowRuns(), run.startedAt + SLOW_MS - now);
        break;
      }
      run.reportSlow();
      this.waiting.delete(run);
      this.slow.set(nameOf(run), run);
    }
    this.outgoing.closeDrafts();
    this.wake();
  }

  private keepLogs({ token, keys, kinds, schemaVersions, changeSeqs, records }: Restore): void {
    const logs = this.logs.get(token) ?? new Map<string, Entry[]>();
    this.logs.set(token, logs);
    for (const [at, key] of keys.entries()) {
      const [kind, schemaVersion, changeSeq, data] = [
        kinds[at],
        schemaVersions[at],
        Number(changeSeqs[at]),
        records[at],
      ];
      const entry = { kind, schemaVersion, changeSeq, data } as Entry;
      if (!logs.get(key)?.push(entry)) logs.set(key, [entry]);
    }
  }

  private takeLogs(token: bigint): Logs | undefined {
    const logs = this.logs.get(token);
    this.logs.delete(token);
    return logs;
  }
}

function nameOf(run: Run): string {
  return `${run.batch.work.lease}/${run.key}`;
}
