/** A state, as its author writes it and as a handler sees it. */

type DateSetter = Extract<keyof Date, `set${string}`>;
type BytesWriter = "copyWithin" | "fill" | "reverse" | "set" | "sort" | "subarray" | "buffer";

/** Read-only at every depth. */
export type Frozen<T> = T extends Date
  ? Omit<Date, DateSetter>
  : T extends Uint8Array
    ? Readonly<Omit<Uint8Array, BytesWriter>>
    : T extends ReadonlyMap<infer K, infer V>
      ? ReadonlyMap<K, Frozen<V>>
      : T extends ReadonlySet<infer V>
        ? ReadonlySet<V>
        : T extends object
          ? { readonly [K in keyof T]: Frozen<T[K]> }
          : T;

/** The reverse of `Frozen`. It leaves out a state's changes. */
export type Thawed<T> =
  T extends Frozen<Date>
    ? Date
    : T extends Frozen<Uint8Array>
      ? Uint8Array<ArrayBuffer>
      : T extends ReadonlyMap<infer K, infer V>
        ? Map<K, Thawed<V>>
        : T extends ReadonlySet<infer V>
          ? Set<V>
          : T extends readonly unknown[]
            ? { -readonly [K in keyof T]: Thawed<T[K]> }
            : T extends object
              ? { -readonly [K in keyof T as T[K] extends (...args: never[]) => unknown ? never : K]: Thawed<T[K]> }
              : T;

/** Each alters the state in place. It is pure: no clock, randomness, I/O or mutable globals. */
export type Changes<S> = Record<string, (state: S, ...args: never[]) => unknown>;

export interface StateOptions<S, C> {
  /** A new Cell's state: a plain object, and the same each time. The key is empty if the tasklet is unkeyed. */
  initial: (key: string) => S;
  changes: C & Changes<NoInfer<S>>;
  /** The state for a seed. By default, the seed's fields replace those of the initial state. */
  fromJson?: (data: unknown, key: string) => NoInfer<S>;
}

type Captured<A> = { [K in keyof A]: A[K] | Frozen<A[K]> };

/** What a handler gets: the read-only fields, and a method for each change. Undefined if there is no state. */
export type State<S, C> = [S] extends [never]
  ? undefined
  : Frozen<S> & {
      readonly [K in keyof C]: C[K] extends (state: never, ...args: infer A) => infer R
        ? (...args: Captured<A>) => Frozen<R>
        : never;
    };
