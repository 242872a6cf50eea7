/** `npm run lint` checks the types here: each `@ts-expect-error` fails it if its line compiles. */

import { app, type Ctx, flow, Next, remote, steps, task, tasklet } from "tasuki";
import { expect, expectTypeOf, test } from "vitest";
import { z } from "zod";
import { refusal } from "./cell.js";

const Order = z.object({ sku: z.string(), at: z.coerce.date() });
const ship = task({
  name: "ship",
  input: z.object({ sku: z.string() }),
  checkpoints: { Begin: z.object({}) },
  initial: () => ({ _tag: "Begin" }),
  phases: { Begin: () => Next.complete() },
});

const stock = tasklet({
  name: "stock",
  keyBy: "sku",
  input: Order,
  output: z.object({ left: z.number() }),
  payload: z.string(),
  state: {
    initial: (key) => ({ key, left: 0, held: new Map<string, number[]>(), at: new Date(0) }),
    changes: {
      taken(state, count: number, note = "") {
        state.held.set(note, [count]);
        state.left -= count;
        return state.left;
      },
      replaced(state, counts: number[], at: Date) {
        state.held.set("", counts);
        state.at = at;
      },
    },
  },
  eventTime: (input) => input.at,
  run(input, state, ctx) {
    expectTypeOf(input).toEqualTypeOf<{ sku: string; at: Date }>();
    expectTypeOf(state.taken(1, "note")).toEqualTypeOf<number>();
    state.replaced(state.held.get("") ?? [], state.at);
    ctx.emit({ left: state.left });
    ctx.setTimer("check", { afterMs: 1, payload: "" });
    ctx.startTask(ship, { sku: input.sku });
    // @ts-expect-error: a field is read-only
    state.left = 1;
    // @ts-expect-error: at any depth
    state.held.get("")?.push(1);
    // @ts-expect-error: a Map too
    state.held.clear();
    // @ts-expect-error: and a Date
    state.at.setTime(0);
    // @ts-expect-error: a change's argument
    state.taken("1");
    // @ts-expect-error: no such change
    state.given(1);
    // @ts-expect-error: not the output's type
    ctx.emit({ left: "none" });
    // @ts-expect-error: the payload cannot be null
    ctx.setTimer("check", { afterMs: 1 });
    // @ts-expect-error: two times
    ctx.setTimer("check", { afterMs: 1, at: 1, payload: "" });
    // @ts-expect-error: not the task's input
    ctx.startTask(ship, { sku: 1 });
    const { skip } = ctx;
    // @ts-expect-error: it needs its `this`
    skip();
  },
  onTimer: (firing) => expectTypeOf(firing.payload).toEqualTypeOf<string>(),
  compensate: (outputs) => expectTypeOf(outputs).toEqualTypeOf<{ left: number }[]>(),
});

const plain = tasklet({
  name: "plain",
  run(input, state) {
    expectTypeOf(input).toBeUnknown();
    expectTypeOf(state).toBeUndefined();
  },
});

const Skus = z.object({ skus: z.array(z.string()) });
type Skus = z.infer<typeof Skus>;
const remind = (ctx: Ctx<unknown, unknown, Skus>) => ctx.setTimer("remind", { afterMs: 1, payload: { skus: [] } });
const announce = (ctx: Ctx<unknown, Skus, Skus>) => ctx.emit({ skus: [] });

tasklet({
  name: "helped",
  payload: Skus,
  state: { initial: (): Skus => ({ skus: [] }), changes: {} },
  run(_input, { skus }, ctx) {
    remind(ctx);
    ctx.setTimer("again", { afterMs: 1, payload: { skus } });
  },
  onTimer: (_firing, _state, ctx) => remind(ctx),
});

tasklet({
  name: "announced",
  output: Skus,
  payload: Skus,
  state: { initial: (): Skus => ({ skus: [] }), changes: {} },
  run(_input, { skus }, ctx) {
    announce(ctx);
    ctx.emit({ skus });
  },
});

// @ts-expect-error: no such field
tasklet({ name: "odd", input: Order, keyBy: "skew", run() {} });

test("an app registers each tasklet once, wherever it is placed", () => {
  const relay = flow({ name: "orders", version: 2 });
  const first = relay.add(plain);
  const other = relay.add(remote("audit"), { after: first.port("big") });
  relay.output("all", relay.add(plain, { after: [first, other], name: "again" }), { retentionSeconds: 5 });
  const { hello } = app(relay, steps("saga", stock, plain), ship, stock).describe("host", 7);
  expect(hello).toMatchObject({
    tasklets: [
      { name: "plain", stateCodec: "" },
      { keyBy: ["sku"], stateCodec: "typescript-json/1", eventTime: true },
    ],
    kinds: [{ name: "ship", slots: 7 }],
    relays: [
      { version: 2, outputs: [{ name: "all", after: [{ node: "again", port: "out" }], retentionSeconds: 5 }] },
      { steps: true, outputs: [{ name: "out", after: [{ node: "plain" }] }] },
    ],
  });
  expect(hello.relays[0]?.nodes.map((node) => [node.handler, ...node.after.map(({ port }) => port)])).toEqual([
    [0],
    [undefined, "big"],
    [0, "out", "out"],
  ]);
});

const withOptions = (options: object) => () => tasklet({ name: "t", run() {}, ...options });

test.each([
  ["no option 'key_by'", withOptions({ key_by: "sku" })],
  ["maxCells is 1.5", withOptions({ maxCells: 1.5 })],
  ["attempts is -1", withOptions({ retry: { attempts: -1 } })],
  ["cellKeys is", withOptions({ cellKeys: [2 ** 60] })],
  ["not yield", withOptions({ *run() {} })],
  ["not async", withOptions({ state: { initial: () => ({}), changes: { async late() {} } } })],
  ["no option 'deadlineSeconds'", () => flow({ name: "f", deadlineSeconds: 1 } as never)],
  ["tasklet() or remote()", () => flow("f", ship as never)],
  ["this relay's add()", () => flow("f").output("out", flow("g").add(plain))],
  ["separate arguments", () => app([flow("f")] as never)],
])("plain JavaScript is told: %s", (complaint, define) => {
  expect(refusal(define)).toMatch(/^topology.invalid_setting/);
  expect(refusal(define)).toContain(complaint);
});
