/** The reservations that a host holds under one stream. */

import { BATCH_BYTES } from "../../../proto/typescript/limits.js";
import type { AttachResponse } from "../../../proto/typescript/v1/host_pb.js";
import { type Reserve, type TaskOp, TaskOpKind } from "../../../proto/typescript/v1/task_pb.js";
import type { Task } from "../../../sdk/typescript/tasks/task.js";
import { Log } from "../logs.js";
import { Link, opOf } from "./link.js";
import { Reservation } from "./reservation.js";
import { ServedKind } from "./served.js";

export class Desk {
  private readonly kinds: ServedKind[];
  private readonly reservations = new Map<bigint, Reservation>();
  private readonly fragments = new Map<bigint, Reserve[]>();
  /** Of new tasks, whose first checkpoint the controller does not have yet. */
  private unadopted: Link[] = [];
  /** The ops to send, in lists that each fit a message. */
  private readonly batches: TaskOp[][] = [];
  private batchBytes = 0;
  private draining = false;

  /**
   * `tasks` are in the order of `Hello.kinds`. `wake` says that there is something to `take`, or that `busy` has
   * changed in a drain. It should take on a later turn of the event loop, so that quick phases share a message.
   */
  constructor(
    tasks: readonly Task[],
    private readonly wake: () => void,
    private readonly log = new Log({}),
  ) {
    this.kinds = tasks.map((task) => new ServedKind(task));
  }

  get busy(): boolean {
    return this.reservations.size > 0 || this.batches.length > 0;
  }

  receive(response: AttachResponse, storeId: string): void {
    for (const reply of response.taskReplies) this.reservations.get(reply.lease)?.link.answer(reply);
    for (const cancel of response.cancels) {
      this.reservations.get(cancel.lease)?.cancel(cancel.abort ? "aborted" : "timedOut");
    }
    for (const order of response.reserves) {
      const earlier = this.fragments.get(order.lease);
      if (!order.more) this.begin(earlier ? this.joined(earlier, order) : order, storeId);
      else if (earlier) earlier.push(order);
      else this.fragments.set(order.lease, [order]);
    }
    if (this.unadopted.length > 0) this.wake();
  }

  /** The ops for one message. If there are more, `wake` is called again. */
  take(): TaskOp[] {
    // A quick first phase has carried its checkpoint by now. For a slow one it is stored alone, for readers.
    for (const link of this.unadopted) if (link.adopted && link.isOpen) link.tell(opOf(TaskOpKind.ADOPT));
    this.unadopted = [];
    const ops = this.batches.shift() ?? [];
    if (this.batches.length > 0) this.wake();
    return ops;
  }

  /** Handlers that are running may finish, and their tasks then move. */
  drain(): void {
    this.draining = true;
    for (const reservation of this.reservations.values()) reservation.draining = true;
  }

  cancel(): void {
    for (const reservation of this.reservations.values()) reservation.cancel("moved");
  }

  private joined(earlier: Reserve[], last: Reserve): Reserve {
    this.fragments.delete(last.lease);
    const parts = [...earlier, last];
    return { ...last, outcomes: parts.flatMap((part) => part.outcomes), memos: parts.flatMap((part) => part.memos) };
  }

  private begin(order: Reserve, storeId: string): void {
    const link = new Link(order.lease, this.post);
    const reservation = new Reservation(
      order,
      this.kinds[order.kind] as ServedKind,
      storeId,
      link,
      this.log,
      this.ended,
    );
    this.reservations.set(order.lease, reservation);
    reservation.draining = this.draining;
    void reservation.live();
    if (link.adopted) this.unadopted.push(link);
  }

  private readonly post = (op: TaskOp, size: number): void => {
    const batch = this.batches.at(-1);
    if (batch && this.batchBytes + size <= BATCH_BYTES) {
      batch.push(op);
      this.batchBytes += size;
    } else {
      this.batches.push([op]);
      this.batchBytes = size;
      this.wake();
    }
  };

  private readonly ended = (lease: bigint): void => {
    this.reservations.delete(lease);
    if (this.draining) this.wake();
  };
}
