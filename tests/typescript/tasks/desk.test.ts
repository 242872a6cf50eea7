/** The desk against a scripted controller, for what a real one does only by chance, slowly, or with huge values. */

import { setImmediate as turn } from "node:timers/promises";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { context, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { InMemorySpanExporter, SimpleSpanProcessor, TracerProvider } from "@opentelemetry/sdk-trace";
import { Next, type RunningTask, task } from "tasuki";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { Desk } from "../../../host/typescript/tasks/desk.js";
import { AttachResponseSchema } from "../../../proto/typescript/v1/host_pb.js";
import { NextKind, type TaskOp, TaskOpKind, Verdict } from "../../../proto/typescript/v1/task_pb.js";
import type { Commit, Returned } from "../../../sdk/typescript/tasks/running.js";
import { decode, encode } from "../../../sdk/typescript/values.js";

type Count = { _tag: "Count"; n: number };
const TRACEPARENT = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;

function deskOf(Count: (task: RunningTask<unknown, Count, Count, unknown>) => Returned<Commit<Count, unknown>>) {
  const checkpoints = { Count: z.strictObject({ n: z.number() }) };
  const wake = vi.fn();
  const desk = new Desk(
    [task({ name: "t", checkpoints, initial: () => ({ _tag: "Count", n: 0 }), phases: { Count } })],
    wake,
  );
  const tell = async (response: MessageInitShape<typeof AttachResponseSchema>) => {
    desk.receive(create(AttachResponseSchema, response), "store");
    await turn();
    return desk.take();
  };
  const reply = (op: TaskOp | undefined, verdict: Verdict, more = {}) =>
    tell({ taskReplies: [{ lease: op?.lease, serial: op?.serial, verdict, ...more }] });
  return { desk, wake, tell, reply };
}

const order = (more = {}) => ({ lease: 1n, id: "t-1", version: 1, input: encode(null), ...more });
const never = () => new Promise<never>(() => {});

afterEach(() => void vi.useRealTimers());

test("a quick first phase carries its checkpoint, and a slow one's is stored alone", async () => {
  const { tell } = deskOf((task) => (task.input ? never() : Next.complete(1)));
  const ops = await tell({ reserves: [order(), order({ lease: 2n, input: encode(true) })] });
  expect(ops.map((op) => [op.lease, op.kind, decode(op.adoptedCheckpoint)])).toEqual([
    [1n, TaskOpKind.COMMIT, { _tag: "Count", n: 0 }],
    [2n, TaskOpKind.ADOPT, { _tag: "Count", n: 0 }],
  ]);
});

test("the parts of a reservation are joined in order", async () => {
  const { tell } = deskOf((task) => Next.complete([task.results.map((each) => each.result), [...task.memos]]));
  const part = (n: number) => ({
    outcomes: [encode({ id: `c${n}`, status: "completed", result: n })],
    memos: [{ name: `m${n}`, value: encode(n) }],
  });
  expect(await tell({ reserves: [1, 2].map((n) => ({ lease: 1n, more: true, ...part(n) })) })).toEqual([]);
  const [op] = await tell({ reserves: [order(part(3))] });
  expect(op && decode(op.value)).toEqual([[1, 2, 3], [1, 2, 3].map((n) => [`m${n}`, n])]);
});

test("large ops are spread over messages", async () => {
  const { desk, wake, tell } = deskOf(() => Next.complete("x".repeat(1_500_000)));
  expect(await tell({ reserves: [order(), order({ lease: 2n })] })).toHaveLength(1);
  expect(desk.take()).toHaveLength(1);
  expect(wake).toHaveBeenCalled();
  expect(desk.take()).toEqual([]);
});

test("a commit past its limit is refused before it is sent", async () => {
  const { tell } = deskOf(() => (tx) => {
    for (let count = 0; count < 31; count++) tx.append("large", "x".repeat(2 ** 24 - 2));
    // These pass it in bytes, and would not in characters.
    for (let count = 0; count < 17_000; count++) tx.append("é".repeat(500));
  });
  expect(await tell({ reserves: [order()] })).toMatchObject([{ final: true, error: { code: "limit.exceeded" } }]);
}, 60_000);

test("a commit of too many items is refused before it is sent", async () => {
  const { tell } = deskOf(() => (tx) => {
    for (let count = 0; count <= 2 ** 20; count++) tx.delete("name");
  });
  const error = { code: "limit.exceeded", message: expect.stringContaining("1,048,577 items") };
  expect(await tell({ reserves: [order()] })).toMatchObject([{ final: true, error }]);
}, 60_000);

test("in a drain, a phase finishes and no other begins", async () => {
  const entered: number[] = [];
  const { desk, tell, reply } = deskOf(async (task) => {
    entered.push(task.checkpoint.n);
    await task.commit(Next.goto({ _tag: "Count", n: 1 }));
  });
  const [commit] = await tell({ reserves: [order()] });
  desk.drain();
  const bare = { kind: TaskOpKind.COMMIT, next: NextKind.UNSPECIFIED, last: true };
  expect(await tell({ reserves: [order({ lease: 2n })] })).toMatchObject([{ lease: 2n, ...bare }]);
  const ops = await reply(commit, Verdict.PROGRESSED);
  expect([ops, desk.busy]).toMatchObject([[bare], true]);
  await reply(ops[0], Verdict.OVER);
  expect([entered, desk.busy]).toEqual([[0], false]);
});

test("a handler that ignores its signal is forgotten", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  const { desk, tell } = deskOf(never);
  await tell({ reserves: [order()] });
  expect([await tell({ cancels: [{ lease: 1n }] }), desk.busy]).toEqual([[], true]);
  vi.runAllTimers();
  expect([desk.take(), desk.busy]).toMatchObject([[{ last: true }], false]);
});

test("a commit function that throws on stale reads runs again", async () => {
  const { tell, reply } = deskOf(() => async (tx) => Next.complete(await tx.get("__proto__", z.number())));
  const [read] = await tell({ reserves: [order()] });
  const [check] = await reply(read, Verdict.DONE, { value: encode("stale"), version: 3n });
  expect([Object.entries(check?.effects?.reads ?? {}), check?.last]).toEqual([[["__proto__", 3n]], false]);
  const [again] = await reply(check, Verdict.CONFLICT);
  const [commit] = await reply(again, Verdict.DONE, { value: encode(7), version: 4n });
  expect(commit && decode(commit.value)).toBe(7);
});

test("with no tracer, acts carry the task's traceparent for its first hundred steps", async () => {
  const { tell } = deskOf(() => (tx) => tx.send("relay", 1));
  const reserves = [99n, 100n].map((step) => order({ lease: step, step, traceparent: TRACEPARENT }));
  expect((await tell({ reserves })).map((op) => op.effects?.acts[0]?.traceparent)).toEqual([TRACEPARENT, ""]);
});

test("each phase runs inside a span of its own, which its acts carry", async () => {
  const exporter = new InMemorySpanExporter();
  trace.setGlobalTracerProvider(new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] }));
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  onTestFinished(() => {
    trace.disable();
    context.disable();
  });
  const { tell, reply } = deskOf(async (task) => {
    await null;
    if (task.checkpoint.n) throw new Error("second");
    return (tx) => {
      tx.send("relay", trace.getActiveSpan()?.spanContext().spanId);
      return Next.goto({ _tag: "Count", n: 1 });
    };
  });
  const [commit] = await tell({ reserves: [order({ traceparent: TRACEPARENT })] });
  await reply(commit, Verdict.PROGRESSED);
  const spans = exporter.getFinishedSpans();
  const phase = { name: "phase t/Count", parentSpanContext: { spanId: "b".repeat(16) } };
  expect(spans).toMatchObject([
    { ...phase, attributes: { "tasuki.step": 0, "tasuki.idempotency_key": "store-k0-0" } },
    { ...phase, attributes: { "tasuki.step": 1, "error.type": "handler.failed" } },
  ]);
  const [act, spanId] = [commit?.effects?.acts[0], spans[0]?.spanContext().spanId];
  expect([act && decode(act.value), act?.traceparent]).toEqual([spanId, `00-${"a".repeat(32)}-${spanId}-01`]);
});
