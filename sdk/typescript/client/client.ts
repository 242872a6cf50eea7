/** The client, and its methods for relays and runs. */

import { unlessAborted } from "../../../proto/typescript/aborts.js";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { newId } from "../../../proto/typescript/ids.js";
import { ClientService, type ReadCellsRequest, Verb } from "../../../proto/typescript/v1/client_pb.js";
import { checkedText, optionalText, shown } from "../texts.js";
import { epochMs } from "../times.js";
import { decode, encode, parse, stringify } from "../values.js";
import { Cursors } from "./cursors.js";
import { known } from "./options.js";
import {
  type CellState,
  type DeadLetter,
  deadLetterFrom,
  type OutputRecord,
  type RunOutcome,
  type RunState,
  runFrom,
  typed,
} from "./results.js";
import {
  type Abortable,
  type CellKey,
  checkedIds,
  checkedOffset,
  checkedSeconds,
  keyOf,
  nameOf,
  type RelayName,
  type Timed,
} from "./routes.js";
import { only, TaskClient, type Typed } from "./tasks.js";
import { type SendManyOptions, Upload } from "./uploads.js";

const rpc = ClientService.method;

const CALL_SECONDS = 30;
const CLOSE_MS = 5000;

export interface SendOptions extends Abortable {
  /** Makes a retry by your program safe. On a steps relay it is the run's id. */
  id?: string | undefined;
}

export interface CallOptions<Value> extends SendOptions, Timed, Typed<Value> {
  /** Default: "out". With null, the call only waits. */
  output?: string | null | undefined;
}

export interface RunOptions extends SendOptions {
  /** In place of the relay's own. */
  deadlineSeconds?: number | undefined;
}

export interface ReadOptions<Value> extends Abortable, Typed<Value> {
  /** Default: "out". */
  output?: string | undefined;
  /** Default: the reader's cursor, else the oldest record kept. */
  start?: number | undefined;
  /** Wait for more records. Without it, a read ends at the last that existed when it began. */
  follow?: boolean | undefined;
  /** Names a cursor, which passes a record when the next is asked for. */
  reader?: string | undefined;
}

/** Sends inputs and reads results. It reconnects and resends by itself, and never duplicates an input. */
export class Client extends TaskClient implements AsyncDisposable {
  readonly #cursors = new Cursors(this.connection);
  #closed: Promise<void> | undefined;

  /** Resolves once the input is on disk and its mailbox has room. */
  async send(relay: RelayName, value: unknown, options: SendOptions = {}): Promise<void> {
    known("send", options);
    const route = { verb: Verb.SEND, relay: nameOf(relay) };
    await this.sessions.submit(route, stringify(value, "the input"), optionalText(options.id, "an id"), options.signal);
  }

  /** Like `send` for each value in turn, but many times faster. Takes an iterable of any length. */
  async sendMany<Value>(
    relay: RelayName,
    values: Iterable<Value> | AsyncIterable<Value>,
    options: SendManyOptions<Value> = {},
  ): Promise<void> {
    known("sendMany", options);
    await new Upload(this.sessions, nameOf(relay), options).send(values, this.connection.closing);
  }

  /** Sends an input and gives all the values that it causes on an output, within 30 s unless told otherwise. */
  async call<Value = unknown>(
    relay: RelayName,
    value: unknown,
    options: CallOptions<Value> = {},
  ): Promise<NoInfer<Value>[]> {
    const { id, output = "out", timeoutSeconds = CALL_SECONDS, schema, signal } = known("call", options);
    const route = {
      verb: Verb.CALL,
      relay: nameOf(relay),
      output: output === null ? "" : checkedText(output, "an output's name"),
      timeoutSeconds: checkedSeconds(timeoutSeconds),
    };
    const answer = await this.sessions.submit(route, stringify(value, "the input"), optionalText(id, "an id"), signal);
    return answer.map((body) => typed(decode(body), schema, "an output"));
  }

  /** Runs a saga, and waits until it has completed, been undone, or got stuck. Repeating an id joins that run. */
  async run<Value = unknown>(
    relay: RelayName,
    value: unknown,
    options: RunOptions & Timed & Typed<Value> = {},
  ): Promise<RunOutcome<NoInfer<Value>>> {
    known("run", options);
    const id = optionalText(options.id, "an id") || newId();
    const answer = await this.#startRun(Verb.RUN, relay, value, id, options, checkedSeconds(options.timeoutSeconds));
    return runFrom(only(answer), options.schema);
  }

  /** Gives the run's id, once it is on disk. */
  async startRun(relay: RelayName, value: unknown, options: RunOptions = {}): Promise<string> {
    known("startRun", options);
    const id = optionalText(options.id, "an id") || newId();
    await this.#startRun(Verb.START_RUN, relay, value, id, options);
    return id;
  }

  #startRun(verb: Verb, relay: RelayName, value: unknown, id: string, options: RunOptions, timeoutSeconds?: number) {
    const deadlineSeconds = checkedSeconds(options.deadlineSeconds, "deadlineSeconds");
    const route = { verb, relay: nameOf(relay), deadlineSeconds, timeoutSeconds };
    return this.sessions.submit(route, stringify(value, "the input"), id, options.signal);
  }

  /** Waits until a run has completed, been undone, or got stuck. */
  async waitRun<Value = unknown>(
    relay: RelayName,
    id: string,
    options: Timed & Typed<Value> = {},
  ): Promise<RunOutcome<NoInfer<Value>>> {
    const { timeoutSeconds, schema, signal } = known("waitRun", options);
    const route = { verb: Verb.WAIT_RUN, relay: nameOf(relay), timeoutSeconds: checkedSeconds(timeoutSeconds) };
    return runFrom(only(await this.sessions.submit(route, "", checkedText(id, "an id"), signal)), schema);
  }

  /** A run as it stands, or undefined if there is no such run. */
  async getRun<Value = unknown>(
    relay: RelayName,
    id: string,
    options: Abortable & Typed<Value> = {},
  ): Promise<RunState<NoInfer<Value>> | undefined> {
    const { schema, signal } = known("getRun", options);
    const request = { relay: nameOf(relay), id: checkedText(id, "an id") };
    const { json } = await this.lookups.ask(rpc.getRun, request, signal);
    return json ? runFrom(parse(json), schema) : undefined;
  }

  /** Has a run undone. Gives false if it had completed, which is final. */
  async cancelRun(relay: RelayName, id: string, options: Abortable = {}): Promise<boolean> {
    const { signal } = known("cancelRun", options);
    const request = { relay: nameOf(relay), id: checkedText(id, "an id") };
    return (await this.lookups.ask(rpc.cancelRun, request, signal)).cancelled;
  }

  /** Waits until everything accepted so far has settled, at every node. */
  async drain(relay: RelayName, options: Abortable = {}): Promise<void> {
    const { signal } = known("drain", options);
    await this.connection.ask(rpc.drain, { relay: nameOf(relay) }, signal);
  }

  /** Raises the watermark to a Date or an epoch millisecond, after the inputs accepted so far. */
  async advance(relay: RelayName, to: Date | number, options: Abortable = {}): Promise<void> {
    const { signal } = known("advance", options);
    await this.connection.ask(rpc.advance, { relay: nameOf(relay), toMs: BigInt(epochMs(to, "to")) }, signal);
  }

  /** Reads an output. */
  async *read<Value = unknown>(
    relay: RelayName,
    options: ReadOptions<Value> = {},
  ): AsyncGenerator<OutputRecord<NoInfer<Value>>, void> {
    const { output = "out", start, follow = false, reader, schema, signal } = known("read", options);
    const cursor = {
      relay: nameOf(relay),
      output: checkedText(output, "an output's name"),
      reader: optionalText(reader, "a reader's name"),
    };
    const request = { ...cursor, start: start === undefined ? start : checkedOffset(start, "start"), wait: false };
    await unlessAborted(this.#cursors.store(), signal);
    for (let end: number | undefined; ; request.wait = !!follow) {
      const page = await this.connection.ask(rpc.read, request, signal);
      const [first, unkeyed] = [Number(page.start), new Set(page.unkeyed)];
      end ??= follow ? Number.POSITIVE_INFINITY : Number(page.end);
      const bodies = page.values.slice(0, Math.max(0, end - first));
      for (const [index, body] of bodies.entries()) {
        signal?.throwIfAborted();
        const [offset, key] = [first + index, unkeyed.has(index) ? undefined : page.keys[index]];
        yield { offset, key, value: typed(decode(body), schema, schema ? `the value at offset ${offset}` : "") };
        if (reader) this.#cursors.move(cursor, offset + 1);
      }
      request.start = BigInt(first + bodies.length);
      if (request.start >= end) return await unlessAborted(this.#cursors.store(), signal);
    }
  }

  /** A Cell's committed state, or undefined if there is no such Cell. An unkeyed node needs no key. */
  async state<State = unknown>(
    relay: RelayName,
    node: string,
    key: CellKey = "",
    options: Abortable & Typed<State> = {},
  ): Promise<NoInfer<State> | undefined> {
    known("state", options);
    const from = { case: "key", value: keyOf(key) } as const;
    const request = { relay: nameOf(relay), node: checkedText(node, "a node's name"), from };
    const [body] = (await this.lookups.ask(rpc.readCells, request, options.signal)).states;
    return body && typed(decode(body), options.schema, "the state");
  }

  /** Every Cell of a node, in order of key. */
  async *cells<State = unknown>(
    relay: RelayName,
    node: string,
    options: Abortable & Typed<State> = {},
  ): AsyncGenerator<CellState<NoInfer<State>>, void> {
    known("cells", options);
    const from = { case: undefined } as ReadCellsRequest["from"];
    const request = { relay: nameOf(relay), node: checkedText(node, "a node's name"), from };
    for (let more = true; more; ) {
      const page = await this.connection.ask(rpc.readCells, request, options.signal);
      for (const [index, body] of page.states.entries()) {
        options.signal?.throwIfAborted();
        yield {
          key: page.keyed ? page.keys[index] : undefined,
          state: typed(decode(body), options.schema, "the state"),
        };
      }
      request.from = { case: "after", value: page.keys.at(-1) ?? "" };
      more = page.more;
    }
  }

  /** The inputs that failed for good, oldest first. */
  async *deadLetters(relay: RelayName, options: Abortable = {}): AsyncGenerator<DeadLetter, void> {
    const { signal } = known("deadLetters", options);
    const request = { relay: nameOf(relay), after: 0n };
    for (let more = true; more; ) {
      const page = await this.connection.ask(rpc.listDeadLetters, request, signal);
      for (const letter of page.deadLetters) {
        signal?.throwIfAborted();
        yield deadLetterFrom(letter);
      }
      request.after = page.deadLetters.at(-1)?.id ?? 0n;
      more = page.more;
    }
  }

  /** Sends dead letters, by default all, back to the nodes where they failed. Gives how many. */
  async redrive(relay: RelayName, ids?: Iterable<number>, options: Abortable = {}): Promise<number> {
    const { signal } = known("redrive", options);
    const chosen = ids === undefined ? [] : checkedIds(ids);
    let request = { relay: nameOf(relay), ids: chosen, all: ids === undefined, after: 0n, through: 0n };
    for (let total = 0; ; ) {
      const { count, more, last, through } = await this.connection.ask(rpc.resolveDeadLetters, request, signal);
      total += count;
      if (!more) return total;
      request = { ...request, ids: request.ids.filter((id) => id > last), after: last, through };
    }
  }

  /** Makes another instance of a relay. `initValues` has first states, by node and then by key ("" if unkeyed). */
  async createRelay(
    relay: RelayName,
    instance: string,
    options: Abortable & { initValues?: Record<string, Record<string, unknown>> } = {},
  ): Promise<void> {
    const { initValues = {}, signal } = known("createRelay", options);
    // A Map would be taken for an empty object.
    stringify(initValues, "initValues", Number.POSITIVE_INFINITY);
    const seeds = Object.entries(initValues).map(([node, states]) => {
      if (typeof states !== "object" || states === null) {
        const message = `initValues has ${shown(states)} for node ${shown(node)}. Give an object of states by key.`;
        throw new TasukiError("request.invalid", message);
      }
      return {
        node,
        keys: Object.keys(states),
        states: Object.values(states).map((state) => encode(state, "a state")),
      };
    });
    const request = { relay: nameOf(relay), instance: checkedText(instance, "an instance's name"), seeds };
    await this.connection.ask(rpc.createRelay, request, signal);
  }

  /** Stores readers' cursors, and rejects whatever still waits with `client.closed`. */
  close(): Promise<void> {
    this.#closed ??= (async () => {
      await unlessAborted(this.#cursors.store(), AbortSignal.timeout(CLOSE_MS)).catch(() => {});
      await this.sessions.close();
      this.connection.close();
    })();
    return this.#closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
