/** Checked deep copies, in which no two places share an object. */

import { type Guard, guardOf, type Pending } from "./guard.js";
import { checkKey, type Fields, fieldNames, isPrimitive, kindOf, named, setField, unguarded, within } from "./kinds.js";
import type { Thawed } from "./types.js";

/** A deep copy that is free to alter, of a state or any part of one. */
export function copyOf<T>(value: T): Thawed<T> {
  try {
    return copy(value, 0) as Thawed<T>;
  } catch (error) {
    throw named(error, "value");
  }
}

export function copy(value: unknown, depth: number, pending?: Pending): unknown {
  if (isPrimitive(value)) return value;
  // A change may copy a part of the state in which it has just stored something.
  pending ??= (guardOf(value as object) as Guard | undefined)?.owner.pending;
  const source = resolved(value, pending);
  return fill(emptyLike(source, depth), source, depth, pending);
}

export function resolved(value: unknown, pending?: Pending): unknown {
  const raw = unguarded(value);
  return pending?.has(raw) ? resolved(pending.get(raw), pending) : raw;
}

export function emptyLike(source: unknown, depth: number): object {
  switch (kindOf(source, depth)) {
    case "array":
      return [];
    case "Map":
      return new Map();
    case "Set":
      return new Set();
    case "Date":
      return new Date(0);
    case "Uint8Array":
      return new Uint8Array((source as Uint8Array).length);
    default:
      return Object.getPrototypeOf(source) ? {} : Object.create(null);
  }
}

export function fill(empty: object, source: unknown, depth: number, pending?: Pending): object {
  const part = (key: unknown, value: unknown) => {
    try {
      return copy(value, depth + 1, pending);
    } catch (error) {
      throw within(error, key);
    }
  };
  if (Array.isArray(source)) for (let at = 0; at < source.length; at++) (empty as unknown[]).push(part(at, source[at]));
  else if (empty instanceof Map)
    for (const [key, value] of source as typeof empty) empty.set(checkKey(key), part(key, value));
  else if (empty instanceof Set) for (const member of source as typeof empty) empty.add(checkKey(member));
  else if (empty instanceof Date) empty.setTime((source as Date).getTime());
  else if (empty instanceof Uint8Array) empty.set(source as Uint8Array);
  else
    for (const name of fieldNames(source as Fields))
      setField(empty as Fields, name, part(name, (source as Fields)[name]));
  return empty;
}
