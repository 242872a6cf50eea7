/** Sends many inputs as a pipeline of chunks, taking them from their source no faster than they are accepted. */

import { setImmediate as nextTurn } from "node:timers/promises";
import { unlessAborted, within } from "../../../proto/typescript/aborts.js";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { BATCH_BYTES } from "../../../proto/typescript/limits.js";
import { optionalText } from "../texts.js";
import { currentTraceparent, unsampled } from "../tracing.js";
import { stringify } from "../values.js";
import { Chunk } from "./outbox.js";
import type { Abortable } from "./routes.js";
import type { Sessions } from "./sessions.js";

const CHUNK_INPUTS = 4096;
const CHUNKS_IN_FLIGHT = 8;
const TRACED_INPUTS = 64;

export interface SendManyOptions<Value> extends Abortable {
  /** Each input's id, if it is to have one. */
  id?: ((value: Value, index: number) => string | undefined) | undefined;
}

export class Upload<Value> {
  readonly #traceparent = currentTraceparent();
  // None of these rejects; the first failure is kept instead.
  readonly #flying = new Set<Promise<unknown>>();
  #failure: { error: unknown } | undefined;
  readonly #failed = new AbortController();
  #chunk = new Chunk();
  #count = 0;
  #idle: NodeJS.Immediate | undefined;

  constructor(
    private readonly sessions: Sessions,
    private readonly relay: string,
    private readonly options: SendManyOptions<Value>,
  ) {}

  /** If a value is refused or the source throws, those before it are still sent. */
  send(values: Iterable<Value> | AsyncIterable<Value>, closing: AbortSignal): Promise<void> {
    const isMany = typeof values === "object" && values !== null && !ArrayBuffer.isView(values);
    if (!(isMany && (Symbol.iterator in values || Symbol.asyncIterator in values))) {
      throw new TasukiError("request.invalid", "sendMany takes an array or another iterable of values.");
    }
    this.options.signal?.throwIfAborted();
    // A source may never give another value, so none of these waits for one.
    const endings = [this.options.signal, closing, this.#failed.signal];
    return within(endings, (any) => unlessAborted(this.#sendAll(values), any));
  }

  async #sendAll(values: Iterable<Value> | AsyncIterable<Value>): Promise<void> {
    try {
      if (Symbol.asyncIterator in values) for await (const value of values) this.#add(value) && (await this.#push());
      else for (const value of values) this.#add(value) && (await this.#push());
    } finally {
      this.#flush();
      await this.#wait(0);
    }
  }

  /** Whether the chunk is now full. */
  #add(value: Value): boolean {
    if (this.#failure) throw this.#failure.error;
    const chunk = this.#chunk;
    // Only the first inputs are traced. The controller must not begin traces of its own for the rest.
    let parent = this.#traceparent;
    if (parent && this.#count >= TRACED_INPUTS) parent = chunk.bodies.length ? "" : unsampled(parent);
    try {
      chunk.add(stringify(value, "the input"), optionalText(this.options.id?.(value, this.#count), "an id"), parent);
    } catch (error) {
      if (!(error instanceof TasukiError)) throw error;
      throw new TasukiError(error.code, `after ${this.#count} values were sent: ${error.message}`);
    }
    this.#count += 1;
    // A source that pauses must not hold back what it has given.
    this.#idle ??= setImmediate(() => this.#flushIfRoom());
    return chunk.bytes >= BATCH_BYTES || chunk.bodies.length === CHUNK_INPUTS;
  }

  async #push(): Promise<void> {
    this.#flush();
    // Let it leave now, so that the controller works while the next is encoded.
    await nextTurn();
    await this.#wait(CHUNKS_IN_FLIGHT - 1);
  }

  #flushIfRoom(): void {
    if (this.#flying.size < CHUNKS_IN_FLIGHT) this.#flush();
  }

  #flush(): void {
    clearImmediate(this.#idle);
    this.#idle = undefined;
    if (this.#failure || !this.#chunk.bodies.length) return;
    const accepted = this.sessions
      .submitMany(this.relay, this.#chunk, this.options.signal)
      .catch((error) => {
        this.#failure ??= { error };
        this.#failed.abort(error);
      })
      .then(() => {
        this.#flying.delete(accepted);
        this.#flushIfRoom();
      });
    this.#flying.add(accepted);
    this.#chunk = new Chunk();
  }

  async #wait(flying: number): Promise<void> {
    while (this.#flying.size > flying && !this.#failure) await Promise.race(this.#flying);
    if (this.#failure) throw this.#failure.error;
  }
}
