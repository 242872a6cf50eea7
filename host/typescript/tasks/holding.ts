/** What a phase reaches through its `task` and `tx`: commits, memos and reads. */

import { AsyncLocalStorage } from "node:async_hooks";
import { create } from "@bufbuild/protobuf";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { checkAttempt } from "../../../proto/typescript/limits.js";
import {
  type Effects,
  type EntryPage,
  EntryPageSchema,
  NextKind,
  type Reserve,
  type TaskOp,
  TaskOpKind,
  type TaskReply,
  Verdict,
} from "../../../proto/typescript/v1/task_pb.js";
import { Next } from "../../../sdk/typescript/tasks/next.js";
import { Failure } from "../../../sdk/typescript/tasks/records.js";
import { shown } from "../../../sdk/typescript/texts.js";
import { encode, stringify } from "../../../sdk/typescript/values.js";
import { clip, describe, toWire } from "../errors.js";
import type { Log } from "../logs.js";
import { type Link, opOf } from "./link.js";
import type { Checkpoint, ServedKind } from "./served.js";
import { PhaseSpans } from "./spans.js";
import { Transaction } from "./tx.js";

/** The commit function that the running code belongs to. One that committed would wait for itself for ever. */
const within = new AsyncLocalStorage<Transaction>();
let functionsRunning = 0;

export class Holding {
  /** Set before the first handler runs. */
  checkpoint!: Checkpoint;
  step: bigint;
  /** The controller's word on the last commit: the handler may return, and the next phase run. */
  progressed = false;
  /** The handler was cut off by an abort. */
  marked = false;
  protected readonly spans: PhaseSpans | undefined;
  private storedMemos: Map<string, Uint8Array> | undefined;
  private controller: AbortController | undefined;
  private tx: Transaction | undefined;
  private ids = 0;

  constructor(
    readonly order: Reserve,
    readonly served: ServedKind,
    readonly storeId: string,
    readonly link: Link,
    private readonly log: Log,
  ) {
    this.step = order.step;
    if (order.traceparent) this.spans = new PhaseSpans(order, served.spec.name);
  }

  /** Made on demand, as one costs as much as a phase. */
  get abortSignal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.link.cancelled) this.controller.abort(this.link.cancelled);
    return this.controller.signal;
  }

  protected cutOff(reason: TasukiError): void {
    this.link.cancel(reason);
    this.controller?.abort(reason);
  }

  get memos(): Map<string, Uint8Array> {
    this.storedMemos ??= new Map(this.order.memos.map((memo) => [memo.name, memo.value]));
    return this.storedMemos;
  }

  get isInCommitFunction(): boolean {
    return this.tx !== undefined && within.getStore() === this.tx;
  }

  /** For what can no longer alter the task. */
  warn(what: string, error?: unknown): void {
    this.log.warning(`task ${shown(this.order.id)} ${what}${error === undefined ? "" : `:\n${describe(error)}`}`);
  }

  newId(): string {
    return `${this.storeId.slice(0, 8)}-${this.link.lease.toString(16)}-${++this.ids}`;
  }

  readState(name: string): Promise<TaskReply> {
    return this.link.ask({ ...opOf(TaskOpKind.READ_STATE), name });
  }

  async readEntries(start: number): Promise<EntryPage> {
    const reply = await this.link.ask({ ...opOf(TaskOpKind.READ_ENTRIES), start: BigInt(start) });
    return reply.entries ?? create(EntryPageSchema);
  }

  async memo(name: string, value: Uint8Array): Promise<Uint8Array> {
    this.link.checkOpen();
    const stored = this.memos.get(name) ?? (await this.link.ask({ ...opOf(TaskOpKind.MEMO), name, value })).value;
    this.memos.set(name, stored);
    return stored;
  }

  /** The caller makes one at a time. */
  commit(what: unknown, last: boolean): Promise<unknown> {
    return what instanceof Next ? this.send(what, last) : this.transact(what, last);
  }

  private async transact(work: unknown, last: boolean): Promise<void> {
    if (typeof work !== "function")
      throw notNext("commit takes, and a phase returns, a Next or a function of a tx", work);
    for (;;) {
      this.link.checkOpen();
      const tx = new Transaction(this);
      let sending: Promise<Verdict>;
      try {
        const next = await this.runFunction(work as (tx: Transaction) => unknown, tx);
        if (next !== undefined && !(next instanceof Next))
          throw notNext("a commit function returns a Next, or nothing", next);
        sending = this.send(next, last, tx.close(), tx.size);
      } catch (error) {
        // Reads that were made at different times may not fit together, and that may be why it threw.
        const reads = tx.abandon();
        if (Object.keys(reads.reads).length === 0 || !this.link.isOpen) throw error;
        if ((await this.send(undefined, false, reads, tx.size)) === Verdict.CONFLICT) continue;
        throw error;
      }
      if ((await sending) !== Verdict.CONFLICT) return;
    }
  }

  private async runFunction(work: (tx: Transaction) => unknown, tx: Transaction): Promise<unknown> {
    this.tx = tx;
    functionsRunning++;
    try {
      return await within.run(tx, work, tx);
    } finally {
      this.tx = undefined;
      // While it is enabled, every promise in the process pays for it.
      if (--functionsRunning === 0) within.disable();
    }
  }

  /** Throws at once, having sent nothing, if the `Next` does not fit the task's types. */
  protected send(
    next: Next<unknown, unknown> | undefined,
    last: boolean,
    effects?: Effects,
    size = 0,
  ): Promise<Verdict> {
    const op = opOf(TaskOpKind.COMMIT);
    op.last = last;
    op.effects = effects;
    const checkpoint = next && this.write(next, op);
    const total = op.park?.on.reduce((sum, name) => sum + Buffer.byteLength(name) + 3, size) ?? size;
    checkAttempt("all that this commit holds and waits on", total, op.park?.on.length ?? 0);
    this.spans?.committing(op);
    return this.link.ask(op, total).then(({ verdict }) => {
      if (verdict === Verdict.CONFLICT) return verdict;
      this.progressed = verdict === Verdict.PROGRESSED;
      if (next) this.step++;
      if (checkpoint) this.checkpoint = checkpoint;
      return verdict;
    });
  }

  private write(next: Next<unknown, unknown>, op: TaskOp): Checkpoint | undefined {
    op.next = next.kind;
    if (next.kind === NextKind.COMPLETE) {
      op.value = this.served.writeResult(next.value);
    } else if (next.kind === NextKind.FAIL || next.kind === NextKind.ABORTED) {
      const { code, message, data } = endingOf(next);
      op.value = encode(data, "the error");
      op.error = toWire({ code, message });
    } else {
      const checkpoint = this.served.writeCheckpoint(next.value);
      op.value = checkpoint.body;
      op.park = next.park;
      return checkpoint;
    }
    return undefined;
  }
}

function notNext(rule: string, value: unknown): TasukiError {
  return new TasukiError(
    "handler.invalid",
    `${rule}, not ${shown(value)}. Use Next.goto(checkpoint) or Next.complete(result).`,
  );
}

function endingOf({ kind, value: reason }: Next<unknown, unknown>): { code: string; message: string; data: unknown } {
  const [code, plainly] = kind === NextKind.FAIL ? ["task.failed", "failed"] : ["task.aborted", "was aborted"];
  if (reason instanceof TasukiError) {
    return { code: reason.code, message: reason.message, data: reason instanceof Failure ? reason.data : null };
  }
  if (reason instanceof Error) return { code, message: `${reason.name}: ${reason.message}`, data: null };
  if (typeof reason === "string") return { code, message: reason || `the task ${plainly}.`, data: clip(reason) };
  if (reason === undefined || reason === null) return { code, message: `the task ${plainly}.`, data: null };
  return { code, message: stringify(reason, "the error"), data: reason };
}
