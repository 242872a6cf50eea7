/** Types as Standard Schemas: checking decoded JSON against one, and describing it to the controller. */

import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { TasukiError } from "../../proto/typescript/errors.js";
import { type JsonSchema, Misfit, markZodType, type Reviver, reviverOf } from "./revivers.js";
import { placeIn } from "./values.js";

/** A schema of Zod, Valibot, ArkType or any other library that implements Standard Schema. */
export type Schema<In = unknown, Out = In> = StandardSchemaV1<In, Out>;
/** What a handler gets. */
export type OutputOf<S extends Schema> = StandardSchemaV1.InferOutput<S>;

const SHOWN_ISSUES = 5;

const revivers = new WeakMap<Schema, Reviver | null>();

/** Reads `data`, which `decode` gave, as the schema's type. Throws a `TasukiError` with `code` that names the field. */
export function validate<S extends Schema>(
  schema: S,
  data: unknown,
  thing: string,
  code = "value.invalid",
): OutputOf<S> {
  let revive = revivers.get(schema);
  if (revive === undefined) {
    if (!isSchema(schema)) {
      throw new TasukiError("handler.invalid", `the schema of ${thing} is no Standard Schema, such as z.object({}).`);
    }
    revive = reviverOf(describe(schema) ?? {});
    revivers.set(schema, revive);
  }
  let result: StandardSchemaV1.Result<unknown> | Promise<unknown>;
  try {
    result = schema["~standard"].validate(revive ? revive(data) : data);
  } catch (error) {
    if (!(error instanceof Misfit)) throw error;
    result = { issues: [error] };
  }
  if (result instanceof Promise) {
    result.catch(() => {});
    throw new TasukiError(code, `the schema of ${thing} is asynchronous, or threw. Do such checks in the handler.`);
  }
  if (!result.issues) return result.value;
  const complaints = result.issues.slice(0, SHOWN_ISSUES).map(({ path = [], message }) => {
    const steps = Array.from(path, (step) => (typeof step === "object" ? step.key : step));
    return `${placeIn(thing, steps)} does not fit its type: ${message}`;
  });
  throw new TasukiError(code, complaints.join("; "));
}

export function isSchema(value: unknown): value is Schema {
  return typeof (value as Partial<Schema> | undefined)?.["~standard"]?.validate === "function";
}

/** The JSON Schema of what a sender gives. Empty if there is no schema, or its library cannot say. */
export function jsonSchemaOf(schema: Schema | undefined): string {
  const described = schema && describe(schema);
  return described ? JSON.stringify(described) : "";
}

function describe(schema: Schema): JsonSchema | undefined {
  const { jsonSchema, vendor } = schema["~standard"] as Partial<StandardJSONSchemaV1.Props>;
  const libraryOptions = vendor === "zod" ? { unrepresentable: "any", override: markZodType } : {};
  try {
    return jsonSchema?.input({ target: "draft-2020-12", libraryOptions });
  } catch {
    // The standard has a library throw for a type that JSON Schema lacks.
    return undefined;
  }
}
