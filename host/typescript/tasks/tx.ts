/** Collects what one run of a commit function does. */

import { create } from "@bufbuild/protobuf";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { checkAttempt, ITEM_BYTES } from "../../../proto/typescript/limits.js";
import {
  type Act,
  ActKind,
  ActSchema,
  type Effects,
  EffectsSchema,
  type NamedValue,
  NamedValueSchema,
  type TaskReply,
} from "../../../proto/typescript/v1/task_pb.js";
import { checkOptionNames } from "../../../sdk/typescript/options.js";
import type { Schema } from "../../../sdk/typescript/schemas.js";
import * as acts from "../../../sdk/typescript/tasks/acts.js";
import type { SpawnOptions, Tx } from "../../../sdk/typescript/tasks/running.js";
import type { Task } from "../../../sdk/typescript/tasks/task.js";
import { checkedText, optionalText } from "../../../sdk/typescript/texts.js";
import { encode } from "../../../sdk/typescript/values.js";
import { read } from "./served.js";

export interface Source {
  newId(): string;
  /** The reply has the name's JSON and its version; empty and zero if it is absent. */
  readState(name: string): Promise<TaskReply>;
}

const ABSENT = new Uint8Array();

export class Transaction implements Tx {
  /** About how many bytes its effects take. */
  size = 0;
  private items = 0;
  private isOpen = true;
  private readonly reads = new Map<string, TaskReply>();
  private readonly writes = new Map<string, Uint8Array>();
  private readonly entries: NamedValue[] = [];
  private readonly acts: Act[] = [];

  constructor(private readonly source: Source) {}

  append(kind: string, data?: unknown): void {
    const [name, value] = [checkedText(kind, "an entry's kind"), encode(data ?? null, "an entry")];
    this.add(name, value.length);
    this.entries.push(create(NamedValueSchema, { name, value }));
  }

  get<T>(name: string, schema?: Schema): Promise<T | undefined> {
    this.add(checkedText(name, "a name"), 0);
    const getting = this.lookUp(name).then((body) =>
      body.length > 0 ? (read(schema, body, `the value of '${name}'`) as T) : undefined,
    );
    // If the function has thrown or returned without waiting for it, its failure no longer matters.
    getting.catch(() => {});
    return getting;
  }

  private async lookUp(name: string): Promise<Uint8Array> {
    const known = this.writes.get(name) ?? this.reads.get(name)?.value;
    if (known) return known;
    const reply = await this.source.readState(name);
    // Of two reads made side by side, the first stands, as its version is the one that is checked.
    const first = this.reads.get(name) ?? reply;
    this.reads.set(name, first);
    return first.value;
  }

  set(name: string, value: unknown): void {
    this.write(checkedText(name, "a name"), encode(value, `the value of '${name}'`));
  }

  delete(name: string): void {
    this.write(checkedText(name, "a name"), ABSENT);
  }

  private write(name: string, body: Uint8Array): void {
    this.add(name, body.length - (this.writes.get(name)?.length ?? 0));
    this.writes.set(name, body);
  }

  spawn(kind: Task | string, input: unknown, options: SpawnOptions = {}): string {
    checkOptionNames("spawn", options, ["id", "owned", "background"]);
    const { id, owned = true, background } = options;
    if (owned && background) {
      throw new TasukiError("task.bad_spawn", "a child cannot be background. Spawn it with { owned: false }.");
    }
    const chosen = { id: id ?? this.source.newId(), background };
    return this.act(acts.start(kind, input, chosen, owned ? ActKind.SPAWN : ActKind.START));
  }

  abort(id: string): void {
    this.act(acts.abort(id));
  }

  signal(id: string, name: string, payload?: unknown, options?: { dedupeId?: string }): void {
    this.act(acts.signal(id, name, payload, options));
  }

  send(relay: string, value: unknown): void {
    this.act(toRelay(ActKind.SEND, relay, value));
  }

  call(relay: string, value: unknown, options: { output?: string | null } = {}): string {
    checkOptionNames("call", options, ["output"]);
    const { output = "out" } = options;
    const wanted = optionalText(output ?? undefined, "an output");
    return this.act({ ...toRelay(ActKind.CALL, relay, value), id: this.source.newId(), output: wanted });
  }

  private act(act: Act): string {
    this.add(act.id + act.name + act.dedupeId + act.output, act.value.length);
    this.acts.push(act);
    return act.id;
  }

  private add(text: string, bytes: number): void {
    if (!this.isOpen) {
      throw new TasukiError("ctx.expired", "tx was used after its function returned. Finish the work before that.");
    }
    const total = this.size + Buffer.byteLength(text) + bytes + ITEM_BYTES;
    checkAttempt("all that this commit holds", total, this.items + 1);
    this.items++;
    this.size = total;
  }

  close(): Effects {
    const writes = Array.from(this.writes, ([name, value]) => create(NamedValueSchema, { name, value }));
    return { ...this.abandon(), writes, entries: this.entries, acts: this.acts };
  }

  /** Closes it, keeping only what it has read. */
  abandon(): Effects {
    this.isOpen = false;
    const effects = create(EffectsSchema);
    // Unlike assignment, `fromEntries` keeps a name such as `__proto__`.
    effects.reads = Object.fromEntries(Array.from(this.reads, ([name, reply]) => [name, reply.version]));
    return effects;
  }
}

function toRelay(kind: ActKind, relay: string, value: unknown): Act {
  return create(ActSchema, { kind, name: checkedText(relay, "a relay"), value: encode(value, "an input") });
}
