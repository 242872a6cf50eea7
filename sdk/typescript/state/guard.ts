/**
 * A guard stands between user code and one container of a state, as the handler of the proxy that is its view.
 * It refuses writes outside a change, and notes how to undo those inside one.
 *
 * A container never moves to another parent, since whatever is stored is copied.
 */

import { TasukiError } from "../../../proto/typescript/errors.js";
import { stepTo } from "../values.js";
import { GUARD, isPrimitive } from "./kinds.js";

/** By the empty container that stands in the state until a change ends: the value that the change stored there. */
export type Pending = ReadonlyMap<unknown, unknown>;

/** What all the guards of one state share. */
export interface Owner {
  readonly changing: boolean;
  readonly undo: (() => void)[];
  readonly pending: Pending | undefined;
  /** The containers that an undo has left with their keys out of order. */
  disordered: Set<{ reorder(): void }> | undefined;
  viewOf(raw: object, parent: Guard, key: unknown): unknown;
  /** What to put in `parent` so that it holds `value`. */
  admit(value: unknown, parent: Guard, key: unknown): unknown;
}

/** In place of a key, for the container as a whole. */
export const WHOLE = Symbol("whole");

export abstract class Guard<T extends object = object> {
  declare readonly raw: T;
  declare readonly owner: Owner;
  declare readonly depth: number;
  declare readonly view: T;
  declare private readonly parent: Guard | undefined;
  declare private readonly key: unknown;

  constructor(raw: T, owner: Owner, parent?: Guard, key?: unknown) {
    this.raw = raw;
    this.owner = owner;
    this.parent = parent;
    this.key = key;
    this.depth = parent ? parent.depth + 1 : 0;
    this.view = this.makeView();
  }

  protected makeView(): T {
    return new Proxy(this.raw, this as ProxyHandler<T>);
  }

  path(key: unknown = WHOLE): string {
    const { parent } = this;
    const at = Array.isArray(parent?.raw) ? parent.raw.indexOf(this.raw) : -1;
    return (parent ? parent.path(at < 0 ? this.key : at) : "state") + (key === WHOLE ? "" : stepTo(key));
  }

  /** Call before any write. */
  checkWritable(key: unknown = WHOLE): void {
    if (this.owner.changing) return;
    throw mutated(`${this.path(key)} was written outside a change. Move the write into one of the state's changes.`);
  }

  /** A part of the container, as user code may have it. */
  shown(value: unknown, key: unknown): unknown {
    return isPrimitive(value) ? value : this.owner.viewOf(value as object, this, key);
  }

  stored(value: unknown, key: unknown): unknown {
    return isPrimitive(value) ? value : this.owner.admit(value, this, key);
  }

  // The traps that refuse, unless a kind of container overrides them.

  set(_raw: T, key: string | symbol, _value: unknown): boolean {
    this.checkWritable(key);
    throw new TasukiError("value.invalid", `${this.path(key)} is a property that cannot be stored. Put it elsewhere.`);
  }

  deleteProperty(raw: T, key: string | symbol): boolean {
    return this.set(raw, key, undefined);
  }

  defineProperty(_raw: T, key: string | symbol): boolean {
    throw mutated(`${this.path(key)} cannot be defined with Object.defineProperty. Assign it, in a change.`);
  }

  preventExtensions(): boolean {
    throw mutated(`${this.path()} cannot be frozen or sealed. It is read-only outside changes already.`);
  }

  setPrototypeOf(): boolean {
    throw mutated(`${this.path()} cannot be given another prototype. Keep it plain data.`);
  }
}

export function guardOf<G extends Guard>(view: object): G {
  return (view as { [GUARD]: G })[GUARD];
}

export function mutated(message: string): TasukiError {
  return new TasukiError("state.mutated", message);
}
