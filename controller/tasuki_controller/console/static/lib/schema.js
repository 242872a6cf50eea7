// Makes an example value from a JSON Schema.

import { Literal, parse, stringify } from "./json.js";

const FORMATS = {
  "date-time": () => new Date().toISOString().replace(/\.\d+/, ""),
  date: () => new Date().toISOString().slice(0, 10),
  time: () => "12:00:00",
  duration: () => "PT60S",
  decimal: () => "0",
  uuid: () => "00000000-0000-0000-0000-000000000000",
};

export const example = (text) => (text ? stringify(sample(parse(text))) : "{}");

function sample(schema, root = schema, within = []) {
  if (!(schema instanceof Map)) return new Literal("null");
  const inner = (part) => sample(part, root, within);
  const reference = schema.get("$ref");
  for (const name of ["default", "const"]) if (schema.has(name)) return schema.get(name);
  for (const name of ["examples", "enum"]) if (schema.get(name)?.length) return schema.get(name)[0];
  if (reference) {
    if (within.includes(reference) || within.length > 6) return new Literal("null");
    const target = reference.split("/").slice(1).reduce((at, name) => at?.get(name), root);
    return sample(target, root, [...within, reference]);
  }
  const choices = schema.get("anyOf") ?? schema.get("oneOf") ?? schema.get("allOf");
  if (choices) return inner(choices.find((choice) => choice.get?.("type") !== "null"));
  switch ([schema.get("type")].flat()[0]) {
    case "object":
      return new Map([...(schema.get("properties") ?? [])].map(([name, field]) => [name, inner(field)]));
    case "array":
      if (schema.has("prefixItems")) return schema.get("prefixItems").map(inner);
      return schema.has("items") ? [inner(schema.get("items"))].filter((item) => item.text !== "null") : [];
    case "string":
      return FORMATS[schema.get("format")]?.() ?? "";
    case "integer":
    case "number":
      return schema.get("minimum") ?? new Literal("0");
    case "boolean":
      return new Literal("false");
    case "null":
      return new Literal("null");
    default:
      return new Map();
  }
}
