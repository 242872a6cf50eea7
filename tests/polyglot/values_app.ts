/** The TypeScript nodes and task of test_values.py. */

import { inspect } from "node:util";
import { app, Next, task, tasklet } from "tasuki";
import { z } from "zod";

const TYPES = {
  any: z.unknown(),
  number: z.number(),
  bigint: z.bigint(),
  date: z.date(),
  dateText: z.iso.datetime({ offset: true, local: true }),
  bytes: z.instanceof(Uint8Array),
  record: z.record(z.string(), z.number()),
  nullable: z.object({ a: z.null() }),
  optional: z.object({ a: z.number().optional() }),
};
const [first, ...rest] = Object.entries(TYPES).map(([type, value]) => z.object({ type: z.literal(type), value }));
const Sample = z.discriminatedUnion("type", [first as NonNullable<typeof first>, ...rest]);

const shown = (value: unknown) => inspect(value, { depth: 1, breakLength: 200 });
const once = { attempts: 1 };

const look = tasklet({
  name: "look",
  input: Sample,
  run: ({ value }, _, ctx) => ctx.emit({ seen: shown(value), value }),
});

const carry = task({
  name: "carry",
  input: Sample,
  checkpoints: { Take: z.object({}), Give: z.object({ sample: Sample }) },
  initial: () => ({ _tag: "Take" }),
  phases: {
    Take: ({ input }) => Next.goto({ _tag: "Give", sample: input }),
    Give: ({ checkpoint: { sample } }) => Next.complete({ seen: shown(sample.value), value: sample.value }),
  },
});

const MADE: Record<string, unknown> = {
  bigint: 2n ** 64n + 1n,
  largeNumber: 2 ** 60,
  date: new Date("2026-03-01T09:30:00.250Z"),
  bytes: new Uint8Array([0, 255]),
  absent: { a: undefined, b: null },
  nan: { a: [Number.NaN] },
  hole: [undefined],
  surrogate: { text: "😀".slice(0, 1) },
  map: new Map([["a", 1]]),
  set: new Set([1]),
  deep: JSON.parse(`${"[".repeat(128)}${"]".repeat(128)}`),
  large: "é".repeat(2 ** 23),
};

const make = tasklet({
  name: "make",
  input: z.string(),
  retry: once,
  run: (name, _, ctx) => ctx.emit({ name, value: MADE[name] }),
});

const Keyed = z.object({ key: z.union([z.string(), z.bigint()]), keys: z.array(z.string()) });

const keyedBy = (name: string, rule: { keyBy: "key" } | { cellsFor(input: z.output<typeof Keyed>): string | bigint }) =>
  tasklet({
    name,
    input: Keyed,
    ...rule,
    run: ({ key, keys }, _, ctx) => ctx.emit({ key, keys: [...keys, ctx.key] }),
  });

export default app(
  look,
  carry,
  make,
  keyedBy("by-field", { keyBy: "key" }),
  keyedBy("by-function", { cellsFor: ({ key }) => key }),
);
