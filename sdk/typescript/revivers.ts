/** Turns decoded JSON into a `bigint`, a `Date` or bytes where a schema takes one, unless that would alter it. */

/** The parts of a JSON Schema that say where a value's parts are. */
export interface JsonSchema {
  type?: string | string[];
  const?: unknown;
  enum?: unknown[];
  $ref?: string;
  $defs?: Record<string, JsonSchema>;
  anyOf?: JsonSchema[];
  oneOf?: JsonSchema[];
  allOf?: JsonSchema[];
  properties?: Record<string, JsonSchema>;
  required?: string[];
  additionalProperties?: JsonSchema | boolean;
  prefixItems?: JsonSchema[];
  items?: JsonSchema | boolean;
  "x-javascript"?: keyof typeof NATIVE;
}

/** Leaves its argument as it is, and passes on what is not of the expected form, for the schema to refuse. */
export type Reviver = (data: unknown) => unknown;

export class Misfit {
  readonly message: string;
  readonly path: PropertyKey[] = [];

  constructor(message: string) {
    this.message = message;
  }
}

const DATE_TIME = /^((?:\d{4}|[+-]\d{6})-\d\d-(\d\d))T\d\d:\d\d:\d\d(?:\.\d{1,3}(\d*))?(Z|[+-]\d\d:\d\d)?$/;

const NATIVE = {
  bigint: (data: unknown) => (Number.isSafeInteger(data) ? BigInt(data as number) : data),
  Date(data: unknown) {
    const match = typeof data === "string" && DATE_TIME.exec(data);
    if (!match) return data;
    const [text, date = "", day, finer, offset] = match;
    if (!offset) throw new Misfit(`${text} has no time zone, so it is no instant. Send an aware datetime.`);
    if (Number(finer)) {
      throw new Misfit(
        "a Date holds only milliseconds. Round it before sending, keep the text with " +
          "z.iso.datetime({ offset: true }), or let z.coerce.date() cut it.",
      );
    }
    // `Date` takes the 30th of February for a day in March.
    return new Date(date).getUTCDate() === Number(day) ? new Date(text) : data;
  },
  Uint8Array(data: unknown) {
    if (typeof data !== "string") return data;
    const bytes = Buffer.from(data, "base64");
    // Pydantic writes the alphabet for URLs.
    if (bytes.toString("base64") !== data.replaceAll("-", "+").replaceAll("_", "/"))
      throw new Misfit("expected bytes, as a string of base64");
    return bytes;
  },
};

interface ZodType {
  _zod: { def: { type: string; coerce?: boolean; values?: unknown[] }; bag: { Class?: unknown } };
}

/** Describes the types that JSON lacks by the form in which they travel. */
export function markZodType({ zodSchema, jsonSchema }: { zodSchema: ZodType; jsonSchema: JsonSchema }): void {
  const { def, bag } = zodSchema._zod;
  const mark = (native: keyof typeof NATIVE, form: object) =>
    Object.assign(jsonSchema, form, def.coerce ? {} : { "x-javascript": native });
  if (def.type === "bigint" || def.values?.every((value) => typeof value === "bigint"))
    mark("bigint", { type: "integer" });
  if (def.type === "date") mark("Date", { type: "string", format: "date-time" });
  if (bag.Class === Uint8Array || bag.Class === Buffer)
    mark("Uint8Array", { type: "string", contentEncoding: "base64" });
}

/** Null if there is nothing to do, as for most schemas. */
export function reviverOf(root: JsonSchema): Reviver | null {
  const nameIn = (ref: string) => ref.replace("#/$defs/", "").replaceAll("~1", "/").replaceAll("~0", "~");
  const resolve = (ref: string) => (ref === "#" ? root : root.$defs?.[nameIn(ref)]) ?? {};
  const compiled = new Map<JsonSchema, Reviver | null>();

  function compile(schema: JsonSchema | boolean | undefined): Reviver | null {
    if (typeof schema !== "object") return null;
    if (!compiled.has(schema)) {
      // A recursive schema meets this while it is being compiled.
      compiled.set(schema, (data) => inTurn([compiled.get(schema) ?? null])?.(data) ?? data);
      compiled.set(schema, build(schema));
    }
    return compiled.get(schema) ?? null;
  }

  function build(schema: JsonSchema): Reviver | null {
    if (schema["x-javascript"]) return NATIVE[schema["x-javascript"]];
    if (schema.$ref) return compile(resolve(schema.$ref));
    if (schema.allOf) return inTurn(schema.allOf.map(compile));
    const members = schema.anyOf ?? schema.oneOf;
    if (members) {
      const revivers = members.map(compile);
      if (!revivers.some(Boolean)) return null;
      return (data) => revivers[members.findIndex((member) => mayFit(member, data))]?.(data) ?? data;
    }
    if (schema.type === "array") return ofArray((schema.prefixItems ?? []).map(compile), compile(schema.items));
    const fields = new Map(Object.entries(schema.properties ?? {}).map(([name, field]) => [name, compile(field)]));
    return ofObject(fields, compile(schema.additionalProperties), Boolean(schema.additionalProperties));
  }

  /** Picks the member of a union by JSON's types, required fields and tags. */
  function mayFit(schema: JsonSchema, data: unknown): boolean {
    if (schema.$ref) return mayFit(resolve(schema.$ref), data);
    const members = schema.anyOf ?? schema.oneOf;
    if (members) return members.some((member) => mayFit(member, data));
    if ("const" in schema || schema.enum) return (schema.enum ?? [schema.const]).includes(data);
    if (schema.type && ![schema.type].flat().some((type) => isOfType(type, data, schema))) return false;
    if (!isObject(data)) return true;
    const fields = Object.entries(schema.properties ?? {});
    return fields.every(([name, field]) =>
      Object.hasOwn(data, name) ? mayFit(field, data[name]) : !schema.required?.includes(name),
    );
  }

  return compile(root);
}

function isOfType(type: string, data: unknown, { "x-javascript": native }: JsonSchema): boolean {
  if (native === "Date") return typeof data === "string" && DATE_TIME.test(data);
  if (type === "integer") return Number.isInteger(data) || (typeof data === "bigint" && native === "bigint");
  return type === (data === null ? "null" : Array.isArray(data) ? "array" : typeof data);
}

function isObject(data: unknown): data is Record<string, unknown> {
  return typeof data === "object" && data !== null && !Array.isArray(data);
}

function inTurn(revivers: (Reviver | null)[]): Reviver | null {
  if (!revivers.some(Boolean)) return null;
  return (data) => revivers.reduce((revived, revive) => (revive ? revive(revived) : revived), data);
}

function ofArray(first: (Reviver | null)[], rest: Reviver | null): Reviver | null {
  if (!rest && !first.some(Boolean)) return null;
  return (data) =>
    Array.isArray(data) ? data.map((item, index) => at(index, index < first.length ? first[index] : rest, item)) : data;
}

function ofObject(fields: Map<string, Reviver | null>, rest: Reviver | null, isOpen: boolean): Reviver | null {
  const named = [...fields].filter(([, revive]) => revive);
  if (!isOpen && !named.length) return null;
  return (data) => {
    if (!isObject(data)) return data;
    if (isOpen && Object.hasOwn(data, "__proto__")) {
      throw new Misfit('it has the key "__proto__", which the schema would drop. Send a list of pairs instead.');
    }
    if (!rest && !named.length) return data;
    const revived = { ...data };
    for (const [name, revive] of named) if (Object.hasOwn(data, name)) revived[name] = at(name, revive, data[name]);
    if (rest) for (const name in data) if (!fields.has(name)) revived[name] = at(name, rest, data[name]);
    return revived;
  };
}

function at(step: PropertyKey, revive: Reviver | null | undefined, data: unknown): unknown {
  try {
    return revive ? revive(data) : data;
  } catch (error) {
    if (error instanceof Misfit) error.path.unshift(step);
    throw error;
  }
}
