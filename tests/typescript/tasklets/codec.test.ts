import { deepStrictEqual } from "node:assert";
import { expect, test } from "vitest";
import { show } from "../../../sdk/typescript/state/codec.js";
import { completed } from "../../../sdk/typescript/state/snapshots.js";
import { cell, refusal } from "./cell.js";

const box = () =>
  cell(() => ({ held: null as unknown }), {
    put(state, value: unknown) {
      state.held = value;
    },
    made(state, maker: string) {
      state.held = { parts: [UNFIT[maker]?.()] };
    },
  });

const UNFIT: Record<string, () => unknown> = {
  "is a URL": () => new URL("http://localhost"),
  "is a function": () => () => 1,
  "is a symbol": () => Symbol(),
  "is a Buffer": () => Buffer.from("a"),
  "is a Promise. Await it": () => Promise.resolve(),
  "is a Float64Array": () => new Float64Array(1),
  "is a RegExp": () => /a/,
  "has a key or member that is not a primitive": () => new Set([new Date(0)]),
  "has a symbol as a key": () => ({ [Symbol()]: 1 }),
};

test.each<[string, unknown]>([
  ["numbers", [0, -0, 1e21, 2 ** 60, 0.1, Number.NaN, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY]],
  ["bigints", [0n, -(10n ** 40n)]],
  ["text", ["", "a\nb\u2028", "𝄞", "\ud800", '{"$":"Map"}']],
  ["nothing", { a: undefined, b: null, c: [undefined] }],
  ["a Date", new Date(1_700_000_000_123)],
  ["bytes", new Uint8Array([9, 0, 255, 7]).subarray(1, 3)],
  ["collections", new Map<unknown, unknown>().set(1, new Set([2n, "2", undefined])).set("1", new Map())],
  ["the codec's own keys", { $: "Map", v: [{ v: 1, $: { $: 1 } }] }],
  ["a field named __proto__", JSON.parse('{"__proto__": {"a": 1}, "constructor": 2}')],
  ["an object with no prototype", Object.assign(Object.create(null), { a: 1n })],
])("%s come back equal from the log and from a snapshot", (_, held) => {
  const { state, journal, fromLog, fromSnapshot } = box();
  state.put(held);
  for (const each of [journal.raw, fromLog(), fromSnapshot()]) deepStrictEqual(each, { held });
});

test.each(Object.keys(UNFIT))("a value that %s is refused, naming the field", (complaint) => {
  const { state, log, journal } = box();
  const given = { parts: [UNFIT[complaint]?.()] };
  expect(refusal(() => state.put(given))).toContain(`value.invalid: in the change put, args[0].parts[0] ${complaint}`);
  expect(refusal(() => state.made(complaint))).toContain(`value.invalid: state.held.parts[0] ${complaint}`);
  expect([log, journal.raw]).toEqual([[], { held: null }]);
});

test("a cycle, deep nesting and a huge change pass a limit", () => {
  const { state, log } = cell(() => ({ link: {} as { next?: unknown } }), {
    looped(state) {
      state.link.next = state.link;
    },
    given(_state, _value: unknown) {},
  });
  const deep = JSON.parse("[".repeat(129) + "]".repeat(129));
  for (const work of [() => state.looped(), () => state.given(deep), () => state.given("é".repeat(8 << 20))]) {
    expect(refusal(work)).toMatch(/^limit.exceeded/);
  }
  expect(log).toEqual([]);
});

test("a snapshot gains new fields, keeps removed ones removed, and refuses a field that the code has lost", () => {
  const initial = () => ({ count: 1, spare: 2 as number | undefined, limits: { low: 0 } });
  const { state, fromSnapshot } = cell(initial, {
    altered(state) {
      state.count = 5;
      Reflect.deleteProperty(state, "spare");
    },
  });
  state.altered();
  const newer = () => ({ ...initial(), limits: { low: 0, high: 9 }, seen: new Set() });
  deepStrictEqual(fromSnapshot(newer), { count: 5, limits: { low: 0, high: 9 }, seen: new Set() });
  const renamed = () => ({ total: 1, spare: 2, limits: {} });
  expect(refusal(() => fromSnapshot(renamed))).toMatch(/^state.unreadable: it has the field state.count,/);
});

test("a seed must fit the initial state", () => {
  const initial = { count: 0, seen: new Set(), last: null };
  expect(completed({ count: 2, last: "a" }, initial, "seed")).toEqual({ count: 2, seen: new Set(), last: "a" });
  expect(refusal(() => completed({ cuont: 2 }, initial, "seed"))).toContain("state.cuont");
  expect(refusal(() => completed({ seen: [] }, initial, "seed"))).toContain("state.seen is of type array, not Set");
  expect(refusal(() => completed(7, initial, "seed"))).toContain("not an object");
});

test("a state is shown as ordinary JSON", () => {
  const state = {
    m: new Map([[1, new Set([2n ** 64n])]]),
    d: new Date(0),
    b: new Uint8Array([1]),
    n: 0 / 0,
    u: undefined,
  };
  expect(show(state)).toBe('{"m":{"1":[18446744073709551616]},"d":"1970-01-01T00:00:00.000Z","b":"AQ==","n":"NaN"}');
});
