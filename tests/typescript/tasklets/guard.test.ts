import { deepStrictEqual } from "node:assert";
import { copyOf } from "tasuki";
import { expect, test } from "vitest";
import { write } from "../../../sdk/typescript/state/codec.js";
import { stringify } from "../../../sdk/typescript/values.js";
import { cell, refusal } from "./cell.js";

const initial = () => ({
  count: 0,
  items: [{ n: 3 }, { n: 1 }, { n: 2 }],
  lists: { a: [1] } as Record<string, number[]>,
  byName: new Map([["a", { n: 1 }]]),
  seen: new Set([1, 2]),
  at: new Date(1234),
  bytes: new Uint8Array([1, 2, 3]),
});
type Rich = ReturnType<typeof initial>;

/** Each with the place that it writes to in the initial state. None leaves an object in two places. */
const WRITES: [string, (state: Rich, n: number) => unknown][] = [
  ["state.count", (state) => state.count++],
  ["state.items", (state, n) => state.items.push({ n })],
  ["state.items", (state, n) => state.items.unshift({ n }, { n: -n })],
  ["state.items", (state) => state.items.shift()],
  ["state.items[2]", (state) => state.items.pop()],
  ["state.items", (state, n) => state.items.splice(n - 3, n % 3, { n })],
  ["state.items", (state, n) => state.items.splice(n + 2)],
  ["state.items", (state) => state.items.sort((a, b) => a.n - b.n)],
  ["state.items", (state) => state.items.reverse()],
  ["state.items", (state) => Reflect.set(state.items, "length", state.items.length >> 1)],
  ["state.items", (state, n) => Object.assign(state, { items: state.items.filter((item) => item.n !== n) })],
  ["state.items[0].n", (state, n) => state.items.map((item) => Object.assign(item, { n: (item.n + n) % 7 }))],
  ["state.items[0]", ({ items }) => items.length > 1 && Object.assign(items, [items[1], items[0]])],
  // biome-ignore lint/suspicious/noAssignInExpressions: the idiom is what is tested
  ["state.lists.k0", (state, n) => (state.lists[`k${n}`] ??= []).push(n)],
  ["state.lists.k0", (state, n) => delete state.lists[`k${n}`]],
  ["state.lists.a[0]", (state, n) => state.lists.a?.fill(n)],
  ["state.byName.k0", (state, n) => state.byName.set(`k${n}`, { n })],
  ["state.byName.k0", (state, n) => state.byName.delete(`k${n}`)],
  ["state.byName.a.n", (state) => [...state.byName.values()].map((each) => each.n++)],
  ["state.byName.a.n", (state) => state.byName.forEach((each) => void each.n--)],
  ["state.byName", (state, n) => n || state.byName.clear()],
  ["state.seen[0]", (state, n) => Object.assign(state, { seen: state.seen.add(n) })],
  ["state.seen[0]", (state, n) => state.seen.delete(n)],
  ["state.at", (state, n) => state.at.setUTCDate(n + 1)],
  ["state.at", (state, n) => Object.assign(state, { at: new Date(state.at.getTime() + n) })],
  ["state.bytes[0]", (state, n) => Reflect.set(state.bytes, n % 3, n)],
  ["state.bytes", (state, n) => state.bytes.reverse().set([n])],
];

test.each(WRITES)("a write to %s outside a change is refused", (place, alter) => {
  const { loose, journal } = cell(initial, {});
  expect(refusal(() => alter(loose, 0))).toContain(`state.mutated: ${place} was written outside a change`);
  deepStrictEqual(journal.raw, initial());
});

test("through any writes and failures, the state is what plain objects would hold, and what a restore gives", () => {
  let seed = 7;
  const random = (below: number) => {
    seed = (seed * 48271) % 2147483647;
    return seed % below;
  };
  const perform = (state: Rich, steps: readonly (readonly number[])[], fails: boolean) => {
    for (const [which = 0, n = 0] of steps) WRITES[which]?.[1](state, n);
    if (fails) throw new Error("after its writes");
  };
  for (let round = 0; round < 40; round++) {
    const { state, journal, log, fromLog, fromSnapshot } = cell(initial, { perform });
    let model = initial();
    for (let attempt = 0; attempt < 25; attempt++) {
      const [before, logged] = [structuredClone(model), log.length];
      for (let left = random(4); left > 0; left--) {
        const steps = Array.from({ length: 1 + random(5) }, () => [random(WRITES.length), random(6)]);
        if (random(4) === 0) expect(() => state.perform(steps, true)).toThrow("after its writes");
        else for (const each of [() => state.perform(steps, false), () => perform(model, steps, false)]) each();
      }
      if (random(3) === 0) {
        journal.rollBack();
        [model, log.length] = [before, logged];
      } else journal.accept();
      // As text, so that the order of keys counts.
      expect(write(journal.raw)).toBe(write(model));
      expect(state.at.getTime()).toBe(model.at.getTime());
    }
    expect([write(fromLog()), write(fromSnapshot())]).toEqual([write(model), write(model)]);
  }
});

test("arguments are captured at the call, and no two places share an object", () => {
  const { state, journal, fromLog } = cell(() => ({ a: { n: 0 }, b: { n: 0 } }), {
    put(state, value: { n: number }) {
      state.a = state.b = value;
      value.n += 1;
    },
    bump(state) {
      state.a.n += 10;
    },
  });
  const given = { n: 1 };
  state.put(given);
  expect(given.n).toBe(1);
  given.n = 50;
  state.bump();
  for (const each of [journal.raw, fromLog()]) expect(each).toEqual({ a: { n: 12 }, b: { n: 2 } });
});

test("a change sorts and copies what it has just stored", () => {
  const { state, journal } = cell(() => ({ pairs: [] as string[][], kept: { pairs: [] as string[][] } }), {
    added(state, name: string) {
      state.pairs.push([name]);
      state.pairs.sort();
      state.kept = copyOf({ pairs: state.pairs });
    },
  });
  for (const name of "bac") state.added(name);
  const pairs = [["a"], ["b"], ["c"]];
  expect(journal.raw).toEqual({ pairs, kept: { pairs } });
});

test("a change touches only what it writes", () => {
  const rows = Array.from({ length: 1000 }, (_, n) => ({ n }));
  const { state, journal } = cell(() => ({ rows }), {
    rotated: (state) => state.rows.push({ n: state.rows.shift()?.n ?? 0 }),
  });
  const before = [...(journal.raw.rows as object[])];
  state.rotated();
  expect((journal.raw.rows as object[])[0]).toBe(before[1]);
  journal.rollBack();
  expect((journal.raw.rows as object[]).every((row, at) => row === before[at])).toBe(true);
});

test("a state reads like the data that it holds", () => {
  const { state, loose } = cell(initial, { noop() {} });
  const { byName, seen, ...rest } = state;
  expect(stringify(rest)).toBe(stringify({ ...initial(), byName: undefined, seen: undefined }));
  expect([[...byName], [...seen], seen.size, new Date(loose.at)]).toEqual([
    [["a", { n: 1 }]],
    [1, 2],
    2,
    new Date(1234),
  ]);
  expect(state.items.indexOf(state.items[1] as { n: number })).toBe(1);
  const copy: Rich = copyOf(state);
  deepStrictEqual(copy, initial());
  copy.items.pop();
  expect(state.items).toHaveLength(3);
});

test("a key named __proto__ is data, and an array has no holes", () => {
  const { state, journal, fromSnapshot } = cell(() => ({ by: {} as Record<string, { n: number }>, list: [0] }), {
    counted(state, key: string) {
      state.by[key] ??= { n: 0 };
      state.by[key].n += 1;
      state.list[2] = 2;
    },
  });
  state.counted("__proto__");
  state.counted("__proto__");
  const expected = { by: JSON.parse('{"__proto__": {"n": 2}}'), list: [0, undefined, 2] };
  for (const each of [journal.raw, fromSnapshot()]) deepStrictEqual(each, expected);
});

test("a change is refused if it returns a promise, or comes after its handler", () => {
  const { state, journal } = cell(initial, { later: (state) => Promise.resolve(state.count++) });
  expect(refusal(() => state.later())).toMatch(/^handler.invalid/);
  journal.recorder = undefined;
  expect(refusal(() => state.later())).toMatch(/^ctx.expired/);
  expect(state.count).toBe(0);
});

test("a change that cannot be recorded is undone", () => {
  const { state, journal } = cell(initial, { counted: (state) => state.count++ });
  journal.recorder = { record: () => expect.unreachable("no room") };
  expect(() => state.counted()).toThrow("no room");
  expect(state.count).toBe(0);
});
