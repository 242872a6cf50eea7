import { runInNewContext } from "node:vm";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { resolveTarget } from "../../proto/typescript/targets.js";
import { jsonSchemaOf, type Schema, validate } from "../../sdk/typescript/schemas.js";
import { decode, encode, parse, stringify } from "../../sdk/typescript/values.js";

const nested = (depth: number) => JSON.parse(`${"[".repeat(depth)}${"]".repeat(depth)}`);
const refusal = (code: string, words: string) =>
  expect.objectContaining({ code, message: expect.stringContaining(words) });

describe("JSON", () => {
  test("random values come back equal", () => {
    let seed = 1;
    const below = (count: number) => {
      seed = (seed * 48271) % 2147483647;
      return seed % count;
    };
    const pieces = ['"', "\\", "\\ud800", "😀", "9007199254740993", ":", ",", "1e999", " ", "[", "\n", "__proto__"];
    const text = () => Array.from({ length: below(5) }, () => pieces[below(pieces.length)]).join("");
    const scalars = [
      text,
      () => [null, true, Number.MAX_SAFE_INTEGER, 2 ** 53, -Number.MAX_VALUE, 5e-324][below(6)],
      () => (below(2001) - 1000) * 10 ** (below(60) - 30),
      () => (2n ** BigInt(53 + below(40)) + BigInt(below(3))) * (below(2) ? 1n : -1n),
    ];
    const value = (room: number): unknown => {
      const kind = below(room ? 6 : 4);
      if (kind < 4) return scalars[kind]?.();
      const parts = Array.from({ length: below(4) }, () => value(room - 1));
      return kind === 4 ? parts : Object.fromEntries(parts.map((part) => [text(), part]));
    };
    for (let round = 0; round < 2000; round++) {
      const each = value(3);
      expect(decode(encode(each))).toEqual(each);
    }
  });

  test.each([
    [{ a: undefined, b: -0 }, '{"b":0}'],
    [Object.assign(Object.create(null), { a: 1 }), '{"a":1}'],
    [runInNewContext("({ a: [1] })"), '{"a":[1]}'],
    [[new URL("http://localhost/"), 1n], '["http://localhost/",1]'],
    [Buffer.from("abcd").subarray(1), '"YmNk"'],
    [nested(128), JSON.stringify(nested(128))],
  ])("what has a JSON form is written: %#", (value, text) => {
    expect(stringify(value)).toBe(text);
  });

  const cycle: unknown[] = [];
  cycle.push(cycle);

  test.each([
    [undefined, "value.invalid", "the value is undefined"],
    [{ "a b": [0, -Infinity] }, "value.invalid", 'at ["a b"][1] is -Infinity'],
    [{ "\udc00": 1 }, "value.invalid", "lone surrogate"],
    [{ when: new Date(Number.NaN) }, "value.invalid", ".when is an invalid Date"],
    [{ run() {} }, "value.invalid", ".run is a function"],
    [[Promise.resolve()], "value.invalid", "[0] is a Promise. Await it"],
    [[new Float32Array(1)], "value.invalid", "instance of Float32Array"],
    [nested(129), "limit.exceeded", "128 levels"],
    [cycle, "limit.exceeded", "128 levels"],
  ])("what has none is refused: %#", (value, code, words) => {
    expect(() => encode(value)).toThrow(refusal(code, words));
  });

  test("size is counted in bytes", () => {
    expect(encode("日本", "it", 8)).toHaveLength(8);
    expect(() => encode("日本語", "it", 8)).toThrow(refusal("limit.exceeded", "11 bytes"));
  });

  test("a number too large for a double is not read as Infinity", () => {
    expect(() => parse('{"a": 1.5E+999}')).toThrow(refusal("value.invalid", "out of range"));
    expect(parse(" [\n12345678901234567890\t, 12345678901234567890.0]")).toEqual([
      12345678901234567890n,
      12345678901234567000,
    ]);
  });
});

describe("schemas", () => {
  const when = new Date("2026-03-01T09:30:00.250Z");
  const Tree = z.object({
    size: z.bigint(),
    get children() {
      return z.array(Tree);
    },
  });

  test.each<[Schema, unknown]>([
    [
      z.object({ a: z.date().optional(), b: z.int64().nullable(), c: z.bigint().default(1n) }),
      { a: when, b: 2n, c: 3n },
    ],
    [z.tuple([z.string(), z.date()], z.bigint()), [when.toISOString(), when, 1n]],
    [z.record(z.string(), z.instanceof(Uint8Array)), { a: Buffer.from([1]) }],
    [z.array(z.union([z.date(), z.string(), z.bigint(), z.number()])), [when, "text", 1n, 1.5]],
    [z.union([z.object({ a: z.number(), b: z.null() }), z.object({ a: z.bigint() })]), { a: 1n }],
    [z.intersection(z.object({ a: z.date() }), z.object({ b: z.bigint() })), { a: when, b: 1n }],
    [z.literal(5n), 5n],
    [Tree, { size: 1n, children: [{ size: 2n, children: [] }] }],
  ])("a bigint, a Date and bytes are read wherever they are: %#", (schema, value) => {
    const data = decode(encode(value));
    expect(validate(schema, data, "it")).toEqual(value);
    expect(data).toEqual(decode(encode(value)));
  });

  test.each<[Schema, unknown, string]>([
    [z.object({ a: z.array(z.date()) }), { a: ["2026-03-01T09:30:00"] }, "it at .a[0] does not fit"],
    [z.date(), "2026-02-30T00:00:00Z", "expected date"],
    [z.date(), 0, "expected date"],
    [z.bigint(), 1e20, "expected bigint"],
    [z.instanceof(Uint8Array), "not base64", "base64"],
    [z.looseObject({}), JSON.parse('{"__proto__": 1}'), "__proto__"],
    [z.string().refine(async () => true), "", "asynchronous"],
  ])("nothing is altered to make it fit: %#", (schema, data, words) => {
    expect(() => validate(schema, data, "it")).toThrow(refusal("value.invalid", words));
  });

  test("bytes are read from either alphabet of base64", () => {
    expect(validate(z.instanceof(Uint8Array), "___-AQ==", "it")).toEqual(Buffer.from([255, 255, 254, 1]));
  });

  test("coercion that the schema asks for is done", () => {
    expect(validate(z.coerce.date(), "2026-03-01T09:30:00.250999Z", "it")).toEqual(when);
  });

  test("a library with no JSON Schema is enough", () => {
    const schema: Schema = { "~standard": { version: 1, vendor: "other", validate: (value) => ({ value }) } };
    expect([validate(schema, 1, "it"), jsonSchemaOf(schema)]).toEqual([1, ""]);
    expect(JSON.parse(jsonSchemaOf(z.bigint())).type).toBe("integer");
  });
});

test("only an address spelt as loopback is reached without TLS", () => {
  const usesTls = (host: string) => Boolean(resolveTarget({ controller: `${host}:1`, ca: "" }).at(`${host}:1`)?.tls);
  expect(["127.0.0.1", "127.9.9.9", "LocalHost", "[::1]"].filter(usesTls)).toEqual([]);
  const others = ["0.0.0.0", "192.0.2.1", "127.0.0.1.example", "localhost.example", "127.1", "0177.0.0.1", "[::]"];
  expect(others.filter(usesTls)).toEqual(others);
});

test("an address from a map can switch TLS on, but not off", () => {
  const [near, far] = ["127.0.0.1:1, localhost:2,", "127.0.0.1:1,a:1"].map((controller) =>
    resolveTarget({ controller, ca: "" }),
  );
  const learnt = [near?.at("127.0.0.1:3"), near?.at("b:1"), far?.at("127.0.0.1:1"), far?.at("127.0.0.1:3")];
  expect(learnt.map((endpoint) => Boolean(endpoint?.tls))).toEqual([false, true, true, true]);
});
