/** One client's link to a controller, which outlasts restarts and keeps the process alive only while it is waited on. */

import { setTimeout as sleep } from "node:timers/promises";
import type { DescMessage, DescMethodUnary, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { TasukiError } from "../../../proto/typescript/errors.js";
import {
  type Channel,
  Disconnected,
  openChannel,
  reconnectDelays,
  type Target,
} from "../../../proto/typescript/transport.js";
import { onAbort } from "./aborts.js";
import { LONGEST_TIMER_MS } from "./routes.js";

export class Connection {
  readonly channel: Channel;
  readonly #closing = new AbortController();
  readonly #alive = setInterval(() => {}, LONGEST_TIMER_MS).unref();
  readonly #reconnectSeconds: number;
  #patienceSeconds: number;
  #waiters = 0;

  constructor(target: Target, connectSeconds: number, reconnectSeconds: number) {
    this.channel = openChannel(target, { ref: false });
    this.#patienceSeconds = connectSeconds;
    this.#reconnectSeconds = reconnectSeconds;
  }

  /** Aborted, with `client.closed`, by `close`. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  /** Counts callers in and out. */
  hold(change: number): void {
    if (this.#waiters === 0) this.#alive.ref();
    this.#waiters += change;
    if (this.#waiters === 0) this.#alive.unref();
  }

  /** Waits for a connection, for as long as the client's settings allow. */
  async reach(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (this.channel.isReady) {
      await this.channel.ready();
    } else {
      const [patience, seconds] = [new AbortController(), this.#patienceSeconds];
      const message =
        `no controller answered at ${this.channel.address} for ${seconds} s. Start one with \`tasuki controller\`, ` +
        "or set TASUKI_CONTROLLER. An input on its way may have been accepted.";
      const giveUp = () => patience.abort(new TasukiError("controller.unavailable", message));
      const timer = setTimeout(giveUp, Math.min(1000 * seconds, LONGEST_TIMER_MS)).unref();
      const forget = onAbort(signal, () => patience.abort(signal.reason));
      await this.channel.ready(patience.signal).finally(() => {
        clearTimeout(timer);
        forget();
      });
    }
    this.#patienceSeconds = this.#reconnectSeconds;
  }

  /** Makes a request that is safe to repeat. */
  async ask<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    request: MessageInitShape<I>,
    signal?: AbortSignal,
  ): Promise<MessageShape<O>> {
    // On Node 20, `AbortSignal.any` leaks for as long as its sources live.
    const either = new AbortController();
    const forgets = [this.closing, signal].map((each) => each && onAbort(each, () => either.abort(each.reason)));
    this.hold(1);
    try {
      for (const delays = reconnectDelays(); ; await sleep(delays.next().value)) {
        try {
          await this.reach(either.signal);
          return await this.channel.unary(method, request, either.signal);
        } catch (error) {
          if (!(error instanceof Disconnected)) throw error;
        }
      }
    } finally {
      this.hold(-1);
      for (const forget of forgets) forget?.();
    }
  }

  close(): void {
    this.#closing.abort(closed());
    clearInterval(this.#alive);
    this.channel.close();
  }
}

export function closed(): TasukiError {
  return new TasukiError("client.closed", "the client is closed. An input that was on its way may have been accepted.");
}
