/** The session with one shard. Its stream is opened when there is something to resolve, and opened again whenever it breaks. */

import { fromBinary } from "@bufbuild/protobuf";
import { LONGEST_TIMER_MS, onAbort } from "../../../proto/typescript/aborts.js";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { type Channel, Disconnected, reconnectDelays, type Stream } from "../../../proto/typescript/transport.js";
import {
  ClientService,
  type SessionRequestSchema,
  type SessionResponse,
} from "../../../proto/typescript/v1/client_pb.js";
import { type Connection, closed } from "./connection.js";
import { type Batch, type Body, type Chunk, type Forward, Outbox, type Waiter } from "./outbox.js";
import { type Route, timedOut } from "./routes.js";

const CLOSE_MS = 1000;

export class Session {
  readonly #connection: Connection;
  readonly #shard: number;
  readonly #outbox: Outbox;
  readonly #ending = new AbortController();
  #stream: Stream<typeof SessionRequestSchema> | undefined;
  #isKept = false;
  #isDue = false;
  #isWriting = false;
  #isClosed = false;

  constructor(connection: Connection, shard: number) {
    this.#shard = shard;
    this.#connection = connection;
    this.#outbox = new Outbox((change) => connection.hold(change));
  }

  submit(route: Route, body: Body, id: string, traceparent: string, signal?: AbortSignal): Promise<Uint8Array[]> {
    return this.#queue((waiter) => this.#outbox.add(route, body, id, traceparent, waiter), signal);
  }

  submitMany(relay: string, chunk: Chunk, signal?: AbortSignal): Promise<Uint8Array[]> {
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
    const { signal } = this.#ending;
    this.#isKept = true;
    try {
      while (!this.#outbox.isEmpty) {
        await this.#connection.repeat((channel) => this.#streamOnce(channel), signal, { shard: this.#shard });
        await this.#connection.pause(reconnectDelays().next().value, signal);
      }
    } catch (error) {
      if (!signal.aborted) this.#outbox.failAll(error);
    }
    this.#isKept = false;
  }

  /** Rejects with `Disconnected` if the stream breaks before it has been welcomed. */
  async #streamOnce(channel: Channel): Promise<void> {
    let wasWelcomed = false;
    const receive = (response: SessionResponse) => {
      // The opening of a stream that was given up can arrive after that of its successor.
      if (response.error?.code === "session.replaced") throw new Disconnected(response.error.message);
      if (response.error) throw new TasukiError(response.error.code, response.error.message);
      wasWelcomed ||= !!response.welcome;
      if (this.#outbox.receive(response)) this.#flushSoon();
    };
    try {
      const { session } = ClientService.method;
      const read = (bytes: Uint8Array) => receive(fromBinary(session.output, bytes));
      this.#stream = await channel.stream(session, this.#shard, read, this.#ending.signal);
      void this.#stream.write(this.#outbox.opening());
      await this.#stream.ended;
    } catch (error) {
      if (!(error instanceof Disconnected && wasWelcomed)) throw error;
    } finally {
      this.#stream = undefined;
      this.#outbox.isConnected = false;
    }
  }

  async #write(): Promise<void> {
    if (this.#isWriting) return;
    this.#isWriting = true;
    for (let request = this.#outbox.take(); request; request = this.#outbox.take()) await this.#stream?.write(request);
    this.#isWriting = false;
  }

  /** The shards are of another number than was thought. */
  handOver(forward: Forward): void {
    this.#ending.abort();
    this.#outbox.isConnected = false;
    const message =
      "the controller was replaced by one with another number of shards, so this input may or may not have been " +
      "accepted. Sending again is safe with an id.";
    this.#outbox.handOver(forward, new TasukiError("session.expired", message));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#outbox.failAll(closed());
    if (this.#stream) {
      // Let the controller forget the session now instead of in a day.
      const { write, cancel, ended } = this.#stream;
      const timer = setTimeout(cancel, CLOSE_MS);
      void write({ close: true });
      await ended.catch(() => {});
      clearTimeout(timer);
    }
    this.#ending.abort();
  }
}
