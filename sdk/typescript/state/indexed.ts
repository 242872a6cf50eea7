/** The guards of arrays and bytes. An array never has holes: where JavaScript would leave one, it holds undefined. */

import { Guard, guardOf, mutated } from "./guard.js";
import { GUARD } from "./kinds.js";

function indexOf(key: string | symbol): number | undefined {
  const at = typeof key === "string" ? Number(key) >>> 0 : undefined;
  return `${at}` === key ? at : undefined;
}

/** The default order of `sort`. Its own would see an empty container where this change has stored something. */
function byText(a: unknown, b: unknown): number {
  const [first, second] = [`${a}`, `${b}`];
  return first < second ? -1 : Number(first > second);
}

const arrayGuard = guardOf<ArrayGuard>;

/** These move items, which through the traps would copy every one. */
const ARRAY_METHODS = {
  push(this: object, ...items: unknown[]) {
    const guard = arrayGuard(this);
    guard.splice(guard.raw.length, 0, items);
    return guard.raw.length;
  },
  unshift(this: object, ...items: unknown[]) {
    const guard = arrayGuard(this);
    guard.splice(0, 0, items);
    return guard.raw.length;
  },
  shift(this: object) {
    return arrayGuard(this).splice(0, 1, [])[0];
  },
  splice(this: object, ...given: unknown[]) {
    const guard = arrayGuard(this);
    const { length } = guard.raw;
    const start = Math.trunc(Number(given[0])) || 0;
    const count = given.length === 1 ? length : Number(given[1]);
    return guard.splice(start < 0 ? Math.max(0, length + start) : Math.min(start, length), count, given.slice(2));
  },
  reverse(this: object) {
    arrayGuard(this).rearrange((raw) => raw.reverse());
    return this;
  },
  sort(this: object, compare = byText) {
    const guard = arrayGuard(this);
    guard.rearrange((raw) => raw.sort((a, b) => compare(guard.shown(a, 0), guard.shown(b, 0))));
    return this;
  },
};

export class ArrayGuard extends Guard<unknown[]> {
  get(raw: unknown[], key: string | symbol): unknown {
    if (key === GUARD) return this;
    const value = Reflect.get(raw, key);
    if (typeof value === "function") return Object.hasOwn(ARRAY_METHODS, key) ? Reflect.get(ARRAY_METHODS, key) : value;
    return typeof value === "object" && Object.hasOwn(raw, key) ? this.shown(value, Number(key)) : value;
  }

  override set(raw: unknown[], key: string | symbol, value: unknown): boolean {
    const at = indexOf(key === "length" ? String(value) : key);
    if (at === undefined) return super.set(raw, key, value);
    if (key === "length") {
      this.resize(at);
      return true;
    }
    this.checkWritable(at);
    const [stored, old] = [this.stored(value, at), raw[at]];
    if (at >= raw.length) this.resize(at + 1);
    this.owner.undo.push(() => {
      raw[at] = old;
    });
    raw[at] = stored;
    return true;
  }

  override deleteProperty(raw: unknown[], key: string | symbol): boolean {
    return !Object.hasOwn(raw, key) || this.set(raw, key, undefined);
  }

  private resize(length: number): void {
    this.splice(Math.min(length, this.raw.length), Number.POSITIVE_INFINITY, []);
    const { raw } = this;
    const before = raw.length;
    this.owner.undo.push(() => {
      raw.length = before;
    });
    while (raw.length < length) raw.push(undefined);
  }

  splice(start: number, count: number, items: unknown[]): unknown[] {
    this.checkWritable();
    const { raw } = this;
    const added = items.map((item, at) => this.stored(item, start + at));
    // Only `shift` takes constant time, which a queue needs.
    const isShift = start === 0 && count === 1 && !added.length && raw.length > 0;
    const removed = isShift ? [raw.shift()] : raw.splice(start, count, ...added);
    this.owner.undo.push(() => {
      // Spreading many items would overflow the stack.
      if (removed.length <= 1) raw.splice(start, added.length, ...removed);
      else this.replaceFrom(start, removed.concat(raw.slice(start + added.length)));
    });
    return removed.map((item, at) => this.shown(item, start + at));
  }

  rearrange(move: (raw: unknown[]) => void): void {
    this.checkWritable();
    const before = this.raw.slice();
    this.owner.undo.push(() => this.replaceFrom(0, before));
    move(this.raw);
  }

  private replaceFrom(start: number, items: unknown[]): void {
    this.raw.length = start;
    for (const item of items) this.raw.push(item);
  }
}

const BYTES_WRITERS = new Set<unknown>(["copyWithin", "fill", "reverse", "set", "sort"]);

export class BytesGuard extends Guard<Uint8Array> {
  get(raw: Uint8Array, key: string | symbol): unknown {
    if (key === GUARD) return this;
    if (key === "subarray" || key === "buffer") {
      // Outside a change they are for reading, which a copy serves as well.
      if (!this.owner.changing) return key === "buffer" ? raw.slice().buffer : raw.slice.bind(raw);
      throw mutated(`${this.path(key)} would allow writes that nothing records. Call slice() for a copy.`);
    }
    const found = Reflect.get(raw, key);
    if (typeof found !== "function" || key === "constructor") return found;
    if (!BYTES_WRITERS.has(key)) return found.bind(raw);
    return (...given: unknown[]) => {
      this.checkWritable();
      const before = raw.slice();
      this.owner.undo.push(() => raw.set(before));
      return found.apply(raw, given) && this.view;
    };
  }

  override set(raw: Uint8Array, key: string | symbol, value: unknown): boolean {
    const at = indexOf(key);
    if (at === undefined) return super.set(raw, key, value);
    this.checkWritable(at);
    const old = raw[at] as number;
    this.owner.undo.push(() => {
      raw[at] = old;
    });
    raw[at] = value as number;
    return true;
  }
}
