/** The guards of objects, Maps and Sets. An undo restores the order of their keys too, since a change can see it. */

import { Guard, guardOf } from "./guard.js";
import { checkKey, type Fields, GUARD, named, setField } from "./kinds.js";

abstract class KeyedGuard<T extends object, K> extends Guard<T> {
  /** Each key's rank. It is made at the first removal, as nothing else disturbs the order. */
  private ranks: Map<K, number> | undefined;
  private nextRank = 0;

  abstract allKeys(): K[];
  protected abstract holds(key: K): boolean;
  protected abstract valueAt(key: K): unknown;
  protected abstract put(key: K, value: unknown): void;
  protected abstract drop(key: K): void;

  assign(key: K, value: unknown): void {
    this.checkWritable(key);
    const stored = this.stored(value, key);
    if (this.holds(key)) {
      const old = this.valueAt(key);
      this.owner.undo.push(() => this.put(key, old));
    } else {
      try {
        checkKey(key);
      } catch (error) {
        throw named(error, this.path());
      }
      this.ranks?.set(key, this.nextRank++);
      this.owner.undo.push(() => {
        this.drop(key);
        this.ranks?.delete(key);
      });
    }
    this.put(key, stored);
  }

  remove(key: K): boolean {
    this.checkWritable(key);
    if (!this.holds(key)) return false;
    this.ranks ??= new Map(this.allKeys().map((each) => [each, this.nextRank++]));
    const { ranks, owner } = this;
    const [old, rank] = [this.valueAt(key), ranks.get(key) as number];
    owner.undo.push(() => {
      this.put(key, old);
      ranks.set(key, rank);
      owner.disordered ??= new Set();
      owner.disordered.add(this);
    });
    ranks.delete(key);
    this.drop(key);
    return true;
  }

  reorder(): void {
    const rank = (key: K) => this.ranks?.get(key) as number;
    for (const key of this.allKeys().sort((a, b) => rank(a) - rank(b))) {
      const value = this.valueAt(key);
      this.drop(key);
      this.put(key, value);
    }
  }
}

export class ObjectGuard extends KeyedGuard<Fields, string> {
  get(raw: Fields, key: string | symbol): unknown {
    if (key === GUARD) return this;
    const value = raw[key as string];
    if (typeof value !== "object") return value;
    return Object.hasOwn(raw, key) ? this.shown(value, key) : undefined;
  }

  override set(raw: Fields, key: string | symbol, value: unknown): boolean {
    if (typeof key === "symbol") return super.set(raw, key, value);
    this.assign(key, value);
    return true;
  }

  override deleteProperty(_raw: Fields, key: string | symbol): boolean {
    this.remove(key as string);
    return true;
  }

  allKeys() {
    return Object.keys(this.raw);
  }

  protected holds(key: string) {
    return Object.hasOwn(this.raw, key);
  }

  protected valueAt(key: string) {
    return this.raw[key];
  }

  protected put(key: string, value: unknown) {
    setField(this.raw, key, value);
  }

  protected drop(key: string) {
    delete this.raw[key];
  }
}

type AnyMap = Map<unknown, unknown>;
type AnySet = Set<unknown>;

abstract class CollectionGuard<T extends AnyMap | AnySet> extends KeyedGuard<T, unknown> {
  /** Those that replace the class's own, with the view as `this`. */
  protected abstract get methods(): object;

  get(raw: T, key: string | symbol): unknown {
    if (key === GUARD) return this;
    return Reflect.get(Object.hasOwn(this.methods, key) ? this.methods : raw, key);
  }

  allKeys() {
    return [...this.raw.keys()];
  }

  protected holds(key: unknown) {
    return this.raw.has(key);
  }

  protected drop(key: unknown) {
    this.raw.delete(key);
  }
}

const collectionGuard = guardOf<CollectionGuard<AnyMap | AnySet>>;

const COLLECTION_METHODS = {
  has(this: object, key: unknown) {
    return collectionGuard(this).raw.has(key);
  },
  keys(this: object) {
    return collectionGuard(this).raw.keys();
  },
  delete(this: object, key: unknown) {
    return collectionGuard(this).remove(key);
  },
  clear(this: object) {
    const guard = collectionGuard(this);
    guard.checkWritable();
    for (const key of guard.allKeys()) guard.remove(key);
  },
  forEach(this: AnyMap, visit: (value: unknown, key: unknown, all: unknown) => void, self?: unknown) {
    for (const [key, value] of this.entries()) visit.call(self, value, key, this);
  },
};

const MAP_METHODS = {
  ...COLLECTION_METHODS,
  get(this: object, key: unknown) {
    const guard = guardOf<MapGuard>(this);
    return guard.shown(guard.raw.get(key), key);
  },
  set(this: object, key: unknown, value: unknown) {
    collectionGuard(this).assign(key, value);
    return this;
  },
  *entries(this: AnyMap) {
    for (const key of this.keys()) yield [key, this.get(key)];
  },
  *values(this: AnyMap) {
    for (const key of this.keys()) yield this.get(key);
  },
  [Symbol.iterator](this: AnyMap) {
    return this.entries();
  },
};

export class MapGuard extends CollectionGuard<AnyMap> {
  protected get methods() {
    return MAP_METHODS;
  }

  protected valueAt(key: unknown) {
    return this.raw.get(key);
  }

  protected put(key: unknown, value: unknown) {
    this.raw.set(key, value);
  }
}

const SET_METHODS = {
  ...COLLECTION_METHODS,
  add(this: object, member: unknown) {
    collectionGuard(this).assign(member, undefined);
    return this;
  },
};

export class SetGuard extends CollectionGuard<AnySet> {
  protected get methods() {
    return SET_METHODS;
  }

  /** Members are primitives, so the methods that only read can work on the Set itself. */
  override get(raw: AnySet, key: string | symbol): unknown {
    const found = super.get(raw, key);
    return typeof found === "function" && found !== Set && !Object.hasOwn(SET_METHODS, key) ? found.bind(raw) : found;
  }

  protected valueAt() {
    return undefined;
  }

  protected put(member: unknown) {
    this.raw.add(member);
  }
}
