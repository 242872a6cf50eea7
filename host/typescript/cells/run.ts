/** One Cell's run of items, one after another. It needs a promise only when a handler returns one. */

import { TasukiError } from "../../../proto/typescript/errors.js";
import { BATCH_BYTES, exceeded, ITEM_BYTES, SNAPSHOT_BYTES } from "../../../proto/typescript/limits.js";
import { StopKind } from "../../../proto/typescript/v1/host_pb.js";
import { writeSnapshot } from "../../../sdk/typescript/state/snapshots.js";
import { type AttemptSpan, CANCELLED } from "../../../sdk/typescript/tracing.js";
import { describe, fromHandler } from "../errors.js";
import type { Outgoing } from "../outgoing.js";
import type { Activity } from "../watchdog.js";
import { Agenda } from "./agenda.js";
import { Attempt, FIRING } from "./attempt.js";
import type { Batch } from "./batch.js";
import type { Loaded } from "./cache.js";
import { call, handlerOf, timerAt } from "./calls.js";
import type { Stop } from "./draft.js";
import { initialState, restore } from "./restoring.js";
import { openSpan } from "./spans.js";

/** A run that lasts this long reports what it has, and hands the rest back. */
export const SLOW_MS = 25;

/** What all the runs of one stream share. */
export interface Floor {
  readonly outgoing: Outgoing;
  readonly activity: Activity;
  /** `performance.now()` when a run last looked, which spares the next one a look. */
  now: number;
  /** Called once, when a handler first makes the run wait. */
  waits(run: Run): void;
  /** Called when a run that has waited is over. */
  ended(run: Run): void;
}

export class Run {
  readonly index: number;
  readonly key: string;
  readonly startedAt: number;
  /** After the items that are done. */
  changeSeq: number;
  itemsDone = 0;
  /** The one whose handler has not finished. */
  attempt: Attempt | undefined;
  /** End after the current item. */
  cut = false;
  isSlow = false;
  private hasWaited = false;
  private isCancelled = false;
  private position: number;
  private readonly end: number;
  private agenda: Agenda | undefined;
  private loaded: Loaded | undefined;
  private span: AttemptSpan | undefined;
  private stop: Stop | undefined;
  /** The items that are done and not reported, the change seq that they built on, and their size. */
  private done: Attempt[] = [];
  private base: number;
  private bytes = 0;

  /** Claims the batch's next run. */
  constructor(
    private readonly floor: Floor,
    readonly batch: Batch,
  ) {
    const { work } = batch;
    this.index = batch.nextRun++;
    this.key = work.keys[this.index] as string;
    this.startedAt = floor.now;
    this.base = this.changeSeq = Number(work.changeSeqs[this.index]);
    this.position = batch.nextPosition;
    this.end = batch.nextPosition += work.counts[this.index] ?? 0;
    this.loaded = batch.loaded[this.index];
    if (this.loaded) batch.loaded[this.index] = undefined;
  }

  begin(): void {
    const { work, served } = this.batch;
    if (served.state && !this.loaded) this.load();
    if (work.snapshot && !this.stop) this.snapshot();
    this.cut = work.snapshot || this.stop !== undefined;
    if (work.horizons.length) this.agenda = new Agenda(this.batch, this.index, this.position, this.end);
    this.proceed();
  }

  /** Reports the run as over. Any items that are not done go back to the mailbox. */
  finish(): void {
    this.report(this.stop);
    if (this.loaded) this.batch.served.cache.put(this.key, this.loaded);
    if (this.hasWaited) this.floor.ended(this);
  }

  /** Commits the items that are done, and starts the timeout of the one that is not. */
  reportSlow(): void {
    this.isSlow = this.cut = true;
    this.report({ kind: StopKind.RUNNING });
    this.done = [];
    this.base = this.changeSeq;
    this.bytes = 0;
  }

  /** Its lease is gone. The handler may go on, with a state that nothing else will see. */
  cancel(reason: TasukiError): void {
    this.isCancelled = true;
    this.span?.fail(CANCELLED);
    this.span?.end();
    this.attempt?.abort(reason);
  }

  private load(): void {
    const { fresh, served, logs } = this.batch;
    if (!fresh.has(this.index)) {
      this.stop = { kind: StopKind.UNLOADED };
      return;
    }
    try {
      this.loaded = restore(served, this.key, logs?.get(this.key) ?? [], this.changeSeq);
    } catch (error) {
      this.stop = { kind: StopKind.BLOCKED, error: error as TasukiError };
    }
    logs?.delete(this.key);
  }

  private snapshot(): void {
    const { served, work } = this.batch;
    try {
      const state = this.loaded?.journal.raw;
      const data = Buffer.from(state ? writeSnapshot(state, initialState(served, served.shownKey(this.key))) : "null");
      if (data.length > SNAPSHOT_BYTES) throw exceeded("its state", data.length, SNAPSHOT_BYTES);
      this.floor.outgoing.addSnapshot(work.lease, this.key, data);
    } catch (thrown) {
      const error = thrown instanceof TasukiError ? thrown : new TasukiError("limit.exceeded", describe(thrown));
      this.stop = { kind: StopKind.NO_SNAPSHOT, error };
    }
  }

  private proceed(): void {
    const { batch } = this;
    const journal = this.loaded?.journal;
    for (let attempt = this.nextAttempt(); attempt; attempt = this.nextAttempt()) {
      const name = handlerOf(batch, attempt);
      this.attempt = attempt;
      if (journal) journal.recorder = attempt;
      if (batch.served.mayWait) journal?.expireState();
      this.span = batch.isTraced ? openSpan(batch, name, attempt) : undefined;
      try {
        const result = this.span
          ? this.span.run(call.bind(undefined, batch, name, attempt, journal?.state))
          : call(batch, name, attempt, journal?.state);
        if (typeof (result as PromiseLike<unknown> | undefined)?.then === "function") {
          this.waitFor(result, attempt);
          return;
        }
      } catch (error) {
        this.fail(attempt, error);
        continue;
      }
      this.succeed(attempt);
    }
    this.finish();
  }

  private nextAttempt(): Attempt | undefined {
    if (this.cut) return undefined;
    if (!this.agenda) return this.position < this.end ? new Attempt(this, this.position++, undefined) : undefined;
    const [{ batch }, item] = [this, this.agenda.next()];
    if (typeof item !== "number") return item && new Attempt(this, FIRING, item);
    const isFiring = batch.redrivenFirings.size > 0 && batch.redrivenFirings.has(batch.work.seqs[item] as bigint);
    return new Attempt(this, item, isFiring ? timerAt(batch, item) : undefined);
  }

  private waitFor(result: unknown, attempt: Attempt): void {
    Promise.resolve(result).then(
      () => this.resume(() => this.succeed(attempt)),
      (error) => this.resume(() => this.fail(attempt, error)),
    );
    this.batch.served.mayWait = true;
    if (!this.hasWaited) this.floor.waits(this);
    this.hasWaited = true;
  }

  private resume(settle: () => void): void {
    if (this.isCancelled) return;
    const { activity } = this.floor;
    settle();
    activity.enter(this.batch.served.assign.handler);
    this.proceed();
    activity.leave();
  }

  private succeed(attempt: Attempt): void {
    const { loaded } = this;
    this.span?.end();
    if (loaded) {
      loaded.journal.accept();
      loaded.changeSeq = this.changeSeq += attempt.changes?.length ?? 0;
      loaded.allowance -= attempt.changeBytes;
    }
    this.leave();
    this.keep(attempt);
    if (!attempt.extras) return;
    this.agenda?.note(attempt.extras.timers);
    if (attempt.extras.deleted) [this.cut, this.loaded] = [true, undefined];
  }

  private fail(attempt: Attempt, thrown: unknown): void {
    const { work, served } = this.batch;
    this.loaded?.journal.rollBack();
    this.leave();
    const error = fromHandler(thrown);
    this.span?.fail(error, thrown);
    this.span?.end();
    if (!error.final || work.stopOnFailure) {
      this.stop = { kind: error.final ? StopKind.REJECTED : StopKind.FAILED, error };
      this.cut = true;
      return;
    }
    const rejected = new Attempt(this, attempt.position, attempt.timer);
    rejected.more().rejection = error;
    rejected.bytes = error.message.length;
    if (served.assign.router && served.options.eventTime) rejected.eventTime = 0;
    this.keep(rejected);
  }

  private leave(): void {
    this.attempt = undefined;
    if (this.loaded) this.loaded.journal.recorder = undefined;
    this.floor.now = performance.now();
  }

  private keep(attempt: Attempt): void {
    if (attempt.position === FIRING) attempt.more().fired = attempt.timer?.name;
    this.done.push(attempt);
    this.itemsDone += 1;
    this.bytes += attempt.bytes + ITEM_BYTES;
    if (this.batch.work.single || this.bytes > BATCH_BYTES || this.floor.now - this.startedAt > SLOW_MS)
      this.cut = true;
  }

  private report(stop: Stop | undefined): void {
    const bytes = this.bytes + this.key.length + (stop?.error?.message.length ?? 0);
    this.floor.outgoing.draft(this.batch.work.lease, bytes).add(this.key, this.base, this.done, stop);
  }
}
