/** One reservation's ops and their replies. */

import { TasukiError } from "../../../proto/typescript/errors.js";
import {
  NextKind,
  type TaskOp,
  type TaskOpKind,
  type TaskReply,
  Verdict,
} from "../../../proto/typescript/v1/task_pb.js";

/** `size` is about how many bytes the op takes. */
export type Post = (op: TaskOp, size: number) => void;

interface Asked {
  resolve(reply: TaskReply): void;
  reject(error: unknown): void;
}

const NONE = new Uint8Array();

/** Spelt out, so that all ops have one shape. Setting fields on a copy of a blank took a third of a task's time. */
export function opOf(kind: TaskOpKind): TaskOp {
  return {
    $typeName: "tasuki.v1.TaskOp",
    lease: 0n,
    serial: 0n,
    kind,
    adoptedCheckpoint: NONE,
    adoptedInput: NONE,
    next: NextKind.UNSPECIFIED,
    value: NONE,
    park: undefined,
    effects: undefined,
    last: false,
    error: undefined,
    final: false,
    name: "",
    start: 0n,
  };
}

export class Link {
  /** What `initial` or `migrate` gave, until an op has carried it. */
  adopted: { checkpoint: Uint8Array; input?: Uint8Array } | undefined;
  /** The reservation has ended. */
  over = false;
  /** It ended with a commit that was refused, so the controller knows why. */
  wasRefused = false;
  /** Why the handler must stop. */
  cancelled: TasukiError | undefined;
  private serial = 0n;
  private readonly asked = new Map<bigint, Asked>();

  constructor(
    readonly lease: bigint,
    private readonly post: Post,
  ) {}

  get isOpen(): boolean {
    return !this.over && !this.cancelled;
  }

  checkOpen(): void {
    if (!this.isOpen) throw this.closed();
  }

  /** `size` is of the op's park and effects. */
  tell(op: TaskOp, size = 0): void {
    if (this.adopted) {
      op.adoptedCheckpoint = this.adopted.checkpoint;
      op.adoptedInput = this.adopted.input ?? op.adoptedInput;
      this.adopted = undefined;
    }
    op.lease = this.lease;
    op.serial = ++this.serial;
    const texts = op.name.length + (op.error?.message.length ?? 0);
    this.post(op, 32 + size + texts + op.value.length + op.adoptedCheckpoint.length + op.adoptedInput.length);
  }

  /** Rejects if the reply has an error. */
  ask(op: TaskOp, size = 0): Promise<TaskReply> {
    return new Promise((resolve, reject) => {
      this.checkOpen();
      this.tell(op, size);
      this.asked.set(op.serial, { resolve, reject });
    });
  }

  answer(reply: TaskReply): void {
    const asked = this.asked.get(reply.serial);
    if (!asked) return;
    this.asked.delete(reply.serial);
    if (reply.error) asked.reject(new TasukiError(reply.error.code, reply.error.message));
    else asked.resolve(reply);
    if (reply.verdict === Verdict.OVER) {
      this.wasRefused = reply.error !== undefined;
      this.end();
    }
  }

  end(): void {
    this.over = true;
    this.refuseAll();
  }

  cancel(reason: TasukiError): void {
    this.cancelled = reason;
    this.refuseAll();
  }

  /** No more replies will count. Code that the handler has left running must not wait for ever. */
  private refuseAll(): void {
    if (this.asked.size === 0) return;
    for (const asked of this.asked.values()) asked.reject(this.closed());
    this.asked.clear();
  }

  private closed(): TasukiError {
    return (
      this.cancelled ??
      new TasukiError("task.closed", "the handler has committed a wait or an outcome, and can do no more. Return.")
    );
  }
}
