// Reads users' JSON without rounding its numbers or reordering its fields.

/** A number, `true`, `false` or `null`, as it was written. Objects are Maps; arrays and strings are themselves. */
export class Literal {
  constructor(text) {
    this.text = text;
  }
}

/** Throws on what is not JSON. */
export function parse(text) {
  JSON.parse(text);
  const token = /["[\]{}]|[^\s"[\]{},:]+/g;
  const next = () => token.exec(text)[0];

  function string() {
    const start = token.lastIndex - 1;
    let end = start + 1;
    while (text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
    token.lastIndex = end + 1;
    return JSON.parse(text.slice(start, end + 1));
  }

  function value(first) {
    if (first === '"') return string();
    if (first === "[") {
      const items = [];
      for (let each = next(); each !== "]"; each = next()) items.push(value(each));
      return items;
    }
    if (first !== "{") return new Literal(first);
    const fields = new Map();
    while (next() !== "}") fields.set(string(), value(next()));
    return fields;
  }

  return value(next());
}

/** A client may have sent anything, so what is not JSON is a string. */
export function parseLeniently(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

const USERS_FIELDS = new Set(["input", "outputs", "checkpoint", "result", "data"]);

/** A run or a task as plain objects, but for the fields that hold users' values. */
export function parseRecord(text) {
  const plain = (value) => {
    if (value instanceof Literal) return JSON.parse(value.text);
    if (Array.isArray(value)) return value.map(plain);
    if (!(value instanceof Map)) return value;
    return Object.fromEntries([...value].map(([name, field]) => [name, USERS_FIELDS.has(name) ? field : plain(field)]));
  };
  return plain(parse(text));
}

/** Yields `[sort, text]` pairs. With a `margin` of null they make one line. */
export function* tokens(value, margin = "\n") {
  if (value instanceof Literal) return yield [/\d/.test(value.text) ? "number" : "word", value.text];
  if (typeof value === "string") return yield ["string", JSON.stringify(value)];
  const isObject = value instanceof Map;
  const inner = margin && `${margin}  `;
  let count = 0;
  yield ["", isObject ? "{" : "["];
  for (const [name, item] of value.entries()) {
    yield ["", count++ ? `,${inner ?? " "}` : (inner ?? "")];
    if (isObject) yield* [["name", JSON.stringify(name)], ["", ": "]];
    yield* tokens(item, inner);
  }
  yield ["", `${(count && margin) || ""}${isObject ? "}" : "]"}`];
}

export const stringify = (value) => Array.from(tokens(value), ([, text]) => text).join("");

export const isNull = (value) => value === undefined || value.text === "null";
