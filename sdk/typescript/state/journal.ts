/** The host's handle on one Cell's state: where its changes are recorded, undone and folded. */

import { TasukiError } from "../../../proto/typescript/errors.js";
import { exceeded, VALUE_BYTES } from "../../../proto/typescript/limits.js";
import { read, write } from "./codec.js";
import { copy, emptyLike, fill, resolved } from "./copies.js";
import { DateGuard } from "./dates.js";
import type { Guard, Owner } from "./guard.js";
import { ArrayGuard, BytesGuard } from "./indexed.js";
import { MapGuard, ObjectGuard, SetGuard } from "./keyed.js";
import { type Fields, isPrimitive, kindOf, named } from "./kinds.js";

export type Body = (state: object, ...args: unknown[]) => unknown;
export type Bodies = ReadonlyMap<string | symbol, Body>;

/** A recorded change, as `migrateChange` gets and returns it. */
export interface Change {
  name: string;
  args: unknown[];
}

/** Takes the records of the attempt that is running. Each is one line. */
export interface Recorder {
  record(line: string): void;
}

const GUARDS = {
  object: ObjectGuard,
  array: ArrayGuard,
  Map: MapGuard,
  Set: SetGuard,
  Date: DateGuard,
  Uint8Array: BytesGuard,
} as Record<string, new (raw: never, owner: Owner, parent: Guard, key: unknown) => Guard>;

/** The state itself, which also has a method for each change. */
class RootGuard extends ObjectGuard {
  declare readonly owner: Journal;

  override get(raw: Fields, key: string | symbol): unknown {
    const body = this.owner.bodies.get(key);
    return body ? (...args: unknown[]) => this.owner.change(this.view, key as string, body, args) : super.get(raw, key);
  }

  override assign(key: string, value: unknown): void {
    this.checkWritable(key);
    if (this.owner.bodies.has(key)) throw nameTaken(key);
    super.assign(key, value);
  }
}

export class Journal implements Owner {
  readonly bodies: Bodies;
  readonly raw: Fields;
  /** What the next handler is given. */
  state: object;
  /** Set while a handler runs. */
  recorder: Recorder | undefined;
  changing = false;
  readonly undo: (() => void)[] = [];
  disordered: Owner["disordered"];
  /** What changes are given. */
  private readonly root: object;
  private views: WeakMap<object, unknown> | undefined;
  /**
   * A change may go on altering an object that it has stored, as in `(state.lists[key] ??= []).push(item)`. So an empty
   * container takes the object's place, reads as the object, and is filled with a copy when the change ends.
   */
  pending: Map<object, unknown> | undefined;
  private places: [empty: object, parent: Guard, key: unknown][] | undefined;

  /** The state is copied. */
  constructor(bodies: Bodies, state: Fields) {
    this.bodies = bodies;
    try {
      this.raw = copy(state, 0) as Fields;
    } catch (error) {
      throw named(error, "state");
    }
    for (const name in this.raw) if (bodies.has(name)) throw nameTaken(name);
    this.state = this.root = new RootGuard(this.raw, this).view;
  }

  /** Work that earlier handlers have left running can make no more changes, which would count as the next one's. */
  expireState(): void {
    this.state = new RootGuard(this.raw, this).view;
  }

  change(through: object, name: string, body: Body, args: unknown[]): unknown {
    if (this.changing) return body(this.root, ...args);
    if (!this.recorder || through !== this.state) {
      const message = `state.${name} was called after its handler returned. Finish the work before returning.`;
      throw new TasukiError("ctx.expired", message);
    }
    const line = lineOf(name, args);
    // The body gets what a restore will give it.
    return this.apply(name, body, args.every(isPrimitive) ? args : changeIn(line).args, line);
  }

  /** Applies a change from the log. */
  fold({ name, args }: Change): void {
    const body = this.bodies.get(name);
    if (!body) {
      const advice = "Put it back, or raise schemaVersion and migrate.";
      throw new TasukiError("state.unreadable", `the state has no change named ${JSON.stringify(name)}. ${advice}`);
    }
    this.apply(name, body, args);
    this.accept();
  }

  /** The changes so far can no longer be rolled back. */
  accept(): void {
    // Setting the length would free the array's storage each time.
    while (this.undo.pop());
  }

  rollBack(mark = 0): void {
    while (this.undo.length > mark) this.undo.pop()?.();
    for (const guard of this.disordered ?? []) guard.reorder();
    this.disordered = undefined;
  }

  private apply(name: string, body: Body, args: unknown[], line?: string): unknown {
    const mark = this.undo.length;
    this.changing = true;
    try {
      const result = body(this.root, ...args);
      if (result instanceof Promise) {
        result.catch(() => {});
        throw new TasukiError(
          "handler.invalid",
          `the change ${name} returned a promise. Await in the handler instead.`,
        );
      }
      if (this.places) this.fillPlaces(this.places);
      // This can pass a limit, and the handler may catch that.
      if (line) this.recorder?.record(line);
      return result;
    } catch (error) {
      this.rollBack(mark);
      throw error;
    } finally {
      this.changing = false;
      this.pending = this.places = undefined;
    }
  }

  viewOf(raw: object, parent: Guard, key: unknown): unknown {
    let view = this.pending?.get(raw) ?? this.views?.get(raw);
    if (!view) {
      view = new (GUARDS[kindOf(raw)] as (typeof GUARDS)[string])(raw as never, this, parent, key).view;
      this.views ??= new WeakMap();
      this.views.set(raw, view);
    }
    return view;
  }

  admit(value: unknown, parent: Guard, key: unknown): unknown {
    // As in `state.seen = state.seen.add(id)`, which should not cost a copy.
    const current = parent instanceof MapGuard ? parent.raw.get(key) : Reflect.get(parent.raw, key as string);
    if (!Array.isArray(parent.raw) && !isPrimitive(current) && this.views?.get(current) === value) return current;
    let empty: object;
    try {
      empty = emptyLike(resolved(value), parent.depth + 1);
    } catch (error) {
      throw named(error, parent.path(key));
    }
    this.pending ??= new Map();
    this.places ??= [];
    this.pending.set(empty, value);
    this.places.push([empty, parent, key]);
    return empty;
  }

  private fillPlaces(places: NonNullable<Journal["places"]>): void {
    for (const [empty, parent, key] of places) {
      try {
        fill(empty, resolved(empty, this.pending), parent.depth + 1, this.pending);
      } catch (error) {
        throw named(error, parent.path(key));
      }
    }
  }
}

const OPENINGS = new Map<string, string>();

/** `["bought","ACME",5]` and a newline. */
export function lineOf(name: string, args: unknown[]): string {
  let line = OPENINGS.get(name);
  if (line === undefined) {
    line = `[${JSON.stringify(name)}`;
    OPENINGS.set(name, line);
  }
  for (let at = 0; at < args.length; at++) {
    try {
      // A history shows it two levels down.
      line += `,${write(args[at], 2)}`;
    } catch (error) {
      throw named(error, `in the change ${name}, args[${at}]`);
    }
  }
  // A UTF-16 unit takes at most three bytes.
  if (line.length > VALUE_BYTES / 3 && Buffer.byteLength(line) > VALUE_BYTES) {
    throw exceeded(`the change ${name}`, Buffer.byteLength(line), VALUE_BYTES);
  }
  return `${line}]\n`;
}

export function changeIn(line: string): Change {
  const [name, ...args] = read(line) as [string, ...unknown[]];
  return { name, args };
}

function nameTaken(name: string): TasukiError {
  return new TasukiError("value.invalid", `state.${name} has the name of a change. Rename the field or the change.`);
}
