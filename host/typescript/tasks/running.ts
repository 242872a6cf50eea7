/** What one call of a handler is given. */

import { TasukiError } from "../../../proto/typescript/errors.js";
import type { Schema } from "../../../sdk/typescript/schemas.js";
import type { Tagged } from "../../../sdk/typescript/tasks/next.js";
import {
  type Entry,
  entriesIn,
  type Outcome,
  outcomeFrom,
  type Signal,
} from "../../../sdk/typescript/tasks/records.js";
import type { RunningTask } from "../../../sdk/typescript/tasks/running.js";
import type { Task } from "../../../sdk/typescript/tasks/task.js";
import { checkedText, OWN_CONVERSATION, shown } from "../../../sdk/typescript/texts.js";
import { decode, encode } from "../../../sdk/typescript/values.js";
import type { Holding } from "./holding.js";
import { type Checkpoint, read } from "./served.js";
import { Writes } from "./watched.js";

/** Its fields are `#private`, so that logging it shows none of the host's. */
export class Running implements RunningTask {
  readonly id: string;
  readonly #holding: Holding;
  /** No `Next` has yet cleared what woke the task. */
  readonly #isWoken: boolean;
  #entered: Checkpoint;
  #checkpoint: Tagged;
  #results: Outcome[] | undefined;
  #places: Map<string, number> | undefined;
  #writes: Writes | undefined;
  /** The last commit, until it has settled. */
  #committing: Promise<unknown> | undefined;
  #hasReturned = false;
  #isExpired = false;

  constructor(
    holding: Holding,
    readonly input: unknown,
    isWoken: boolean,
  ) {
    this.id = holding.order.id;
    this.#holding = holding;
    this.#isWoken = isWoken;
    this.#entered = holding.checkpoint;
    this.#checkpoint = holding.checkpoint.value;
  }

  get conversationId(): string {
    return this.#holding.order.conversation || OWN_CONVERSATION + this.id;
  }

  get kind(): string {
    return this.#holding.served.spec.name;
  }

  get version(): number {
    return this.#holding.served.spec.version;
  }

  get owner(): string | undefined {
    return this.#holding.order.owner || undefined;
  }

  get background(): boolean {
    return this.#holding.order.background;
  }

  get abortRequested(): boolean {
    return this.#holding.order.abort || this.#holding.marked;
  }

  get abortSignal(): AbortSignal {
    return this.#holding.abortSignal;
  }

  get checkpoint(): Tagged {
    const { checkpoint: latest, served } = this.#holding;
    if (latest !== this.#entered && !this.#isExpired && latest.value._tag === this.#checkpoint._tag) {
      this.#entered = latest;
      // A copy, as the next phase must not see what this handler does to it.
      this.#checkpoint = served.readCheckpoint(latest.body).value;
    }
    return this.#checkpoint;
  }

  get memos(): ReadonlyMap<string, unknown> {
    return new Map(Array.from(this.#holding.memos, ([name, body]) => [name, decode(body)]));
  }

  get attempt(): number {
    return 1 + (this.#isWoken ? this.#holding.order.failedAttempts : 0);
  }

  get idempotencyKey(): string {
    return this.#key(this.#holding.step) + (this.#holding.order.abort ? "-abort" : "");
  }

  get interruptedKey(): string | undefined {
    const step = this.#holding.order.interruptedStep;
    return step === undefined ? undefined : this.#key(step);
  }

  #key(step: bigint): string {
    return `${this.#holding.storeId}-k${this.#holding.order.number}-${step}`;
  }

  get signal(): Signal | undefined {
    const { signalName: name, signalPayload } = this.#holding.order;
    return this.#isWoken && name !== undefined ? { name, payload: decode(signalPayload) } : undefined;
  }

  get timedOut(): boolean {
    return this.#isWoken && this.#holding.order.timedOut;
  }

  get results(): Outcome[] {
    this.#results ??= this.#isWoken ? this.#holding.order.outcomes.map((body) => outcomeFrom(decode(body))) : [];
    return this.#results;
  }

  outcome<R>(id: string, kind?: Task): Outcome<R> {
    const bodies = this.#isWoken ? this.#holding.order.outcomes : [];
    this.#places ??= new Map(bodies.map((body, index) => [(decode(body) as Outcome).id, index]));
    const body = bodies[this.#places.get(id) ?? -1];
    if (!body) throw new TasukiError("task.not_found", `task ${shown(id)} is not among the results. Wait on it first.`);
    return outcomeFrom(decode(body), kind?.options.result) as Outcome<R>;
  }

  commit(what: unknown): Promise<void> {
    return this.#watch(this.#commitInTurn(what));
  }

  async #commitInTurn(what: unknown): Promise<void> {
    if (this.#holding.isInCommitFunction) {
      throw new TasukiError("handler.invalid", "task.commit was called inside a commit function. Use its tx.");
    }
    if (this.#hasReturned) throw expired();
    const commit = () => this.#holding.commit(what, false);
    const committing = this.#committing ? this.#committing.then(commit, commit) : commit();
    this.#committing = committing;
    try {
      await committing;
    } finally {
      if (this.#committing === committing) this.#committing = undefined;
    }
  }

  memo<T>(name: string, value: unknown, schema?: Schema): Promise<T> {
    return this.#watch(this.#memo(name, value, schema) as Promise<T>);
  }

  async #memo(name: string, value: unknown, schema: Schema | undefined): Promise<unknown> {
    if (this.#isExpired) throw expired();
    const thing = `the memo '${checkedText(name, "a memo's name")}'`;
    const body = encode(value, thing);
    // The first write wins, so one that does not fit could never be put right.
    if (schema) read(schema, body, thing);
    return read(schema, await this.#holding.memo(name, body), thing);
  }

  async *entries(start = 0): AsyncGenerator<Entry> {
    if (!(Number.isSafeInteger(start) && start >= 0)) {
      throw new TasukiError("request.invalid", `start is ${shown(start)}. Give an offset, which counts from 0.`);
    }
    for (let next = start, end = Number.POSITIVE_INFINITY; next < end; ) {
      if (this.#isExpired) throw expired();
      const page = await this.#holding.readEntries(next);
      if (page.kinds.length === 0) return;
      end = Math.min(end, Number(page.end));
      next = Number(page.start) + page.kinds.length;
      yield* entriesIn(page).filter((entry) => entry.offset < end);
    }
  }

  #watch<T>(write: Promise<T>): Promise<T> {
    this.#writes ??= new Writes(this.#holding, this.#hasReturned);
    return this.#writes.watch(write);
  }

  /** The handler has returned or thrown. Gives what to wait for, if it made any commit or memo. */
  static returned(task: Running): Promise<void> | undefined {
    task.#hasReturned = true;
    return task.#writes?.finish();
  }

  static expire(task: Running): void {
    task.#isExpired = true;
  }
}

function expired(): TasukiError {
  return new TasukiError("ctx.expired", "task was used after its handler returned. Finish the work before that.");
}
