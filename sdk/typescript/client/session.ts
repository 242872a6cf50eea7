/** A session's stream: opened when there is something to resolve, and opened again whenever it breaks. */

import { setTimeout as sleep } from "node:timers/promises";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { checkKey } from "../../../proto/typescript/limits.js";
import { Disconnected, reconnectDelays, type Stream } from "../../../proto/typescript/transport.js";
import {
  ClientService,
  type SessionRequestSchema,
  type SessionResponse,
} from "../../../proto/typescript/v1/client_pb.js";
import { currentTraceparent } from "../tracing.js";
import { onAbort } from "./aborts.js";
import { type Connection, closed } from "./connection.js";
import { type Batch, type Body, type Chunk, Outbox, type Waiter } from "./outbox.js";
import { LONGEST_TIMER_MS, type Route, timedOut } from "./routes.js";

const CLOSE_MS = 1000;

export class Session {
  readonly #connection: Connection;
  readonly #outbox: Outbox;
  #stream: Stream<typeof SessionRequestSchema> | undefined;
  #isKept = false;
  #isDue = false;
  #isWriting = false;
  #isClosed = false;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.#outbox = new Outbox((change) => connection.hold(change));
  }

  /** Resolves with the operation's answer, which is empty if it is only accepted. */
  submit(route: Route, body: Body, id: string, signal?: AbortSignal): Promise<Uint8Array[]> {
    // The controller would refuse the whole batch.
    checkKey("an id", id);
    return this.#queue((waiter) => this.#outbox.add(route, body, id, currentTraceparent(), waiter), signal);
  }

  submitMany(relay: string, chunk: Chunk, signal?: AbortSignal): Promise<unknown> {
    return this.#queue((waiter) => this.#outbox.addMany(relay, chunk, waiter), signal);
  }

  #queue(add: (waiter: Waiter) => number, signal: AbortSignal | undefined): Promise<Uint8Array[]> {
    if (this.#isClosed) return Promise.reject(closed());
    if (signal?.aborted) return Promise.reject(signal.reason);
    let ticket = 0;
    const resolved = new Promise<Uint8Array[]>((resolve, reject) => {
      ticket = add({ resolve, reject });
    });
    this.#flushSoon();
    return signal ? resolved.finally(onAbort(signal, () => this.#giveUp(ticket, signal.reason))) : resolved;
  }

  #giveUp(ticket: number, error: unknown): void {
    this.#outbox.giveUp(ticket, error);
    this.#flushSoon();
  }

  /** All that is submitted in one turn of the event loop goes together. */
  #flushSoon(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    setImmediate(() => {
      this.#isDue = false;
      // A batch's timeout starts once nothing more can join it, so no call times out early.
      for (const batch of this.#outbox.seal()) if (batch.waiting) this.#startClock(batch);
      void (this.#isKept ? this.#write() : this.#keep());
    });
  }

  #startClock(batch: Batch): void {
    const { route, firstTicket, chunk, waiters } = batch;
    const expire = () => {
      for (const [index, id] of chunk.ids.entries()) {
        if (waiters[index]) this.#giveUp(firstTicket + index, timedOut(route, id));
      }
    };
    batch.timer = setTimeout(expire, Math.min(1000 * (route.timeoutSeconds ?? 0), LONGEST_TIMER_MS));
  }

  /** Streams, and streams again, for as long as there is something to resolve. */
  async #keep(): Promise<void> {
    this.#isKept = true;
    try {
      for (let delays = reconnectDelays(); !this.#outbox.isEmpty; ) {
        if (await this.#streamOnce()) delays = reconnectDelays();
        await sleep(delays.next().value, undefined, { ref: false });
      }
    } catch (error) {
      this.#outbox.failAll(error);
    }
    this.#isKept = false;
  }

  /** Whether the stream was welcomed before it broke. */
  async #streamOnce(): Promise<boolean> {
    const { channel, closing } = this.#connection;
    let wasWelcomed = false;
    const receive = (response: SessionResponse) => {
      // The opening of a stream that was given up can arrive after that of its successor.
      if (response.error?.code === "session.replaced") throw new Disconnected(response.error.message);
      if (response.error) throw new TasukiError(response.error.code, response.error.message);
      this.#outbox.receive(response);
      if (response.welcome) {
        wasWelcomed = true;
        void this.#write();
      }
    };
    try {
      await this.#connection.reach(closing);
      this.#stream = await channel.stream(ClientService.method.session, receive, closing);
      void this.#stream.write(this.#outbox.opening());
      await this.#stream.ended;
    } catch (error) {
      if (!(error instanceof Disconnected)) throw error;
    } finally {
      this.#stream = undefined;
      this.#outbox.isConnected = false;
    }
    return wasWelcomed;
  }

  async #write(): Promise<void> {
    if (this.#isWriting) return;
    this.#isWriting = true;
    for (let request = this.#outbox.take(); request; request = this.#outbox.take()) await this.#stream?.write(request);
    this.#isWriting = false;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#outbox.failAll(closed());
    if (!this.#stream) return;
    // Let the controller forget the session now instead of in a day.
    const { write, cancel, ended } = this.#stream;
    const timer = setTimeout(cancel, CLOSE_MS);
    void write({ close: true });
    await ended.catch(() => {});
    clearTimeout(timer);
  }
}
