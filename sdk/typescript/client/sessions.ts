/** Gives each operation to the session of its shard. A task that is not on the shard of its id is looked for. */

import { unlessAborted, within } from "../../../proto/typescript/aborts.js";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { checkKey } from "../../../proto/typescript/limits.js";
import { shardOf, shardOfConversation } from "../../../proto/typescript/sharding.js";
import { Verb } from "../../../proto/typescript/v1/client_pb.js";
import { ClusterService } from "../../../proto/typescript/v1/cluster_pb.js";
import { currentTraceparent } from "../tracing.js";
import type { Connection } from "./connection.js";
import type { Batch, Body, Chunk, Waiter } from "./outbox.js";
import { type Route, timedOut } from "./routes.js";
import { Session } from "./session.js";

const REMEMBERED_TASKS = 16_384;

type Answer = Promise<Uint8Array[]>;

interface Signal extends Waiter {
  send(session: Session): Answer;
}

export class Sessions {
  /** By shard. Until the map is known there is taken to be one, and operations wait in its outbox. */
  #all: Session[];
  /** The tasks that are not on the shards of their ids, the least recently used first. */
  readonly #strays = new Map<string, number>();
  /** For each task that has signals in flight, those made since. */
  readonly #signals = new Map<string, Signal[]>();
  #isClosed = false;

  constructor(private readonly connection: Connection) {
    this.#all = [new Session(connection, 0)];
    connection.onResize = () => this.#resized();
  }

  /** Resolves with the operation's answer, which is empty if it is only accepted. */
  submit(route: Route, body: Body, id: string, signal?: AbortSignal, traceparent = currentTraceparent()): Answer {
    // The controller would refuse the whole batch.
    checkKey("an id", id);
    if (this.#all.length === 1) return this.#session(0).submit(route, body, id, traceparent, signal);
    if (signal?.aborted) return Promise.reject(signal.reason);
    if (route.verb === Verb.WAIT_TASK) return this.#wait(route, id, traceparent, signal);
    if (route.verb === Verb.SIGNAL) {
      return unlessAborted(
        this.#signal(id, (session) => session.submit(route, body, id, traceparent)),
        signal,
      );
    }
    const { relay, conversation, verb } = route;
    const shard = conversation ? shardOfConversation(conversation, this.#all.length) : this.#shardOf(relay ?? id);
    if (verb === Verb.START_TASK || verb === Verb.EXECUTE) this.#remember(id, shard);
    return this.#session(shard).submit(route, body, id, traceparent, signal);
  }

  submitMany(relay: string, chunk: Chunk, signal?: AbortSignal): Answer {
    return this.#session(this.#shardOf(relay)).submitMany(relay, chunk, signal);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all(this.#all.map((session) => session.close()));
  }

  #session(shard: number): Session {
    // A search may outlast the count that it began under.
    return this.#all[shard % this.#all.length] as Session;
  }

  #shardOf(name: string): number {
    return shardOf(name, this.#all.length);
  }

  #shardOfTask(id: string): number {
    return this.#remember(id, this.#strays.get(id) ?? this.#shardOf(id));
  }

  #remember(id: string, shard: number): number {
    this.#strays.delete(id);
    if (shard !== this.#shardOf(id)) this.#strays.set(id, shard);
    if (this.#strays.size > REMEMBERED_TASKS) this.#strays.delete(this.#strays.keys().next().value as string);
    return shard;
  }

  /** Where the task is, if this is the refusal of a shard that does not have it. Otherwise throws it. */
  async #relocate(id: string, refusal: unknown, signal?: AbortSignal): Promise<number> {
    if (!isNotFound(refusal)) throw refusal;
    const { shard } = await this.connection.ask(ClusterService.method.locateTask, { id }, signal);
    // That may be where it was missed, if another shard had only just started it.
    return this.#remember(id, shard);
  }

  #wait(route: Route, id: string, traceparent: string, signal: AbortSignal | undefined): Answer {
    const { verb, timeoutSeconds } = route;
    const follow = async (either: AbortSignal) => {
      for (let shard = this.#shardOfTask(id); ; ) {
        try {
          return await this.#session(shard).submit({ verb }, "", id, traceparent, either);
        } catch (error) {
          shard = await this.#relocate(id, error, either);
        }
      }
    };
    const limit = timeoutSeconds ? { ms: 1000 * timeoutSeconds, error: () => timedOut(route, id) } : undefined;
    return within([signal], follow, limit);
  }

  #signal(id: string, send: Signal["send"]): Answer {
    return new Promise((resolve, reject) => {
      const signal = { send, resolve, reject };
      if (!this.#signals.get(id)?.push(signal)) void this.#deliver(id, [signal]);
    });
  }

  /** One task's signals are in flight to only one shard at a time, which keeps them in order. */
  async #deliver(id: string, queue: Signal[]): Promise<void> {
    this.#signals.set(id, queue);
    // Until the task is known to be there, it could begin between two signals, and take the second first.
    for (let isFound = false; queue.length; ) {
      const [shard, round] = [this.#shardOfTask(id), queue.splice(0, isFound ? queue.length : 1)];
      const refused = new Set<Signal>();
      let refusal: unknown;
      const send = (signal: Signal) =>
        signal.send(this.#session(shard)).then(signal.resolve, (error) => {
          if (!isNotFound(error)) return signal.reject(error);
          refused.add(signal);
          refusal = error;
        });
      await Promise.all(round.map(send));
      isFound = true;
      if (!refused.size) continue;
      try {
        await this.#relocate(id, refusal);
        for (const signal of [...round.filter((each) => refused.has(each)), ...queue.splice(0)]) queue.push(signal);
      } catch (error) {
        isFound = false;
        for (const signal of refused) signal.reject(error);
      }
    }
    this.#signals.delete(id);
  }

  /** Deals out again, in order, what has not been sent. Its clocks run on where it was. */
  #resized(): void {
    if (this.#isClosed) return;
    const old = this.#all;
    this.#all = Array.from({ length: this.connection.shards }, (_, shard) => new Session(this.connection, shard));
    this.#strays.clear();
    const again = ({ route, chunk }: Batch, at: number, signal: AbortSignal) => {
      if (route.verb === Verb.SEND_MANY) return this.submitMany(route.relay as string, chunk, signal);
      const [body, id, traceparent] = [chunk.bodies[at] as Body, chunk.ids[at] as string, chunk.traceparents[at] ?? ""];
      return this.submit({ ...route, timeoutSeconds: undefined }, body, id, signal, traceparent);
    };
    for (const session of old) session.handOver(again);
  }
}

function isNotFound(error: unknown): boolean {
  return error instanceof TasukiError && error.code === "task.not_found";
}
