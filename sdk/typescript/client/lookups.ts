/** Makes the small requests that are wanted at the same time as one `Gather`, since each RPC costs far more. */

import {
  create,
  type DescMessage,
  type DescMethodUnary,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { onAbort } from "../../../proto/typescript/aborts.js";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { GATHERED_REQUESTS } from "../../../proto/typescript/limits.js";
import { ClientService } from "../../../proto/typescript/v1/client_pb.js";
import type { Connection } from "./connection.js";

/** The longest that requests wait for the one before them to be answered. */
const HOLD_MS = 5;

interface Asked {
  request: MessageInitShape<DescMessage>;
  signal: AbortSignal | undefined;
  /** With the encoded response, or with nothing if the request is to be made alone. */
  resolve(response?: Uint8Array): void;
  reject(error: unknown): void;
}

export class Lookups {
  readonly #lines = new Map<string, Line>();

  constructor(private readonly connection: Connection) {}

  ask<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    request: MessageInitShape<I>,
    signal?: AbortSignal,
  ): Promise<MessageShape<O>> {
    const shard = this.connection.guessShard(request);
    const key = shard === undefined ? method.name : method.name + shard;
    const line = this.#lines.get(key) ?? new Line(this.connection, method, shard);
    this.#lines.set(key, line);
    return line.ask(request, signal) as Promise<MessageShape<O>>;
  }
}

/** The requests of one method for one shard. */
class Line {
  #queue: Asked[] = [];
  #timer: NodeJS.Timeout | undefined;
  #isFlying = false;

  constructor(
    private readonly connection: Connection,
    private readonly method: DescMethodUnary,
    private readonly shard: number | undefined,
  ) {}

  async ask(request: Asked["request"], signal: AbortSignal | undefined): Promise<unknown> {
    let forget: (() => void) | undefined;
    const response = await new Promise<Uint8Array | undefined>((resolve, reject) => {
      forget = signal && onAbort(signal, () => reject(signal.reason));
      if (this.#queue.push({ request, signal, resolve, reject }) > 1) return;
      if (this.#isFlying) this.#timer = setTimeout(this.#send, HOLD_MS);
      else setImmediate(this.#send);
    }).finally(forget);
    if (response) return fromBinary(this.method.output, response);
    this.#isFlying = true;
    return this.connection.ask(this.method, request, signal).finally(this.#landed);
  }

  readonly #landed = () => {
    this.#isFlying = false;
    if (this.#queue.length) setImmediate(this.#send);
  };

  readonly #send = () => {
    clearTimeout(this.#timer);
    const queue = this.#queue.splice(0);
    if (queue.length < 2) return queue[0]?.resolve();
    this.#isFlying = true;
    for (let start = 0; start < queue.length; start += GATHERED_REQUESTS) {
      void this.#gather(queue.slice(start, start + GATHERED_REQUESTS));
    }
  };

  async #gather(all: Asked[]): Promise<void> {
    const { name: method, input } = this.method;
    let group = all;
    // Once all have been aborted, it must not keep the process alive.
    const wanted = new AbortController();
    const signals = new Set(all.map(({ signal }) => signal));
    const forgets = [...signals].map(
      (signal) => signal && onAbort(signal, () => signals.delete(signal) && !signals.size && wanted.abort()),
    );
    const request = () => {
      group = group.filter(({ signal }) => !signal?.aborted);
      return { method, requests: group.map((each) => toBinary(input, create(input, each.request))) };
    };
    try {
      const { responses } = await this.connection.askAt(
        this.shard,
        ClientService.method.gather,
        request,
        wanted.signal,
      );
      for (const [index, each] of group.entries()) each.resolve(responses[index]);
    } catch (error) {
      // Otherwise one of them is at fault, and only that one should fail.
      const isShared = error instanceof TasukiError && error.code !== "limit.exceeded";
      for (const each of group) isShared ? each.reject(error) : each.resolve();
    }
    for (const forget of forgets) forget?.();
    this.#landed();
  }
}
