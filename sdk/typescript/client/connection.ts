/** One client's link to the controllers, which outlasts any of them and keeps the process alive only while waited on. */

import { setTimeout as sleep } from "node:timers/promises";
import type { DescMessage, DescMethodUnary, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { LONGEST_TIMER_MS, unlessAborted, within } from "../../../proto/typescript/aborts.js";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { type Link, Owners } from "../../../proto/typescript/owners.js";
import { shardOf, shardOfConversation } from "../../../proto/typescript/sharding.js";
import type { Target } from "../../../proto/typescript/targets.js";
import { type Channel, Disconnected, reconnectDelays } from "../../../proto/typescript/transport.js";

/** A request that was held for this long had been taken up, and was waiting for something to happen. */
const TAKEN_UP_MS = 30_000;

export class Connection {
  /** Called when `shards` has changed. */
  onResize = () => {};
  readonly #owners: Owners;
  readonly #closing = new AbortController();
  readonly #alive = setInterval(() => {}, LONGEST_TIMER_MS).unref();
  readonly #reconnectSeconds: number;
  #patienceSeconds: number;
  #waiters = 0;

  constructor(target: Target, connectSeconds: number, reconnectSeconds: number) {
    this.#owners = new Owners(
      target,
      () => this.onResize(),
      () => this.#waiters > 0,
    );
    this.#patienceSeconds = connectSeconds;
    this.#reconnectSeconds = reconnectSeconds;
  }

  get shards(): number {
    return this.#owners.count;
  }

  /** Aborted by `close`. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  /** Counts callers in and out. */
  hold(change: number): void {
    if (this.#waiters === 0) this.#alive.ref();
    this.#waiters += change;
    if (this.#waiters === 0) this.#alive.unref();
  }

  /** Makes a request that is safe to repeat. */
  ask<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    request: MessageInitShape<I>,
    signal?: AbortSignal,
  ): Promise<MessageShape<O>> {
    return this.askAt(this.guessShard(request), method, () => request, signal);
  }

  /** As `ask`, with the request made anew for each attempt. */
  async askAt<I extends DescMessage, O extends DescMessage>(
    likely: number | undefined,
    method: DescMethodUnary<I, O>,
    request: () => MessageInitShape<I>,
    signal?: AbortSignal,
  ): Promise<MessageShape<O>> {
    this.hold(1);
    try {
      return await within([this.#closing.signal, signal], (either) =>
        this.repeat((channel) => channel.unary(method, request(), either), either, { likely }),
      );
    } finally {
      this.hold(-1);
    }
  }

  /** At the shard that will answer. */
  guessShard({ relay, conversation, id }: Record<string, unknown>): number | undefined {
    if (this.shards === 1) return undefined;
    if (typeof conversation === "string") return shardOfConversation(conversation, this.shards);
    const name = relay ?? id;
    return typeof name === "string" ? shardOf(name, this.shards) : undefined;
  }

  /**
   * Makes attempts until one is not `Disconnected`, for as long as the client's settings allow. With a `shard`, only
   * its owner will do. Otherwise any controller will, but the owner of the `likely` one saves it a hop.
   */
  async repeat<T>(
    attempt: (channel: Channel) => Promise<T>,
    signal: AbortSignal,
    { shard, likely }: { shard?: number; likely?: number | undefined },
  ): Promise<T> {
    const owners = this.#owners;
    let refusal: { since: number; cause: string } | undefined;
    for (const delays = reconnectDelays(); ; await this.pause(delays.next().value, signal)) {
      signal.throwIfAborted();
      const seconds = this.#patienceSeconds;
      const ms = 1000 * seconds - (refusal ? performance.now() - refusal.since : 0);
      const error = () => this.#unavailable(shard, seconds, refusal?.cause);
      if (ms < 0) throw error();
      const link: Link =
        owners.ready(shard ?? likely) ?? (await within([signal], (it) => owners.reach(shard, it), { ms, error }));
      this.#patienceSeconds = this.#reconnectSeconds;
      const began = performance.now();
      try {
        return await attempt(link.channel);
      } catch (failure) {
        if (!(failure instanceof Disconnected)) throw failure;
        // A controller that is up can refuse for ever, as when PostgreSQL is down. Those attempts share one limit.
        const [now, cause] = [
          performance.now(),
          `The last word from ${link.channel.address} was '${failure.message}'.`,
        ];
        refusal =
          link.channel.isReady && now - began < TAKEN_UP_MS ? { since: refusal?.since ?? now, cause } : undefined;
        owners.lost(link, shard);
      }
    }
  }

  pause(ms: number, signal: AbortSignal): Promise<void> {
    return unlessAborted(sleep(Math.min(ms, this.#owners.longestDelayMs), undefined, { ref: false }), signal);
  }

  #unavailable(shard: number | undefined, seconds: number, cause = ""): TasukiError {
    const causes = [cause, ...this.#owners.faults].join(" ").trim();
    const advice =
      "Start one with `tasuki controller`, or set TASUKI_CONTROLLER to its --listen address, not its --http.";
    return new TasukiError(
      "controller.unavailable",
      `no controller answered at ${this.#owners.place(shard)} in ${seconds} s. ` +
        `${causes || advice} An input on its way may have been accepted.`,
    );
  }

  close(): void {
    this.#closing.abort(closed());
    clearInterval(this.#alive);
    this.#owners.close();
  }
}

export function closed(): TasukiError {
  return new TasukiError("client.closed", "the client is closed. An input that was on its way may have been accepted.");
}
