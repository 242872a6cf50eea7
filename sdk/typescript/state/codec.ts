/** The stored form of states and changes: JSON, with `{"$": tag, "v": ...}` for all that JSON lacks. */

import { stringify } from "../values.js";
import { checkKey, type Fields, fieldNames, kindOf, setField, unguarded, within } from "./kinds.js";

export const CODEC = "typescript-json/1";

const tagged = (tag: string, text: string) => `{"$":"${tag}","v":${text}}`;

/** One line of text. Throws `Misfit`. */
export function write(given: unknown, depth = 0): string {
  switch (typeof given) {
    case "number":
      if (Object.is(given, -0)) return "-0";
      return Number.isFinite(given) ? `${given}` : tagged("number", `"${given}"`);
    case "string":
    case "boolean":
      return JSON.stringify(given);
    case "bigint":
      return tagged("bigint", `"${given}"`);
    case "undefined":
      return tagged("undefined", "null");
  }
  const value = unguarded(given);
  const part = (key: unknown, item: unknown) => {
    try {
      return write(item, depth + 1);
    } catch (error) {
      throw within(error, key);
    }
  };
  const entry = ([key, item]: [unknown, unknown]) => `[${write(checkKey(key))},${part(key, item)}]`;
  switch (kindOf(value, depth)) {
    case "primitive":
      return "null";
    case "array":
      return `[${Array.from(value as unknown[], (item, at) => part(at, item))}]`;
    case "Map":
      return tagged("Map", `[${Array.from(value as Map<unknown, unknown>, entry)}]`);
    case "Set":
      return tagged("Set", `[${Array.from(value as Set<unknown>, (member) => write(checkKey(member)))}]`);
    case "Date":
      return tagged("Date", write((value as Date).getTime()));
    case "Uint8Array":
      return tagged("Uint8Array", `"${Buffer.from(value as Uint8Array).toString("base64")}"`);
    case "object": {
      const fields = value as Fields;
      const names = fieldNames(fields);
      const isBare = !Object.getPrototypeOf(fields);
      if (!(isBare || "$" in fields)) return `{${names.map((name) => `${write(name)}:${part(name, fields[name])}`)}}`;
      return tagged(isBare ? "bare" : "object", `[${names.map((name) => entry([name, fields[name]]))}]`);
    }
  }
}

export function read(text: string): unknown {
  const data: unknown = JSON.parse(text);
  return text.includes('{"$":') ? revive(data) : data;
}

function revive(data: unknown): unknown {
  if (typeof data !== "object" || data === null) return data;
  if (Array.isArray(data)) return data.map(revive);
  const fields = data as Fields;
  if ("$" in fields) return untag(fields.$, revive(fields.v));
  for (const name of Object.keys(fields)) setField(fields, name, revive(fields[name]));
  return fields;
}

function untag(tag: unknown, content: unknown): unknown {
  switch (tag) {
    case "number":
      return Number(content);
    case "bigint":
      return BigInt(content as string);
    case "undefined":
      return undefined;
    case "Map":
      return new Map(content as [unknown, unknown][]);
    case "Set":
      return new Set(content as unknown[]);
    case "Date":
      return new Date(content as number);
    case "Uint8Array":
      return new Uint8Array(Buffer.from(content as string, "base64"));
    case "object":
      return Object.fromEntries(content as [string, unknown][]);
    case "bare":
      return Object.setPrototypeOf(untag("object", content), null);
  }
  throw new Error(`the tag ${JSON.stringify(tag)} is not part of ${CODEC}`);
}

/** Ordinary JSON, for people and for clients in any language. It is never read back. */
export function show(value: unknown): string {
  const object = (entries: [unknown, unknown][]) =>
    `{${entries.map(([key, item]) => `${show(String(key))}:${show(item)}`)}}`;
  if (typeof value === "bigint") return `${value}`;
  if (typeof value === "number" && !Number.isFinite(value)) return `"${value}"`;
  if (typeof value === "number") return stringify(value);
  if (typeof value === "string") return JSON.stringify(value.toWellFormed());
  if (typeof value !== "object" || value === null || value instanceof Date) return JSON.stringify(value ?? null);
  if (Array.isArray(value) || value instanceof Set) return `[${Array.from(value, show)}]`;
  if (value instanceof Map) return object([...value]);
  if (value instanceof Uint8Array) return `"${Buffer.from(value).toString("base64")}"`;
  return object(Object.entries(value).filter(([, item]) => item !== undefined));
}
