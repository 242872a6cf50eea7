/** Runs one task's phases, one after another, for as long as the controller lets it. */

import { TasukiError } from "../../../proto/typescript/errors.js";
import { type Reserve, TaskOpKind } from "../../../proto/typescript/v1/task_pb.js";
import { describe, fromHandler, type Report, toWire } from "../errors.js";
import type { Log } from "../logs.js";
import { Holding } from "./holding.js";
import { type Link, opOf } from "./link.js";
import { Running } from "./running.js";
import type { ServedKind } from "./served.js";

/** A promise cannot be stopped. A handler that ignores its signal is forgotten once the controller has gone on. */
const PATIENCE_MS = 5000;

const CAUSES = { aborted: "the task is being aborted", timedOut: "it timed out", moved: "its host lost the lease" };

export class Reservation extends Holding {
  draining = false;
  private input: Uint8Array;
  private patience: NodeJS.Timeout | undefined;

  constructor(
    order: Reserve,
    served: ServedKind,
    storeId: string,
    link: Link,
    log: Log,
    private readonly ended: (lease: bigint) => void,
  ) {
    super(order, served, storeId, link, log);
    this.input = order.input;
  }

  /** Never rejects. */
  async live(): Promise<void> {
    const { link } = this;
    try {
      if (!this.draining && this.prepare()) await link.ask(opOf(TaskOpKind.ADOPT));
      for (let isWoken = true; link.isOpen && !this.draining; isWoken = false) {
        // Each phase reads the input afresh, so that what one does to it is no more lasting than after a crash.
        const task = new Running(this, this.served.readInput(this.input), isWoken);
        const span = this.spans?.begin(this.checkpoint.value._tag, this.step, task);
        await (span ? span.run(() => this.runPhase(task)) : this.runPhase(task));
      }
    } catch (error) {
      if (!link.cancelled) this.raised(error);
    }
    this.close();
  }

  cancel(cause: keyof typeof CAUSES): void {
    if (!this.link.isOpen) return;
    this.marked = cause === "aborted";
    this.patience = setTimeout(() => this.close(), PATIENCE_MS).unref();
    this.cutOff(new TasukiError("task.aborted", `the handler can commit nothing more, as ${CAUSES[cause]}. Return.`));
  }

  /** Finds the checkpoint, or gives the task up. Returns whether that must be stored before its phase runs. */
  private prepare(): boolean {
    const { order, served, link } = this;
    const isOld = order.version < served.spec.version;
    let stored = order.checkpoint;
    try {
      if (isOld) [this.input, stored] = served.migrate(order);
      if (isOld || stored.length > 0) this.read(stored);
    } catch (error) {
      const { code, message } = error as TasukiError;
      this.giveUp(TaskOpKind.UNFIT, { code, message, final: false });
      return false;
    }
    if (stored.length > 0 && !isOld) return false;
    if (stored.length === 0) this.checkpoint = served.writeCheckpoint(served.options.initial(this.readFirstInput()));
    link.adopted = { checkpoint: this.checkpoint.body, input: isOld ? this.input : undefined };
    return isOld || served.spec.phases[this.checkpoint.value._tag]?.timeoutSeconds !== undefined;
  }

  private read(stored: Uint8Array): void {
    try {
      this.served.readInput(this.input);
      if (stored.length > 0) this.checkpoint = this.served.readCheckpoint(stored);
    } catch (error) {
      const advice = "Restore its schemas, or raise its version and have migrate return what fits.";
      const message = `the task does not fit version ${this.served.spec.version}: ${complaint(error)}. ${advice}`;
      throw new TasukiError("state.unreadable", message);
    }
  }

  private readFirstInput(): unknown {
    try {
      return this.served.readInput(this.input);
    } catch (error) {
      throw new TasukiError("input.invalid", complaint(error));
    }
  }

  private async runPhase(task: Running): Promise<void> {
    const { link, order, served } = this;
    const handler = order.abort ? served.abort : served.handlerFor(this.checkpoint.value);
    this.progressed = false;
    try {
      let returned: unknown;
      try {
        returned = await handler(task as never);
      } catch (error) {
        // The commits that it began go first, as if it had awaited them.
        await Running.returned(task)?.catch(() => {});
        throw error;
      }
      const writes = Running.returned(task);
      if (writes) await writes;
      if (!link.isOpen) {
        if (!link.cancelled && returned !== undefined)
          this.warn("returned more after it had parked or ended, which stands");
      } else if (returned !== undefined) {
        await this.commit(returned, true);
      } else if (this.progressed && !order.abort && !this.draining) {
        link.tell(opOf(TaskOpKind.ENTER));
      } else {
        await this.send(undefined, true);
      }
    } finally {
      Running.expire(task);
    }
  }

  private raised(error: unknown): void {
    if (!this.link.over) {
      this.giveUp(TaskOpKind.RAISED, fromHandler(error), error);
    } else if (this.link.wasRefused) {
      this.spans?.fail(fromHandler(error), error);
    } else {
      this.warn("threw after it had parked or ended, which stands", error);
    }
  }

  private giveUp(kind: TaskOpKind, report: Report, thrown?: unknown): void {
    const error = toWire(report);
    this.spans?.fail(error, thrown);
    this.link.tell({ ...opOf(kind), error, final: report.final });
    this.link.end();
  }

  private close(): void {
    const { link } = this;
    clearTimeout(this.patience);
    if (!link.over) link.tell({ ...opOf(TaskOpKind.COMMIT), last: true });
    link.end();
    this.spans?.end(link.cancelled !== undefined);
    this.ended(link.lease);
  }
}

function complaint(error: unknown): string {
  return error instanceof TasukiError ? error.message : describe(error);
}
