/** The client's half of a session, without I/O: numbers operations, batches them, and keeps them until resolved. */

import { randomBytes } from "node:crypto";
import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { BATCH_BYTES, ITEM_BYTES } from "../../../proto/typescript/limits.js";
import {
  SessionRequestSchema,
  type SessionResponse,
  SubmitSchema,
  Verb,
} from "../../../proto/typescript/v1/client_pb.js";
import { Window } from "../../../proto/typescript/window.js";
import { isSameRoute, type Route } from "./routes.js";

// Splitting a batch smaller than this costs more than it gains.
const SMALLEST_SHARE = 16;
// What a batch counts for besides its bodies. Its names are not weighed, and this bounds their share.
const ROUTE_BYTES = 256;

const SUBMITS = SessionRequestSchema.field.submits.number;
const BODIES = SubmitSchema.field.bodies.number;

/** JSON, as text or as UTF-8. */
export type Body = string | Uint8Array;

export interface Waiter {
  resolve(values: Uint8Array[]): void;
  reject(error: unknown): void;
}

/** Submits one operation of a batch elsewhere. */
export type Forward = (batch: Batch, index: number, signal: AbortSignal) => Promise<Uint8Array[]>;

/** Inputs that are sent together. */
export class Chunk {
  readonly bodies: Body[] = [];
  readonly ids: string[] = [];
  /** By index in `bodies`. */
  readonly traceparents: Record<number, string> = {};
  bytes = 0;

  add(body: Body, id: string, traceparent: string): void {
    if (traceparent) this.traceparents[this.bodies.length] = traceparent;
    this.bodies.push(body);
    this.ids.push(id);
    this.bytes += body.length + id.length + ITEM_BYTES;
  }
}

export class Batch {
  /** One for each ticket, until it is resolved or given up. */
  readonly waiters: (Waiter | undefined)[] = [];
  waiting = 0;
  wasSent = false;
  /** Its timeout, which is cleared when nobody waits. */
  timer: NodeJS.Timeout | undefined;

  constructor(
    readonly firstTicket: number,
    readonly route: Route,
    readonly chunk: Chunk,
  ) {}

  /** As one of a request's `submits`. Bodies go straight from text, which saves a buffer for each. */
  writeTo(writer: BinaryWriter): void {
    const { bodies, ids, traceparents } = this.chunk;
    const rest = {
      ...this.route,
      firstTicket: BigInt(this.firstTicket),
      ids: ids.some(Boolean) ? ids : [],
      traceparents,
    };
    writer
      .tag(SUBMITS, WireType.LengthDelimited)
      .fork()
      .raw(toBinary(SubmitSchema, create(SubmitSchema, rest)));
    for (const body of bodies) {
      writer.tag(BODIES, WireType.LengthDelimited);
      if (typeof body === "string") writer.string(body);
      else writer.bytes(body);
    }
    writer.join();
  }
}

export class Outbox {
  /** Whether the present stream has been welcomed. */
  isConnected = false;
  readonly #session = randomBytes(16);
  readonly #tickets = new Map<number, Batch>();
  readonly #forwarded = new Map<number, AbortController>();
  #nextTicket = 1;
  #received = 0n;
  #unsent: Batch[] = [];
  #taken = 0;
  #abandoned: bigint[] = [];
  #open: Batch | undefined;
  #started: Batch[] = [];
  #wasWelcomed = false;
  #window = new Window();
  // The most operations in one message.
  #share = Number.POSITIVE_INFINITY;
  // The most that have been unresolved at once, since none was.
  #peak = 0;

  get isEmpty(): boolean {
    return this.#tickets.size === 0;
  }

  /** `waiting` is told of each waiter that comes, with 1, and that goes, with -1. */
  constructor(private readonly waiting: (change: number) => void) {}

  /** Queues one operation, and gives its ticket. */
  add(route: Route, body: Body, id: string, traceparent: string, waiter: Waiter): number {
    let batch = this.#open;
    if (
      !batch ||
      batch.chunk.bytes >= BATCH_BYTES ||
      batch.waiters.length >= this.#share ||
      !isSameRoute(batch.route, route)
    ) {
      batch = this.#open = this.#start(route, new Chunk());
    }
    batch.chunk.add(body, id, traceparent);
    return this.#issue(batch, waiter);
  }

  /** Queues inputs under one ticket. */
  addMany(relay: string, chunk: Chunk, waiter: Waiter): number {
    this.#open = undefined;
    return this.#issue(this.#start({ verb: Verb.SEND_MANY, relay }, chunk), waiter);
  }

  #start(route: Route, chunk: Chunk): Batch {
    const batch = new Batch(this.#nextTicket, route, chunk);
    this.#unsent.push(batch);
    if (route.timeoutSeconds) this.#started.push(batch);
    return batch;
  }

  #issue(batch: Batch, waiter: Waiter): number {
    batch.waiters.push(waiter);
    batch.waiting += 1;
    this.waiting(1);
    this.#tickets.set(this.#nextTicket, batch);
    return this.#nextTicket++;
  }

  /** Later operations start a new batch. Gives those with a timeout that were started since the last call. */
  seal(): Batch[] {
    this.#open = undefined;
    return this.#started.splice(0);
  }

  /** Rejects the ticket's waiter. An input is still delivered, while a mere wait is withdrawn. */
  giveUp(ticket: number, error: unknown): void {
    const batch = this.#tickets.get(ticket);
    if (!batch) return;
    this.#release(batch, ticket)?.reject(error);
    this.#forwarded.get(ticket)?.abort(error);
    if (batch.route.verb === Verb.WAIT_RUN || batch.route.verb === Verb.WAIT_TASK) {
      this.#tickets.delete(ticket);
      this.#abandoned.push(BigInt(ticket));
    }
  }

  /** The first message of a new stream. */
  opening(): MessageInitShape<typeof SessionRequestSchema> {
    this.#window = new Window();
    return { open: this.#session, received: this.#received };
  }

  /** The next message, if there is anything to send and room for it. */
  take(): Uint8Array | undefined {
    if (!this.isConnected || this.#window.isFull || !(this.#unsent.length || this.#abandoned.length)) return undefined;
    this.#open = undefined;
    const writer = new BinaryWriter();
    for (let bytes = 0, tickets = 0; bytes < BATCH_BYTES && tickets < this.#share; this.#taken++) {
      const batch = this.#unsent[this.#taken];
      if (!batch) break;
      batch.writeTo(writer);
      batch.wasSent = true;
      bytes += batch.chunk.bytes + ROUTE_BYTES;
      tickets += batch.waiters.length;
    }
    if (2 * this.#taken >= this.#unsent.length) this.#requeue(this.#unsent.slice(this.#taken));
    // A ticket is abandoned only after it has been submitted.
    const abandoned = this.#unsent.length ? [] : this.#abandoned.splice(0);
    const rest = { received: this.#received, abandoned, asksHeard: this.#window.send() };
    return writer.raw(toBinary(SessionRequestSchema, create(SessionRequestSchema, rest))).finish();
  }

  /** Returns whether it has made room to send. */
  receive(response: SessionResponse): boolean {
    if (response.welcome) this.#resume(response.resumed);
    if (response.answered.length || response.accepted.length) this.#divide(response.quickSync);
    if (response.serial > this.#received) this.#received = response.serial;
    for (const { ticket, error } of response.refusals) {
      this.#resolve(Number(ticket))?.reject(new TasukiError(error?.code ?? "", error?.message ?? ""));
    }
    for (const ticket of response.accepted) this.#resolve(Number(ticket))?.resolve([]);
    let start = 0;
    response.answered.forEach((ticket, index) => {
      const end = start + (response.valueCounts[index] ?? 0);
      this.#resolve(Number(ticket))?.resolve(response.values.slice(start, end));
      start = end;
    });
    if (!this.#tickets.size) this.#peak = 0;
    return this.#window.hear(response.heard) || !!response.welcome;
  }

  /**
   * Callers that all wait for one batch move in step, and only one of client, controller and host works at once. Two
   * batches cure that. More would cost more than they gain, and never join again, so a lull must not make any.
   */
  #divide(quickSync: boolean): void {
    this.#peak = Math.max(this.#peak, this.#tickets.size);
    const halve = quickSync && this.#peak > SMALLEST_SHARE;
    this.#share = halve ? Math.max(SMALLEST_SHARE, Math.ceil(this.#peak / 2)) : Number.POSITIVE_INFINITY;
  }

  /** Gives up the session. What it never sent is forwarded, in order, and can still be given up here. The rest fails. */
  handOver(forward: Forward, error: unknown): void {
    for (const [ticket, batch] of this.#tickets) {
      if (batch.wasSent) {
        this.#resolve(ticket)?.reject(error);
        continue;
      }
      const [index, aborter] = [ticket - batch.firstTicket, new AbortController()];
      this.#forwarded.set(ticket, aborter);
      forward(batch, index, aborter.signal).then(
        (values) => this.#resolve(ticket)?.resolve(values),
        (failure) => this.#resolve(ticket)?.reject(failure),
      );
      if (!batch.waiters[index]) aborter.abort();
    }
  }

  failAll(error: unknown): void {
    for (const ticket of this.#tickets.keys()) this.#resolve(ticket)?.reject(error);
    this.#requeue([]);
    this.seal();
  }

  /** The ticket's waiter, if it still waits. */
  #resolve(ticket: number): Waiter | undefined {
    const batch = this.#tickets.get(ticket);
    this.#tickets.delete(ticket);
    return batch && this.#release(batch, ticket);
  }

  #release(batch: Batch, ticket: number): Waiter | undefined {
    const waiter = batch.waiters[ticket - batch.firstTicket];
    if (!waiter) return undefined;
    batch.waiters[ticket - batch.firstTicket] = undefined;
    if (--batch.waiting === 0) clearTimeout(batch.timer);
    this.waiting(-1);
    return waiter;
  }

  #resume(isKnown: boolean): void {
    if (this.#wasWelcomed && !isKnown) {
      this.#received = 0n;
      const expired = new TasukiError(
        "session.expired",
        "the controller no longer knows this client's session, so this input may or may not have been accepted. " +
          "Its data was replaced, or the client was away for a day. Sending again is safe with an id.",
      );
      for (const [ticket, batch] of this.#tickets) if (batch.wasSent) this.#resolve(ticket)?.reject(expired);
    }
    this.#wasWelcomed = this.isConnected = true;
    // A batch with no ticket left is dropped, so nothing more may join it.
    this.#open = undefined;
    this.#requeue([...new Set(this.#tickets.values())]);
  }

  #requeue(batches: Batch[]): void {
    this.#unsent = batches;
    this.#taken = 0;
  }
}
