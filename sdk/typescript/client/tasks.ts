/** `Client`'s settings, and its methods for tasks and conversations. */

import { newId } from "../../../proto/typescript/ids.js";
import { resolveTarget, type TargetOptions } from "../../../proto/typescript/targets.js";
import { ClientService, type ReadConversationStateRequest, Verb } from "../../../proto/typescript/v1/client_pb.js";
import type { Schema } from "../schemas.js";
import { prepareStart } from "../tasks/acts.js";
import { type AsJson, type Entry, entriesIn, type Outcome, outcomeFrom, type TaskId } from "../tasks/records.js";
import { Task } from "../tasks/task.js";
import { checkedText, OWN_CONVERSATION, optionalText } from "../texts.js";
import { decode, parse, stringify } from "../values.js";
import { Connection } from "./connection.js";
import { Lookups } from "./lookups.js";
import { known } from "./options.js";
import { type TaskState, taskFrom, typed } from "./results.js";
import { type Abortable, checkedOffset, checkedSeconds, type Route, type Timed } from "./routes.js";
import { Sessions } from "./sessions.js";

const rpc = ClientService.method;

export interface ClientOptions extends TargetOptions {
  /** How long a request waits for a controller that has never been reached. Default: 10. */
  connectSeconds?: number | undefined;
  /** How long it waits for one that has. Default: 120. */
  reconnectSeconds?: number | undefined;
}

export interface Typed<Value> {
  /** Checks what is read, and gives it its type. */
  schema?: Schema<unknown, Value> | undefined;
}

export interface StartTaskOptions extends Abortable {
  /** Default: a new one. Repeating an id joins that task. */
  id?: string | undefined;
  conversation?: string | undefined;
  background?: boolean | undefined;
}

export interface ResultOptions<Result> extends Typed<Result> {
  /** The task's definition, whose `result` is then the schema. */
  kind?: Task<never, Result> | undefined;
}

export class TaskClient {
  /** The controller's, or several with commas between. */
  readonly address: string;
  protected readonly connection: Connection;
  protected readonly sessions: Sessions;
  protected readonly lookups: Lookups;

  /** Connects on first use. */
  constructor(options: ClientOptions = {}) {
    known("Client", options);
    const [connectSeconds, reconnectSeconds] = [
      checkedSeconds(options.connectSeconds ?? 10, "connectSeconds") ?? Number.POSITIVE_INFINITY,
      checkedSeconds(options.reconnectSeconds ?? 120, "reconnectSeconds") ?? Number.POSITIVE_INFINITY,
    ];
    const target = resolveTarget(options);
    this.connection = new Connection(target, connectSeconds, reconnectSeconds);
    this.sessions = new Sessions(this.connection);
    this.lookups = new Lookups(this.connection);
    this.address = target.address;
  }

  /** Starts a task, by its definition or its name. Resolves once it is on disk. */
  async start<Input = unknown, Stored = unknown>(
    kind: Task<Input, unknown, Stored> | string,
    input: NoInfer<Input>,
    options: StartTaskOptions = {},
  ): Promise<TaskId<NoInfer<Stored>>> {
    known("start", options);
    const id = optionalText(options.id, "a task's id") || newId();
    await this.#start(Verb.START_TASK, kind, input, id, options);
    return id;
  }

  /** `start` and `wait` in one round trip. */
  async execute<Input = unknown, Result = unknown>(
    kind: Task<Input, Result> | string,
    input: NoInfer<Input>,
    options: StartTaskOptions & Timed & Typed<Result> = {},
  ): Promise<Outcome<NoInfer<Result>>> {
    known("execute", options);
    const id = optionalText(options.id, "a task's id") || newId();
    const answer = await this.#start(Verb.EXECUTE, kind, input, id, options, checkedSeconds(options.timeoutSeconds));
    return outcomeFrom(only(answer), options.schema ?? resultOf(kind)) as Outcome<Result>;
  }

  #start(
    verb: Verb,
    kind: Task | string,
    input: unknown,
    id: string,
    options: StartTaskOptions,
    timeoutSeconds?: number,
  ) {
    const { name, version, value } = prepareStart(kind, input);
    const [conversation, background] = [
      optionalText(options.conversation, "a conversation", OWN_CONVERSATION),
      !!options.background,
    ];
    const route: Route = { verb, kind: name, version, conversation, background, timeoutSeconds };
    return this.sessions.submit(route, value, id, options.signal);
  }

  /** Waits for a task's outcome, whatever it is. With neither `kind` nor `schema`, the result is JSON data. */
  async wait<Stored = unknown, Result = AsJson<Stored>>(
    id: TaskId<Stored>,
    options: Timed & ResultOptions<Result> = {},
  ): Promise<Outcome<NoInfer<Result>>> {
    known("wait", options);
    const route = { verb: Verb.WAIT_TASK, timeoutSeconds: checkedSeconds(options.timeoutSeconds) };
    const answer = await this.sessions.submit(route, "", checkedText(id, "a task's id"), options.signal);
    return outcomeFrom(only(answer), options.schema ?? resultOf(options.kind)) as Outcome<Result>;
  }

  /** A task as it stands, or undefined if there is no such task. */
  async get<Stored = unknown, Result = AsJson<Stored>>(
    id: TaskId<Stored>,
    options: Abortable & ResultOptions<Result> = {},
  ): Promise<TaskState<NoInfer<Result>> | undefined> {
    known("get", options);
    const { json } = await this.lookups.ask(rpc.getTask, { id: checkedText(id, "a task's id") }, options.signal);
    return json ? taskFrom<Result>(parse(json), options.schema ?? resultOf(options.kind)) : undefined;
  }

  /** Marks a task, and all that it owns, to be aborted. With `force`, what no host can run ends as `orphaned`. */
  async abort(id: string, options: Abortable & { force?: boolean } = {}): Promise<void> {
    const { force, signal } = known("abort", options);
    await this.lookups.ask(rpc.abortTask, { id: checkedText(id, "a task's id"), force: !!force }, signal);
  }

  /** Resolves once the signal is on disk; or with false, if the task has its outcome or is being aborted. */
  async signal(
    id: string,
    name: string,
    payload: unknown = null,
    options: Abortable & { dedupeId?: string } = {},
  ): Promise<boolean> {
    known("signal", options);
    const dedupeId = optionalText(options.dedupeId, "a dedupeId");
    const route = { verb: Verb.SIGNAL, name: checkedText(name, "a signal's name"), dedupeId };
    const body = stringify(payload, "a signal's payload");
    return only(await this.sessions.submit(route, body, checkedText(id, "a task's id"), options.signal)) === true;
  }

  /** A conversation's entries, from the offset `start`. With `follow`, it waits for more. */
  async *entries(
    conversation: string,
    options: Abortable & { start?: number; follow?: boolean } = {},
  ): AsyncGenerator<Entry, void> {
    const { start = 0, follow = false, signal } = known("entries", options);
    const request = { conversation: named(conversation), start: checkedOffset(start, "start"), wait: !!follow };
    for (let end: bigint | undefined; ; ) {
      const { page } = await this.connection.ask(rpc.readEntries, request, signal);
      if (!page) return;
      end ??= page.end;
      for (const entry of entriesIn(page)) {
        signal?.throwIfAborted();
        if (follow || entry.offset < end) yield entry;
      }
      request.start += BigInt(page.kinds.length);
      if (!follow && (request.start >= end || request.start >= page.end)) return;
    }
  }

  /** Adds an entry to a conversation, and gives its offset. */
  async append(conversation: string, kind: string, data: unknown = null, options: Abortable = {}): Promise<number> {
    const { signal } = known("append", options);
    const route = { verb: Verb.APPEND, conversation: named(conversation), name: checkedText(kind, "an entry's kind") };
    return only(await this.sessions.submit(route, stringify(data, "an entry"), "", signal)) as number;
  }

  /** One name's value, or undefined if it is absent. */
  conversationState<Value = unknown>(
    conversation: string,
    name: string,
    options?: Abortable & Typed<Value>,
  ): Promise<NoInfer<Value> | undefined>;
  /** Every name, with its value. */
  conversationState<Value = unknown>(
    conversation: string,
    options?: Abortable & Typed<Value>,
  ): Promise<Map<string, NoInfer<Value>>>;
  async conversationState(
    conversation: string,
    name?: string | (Abortable & Typed<unknown>),
    options?: Abortable & Typed<unknown>,
  ): Promise<unknown> {
    const isOne = typeof name === "string";
    const { schema, signal } = known("conversationState", (isOne ? options : (name ?? options)) ?? {});
    const found = new Map<string, unknown>();
    const request = { conversation: named(conversation), from: {} as ReadConversationStateRequest["from"] };
    request.from = isOne ? { case: "name", value: checkedText(name, "a name") } : { case: undefined };
    for (let more = true; more; ) {
      const page = await this.lookups.ask(rpc.readConversationState, request, signal);
      for (const each of page.values) {
        found.set(each.name, typed(decode(each.value), schema, "a conversation's state"));
        request.from = { case: "after", value: each.name };
      }
      more = page.more;
    }
    return isOne ? found.get(name) : found;
  }

  /** Aborts a conversation's tasks; with `background`, those too. */
  async abortConversation(
    conversation: string,
    options: Abortable & { background?: boolean; force?: boolean } = {},
  ): Promise<void> {
    const { background, force, signal } = known("abortConversation", options);
    const request = { conversation: named(conversation), background: !!background, force: !!force, start: 0n };
    do request.start = (await this.connection.ask(rpc.abortConversation, request, signal)).next;
    while (request.start);
  }

  /** Waits until a conversation's tasks have all ended; with `background`, those too. */
  async waitIdle(conversation: string, options: Abortable & { background?: boolean } = {}): Promise<void> {
    known("waitIdle", options);
    const request = { conversation: named(conversation), background: !!options.background };
    await this.connection.ask(rpc.waitIdle, request, options.signal);
  }
}

/** The one value of an answer. */
export function only(answer: Uint8Array[]): unknown {
  return decode(answer[0] as Uint8Array);
}

function resultOf(kind: Task | string | undefined): Schema | undefined {
  return kind instanceof Task ? kind.options.result : undefined;
}

function named(conversation: string): string {
  return checkedText(conversation, "a conversation", OWN_CONVERSATION);
}
