/** The tasks that running.test.ts runs. */

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { app, flow, Next, NonRetryable, type TaskOptions, type TasukiError, task, tasklet, unwrap } from "tasuki";
import { z } from "zod";
import { misfits, sound } from "./misfits.js";

const checkpoints = { Begin: z.strictObject({}), End: z.object({ note: z.unknown().optional() }) };
type Options = TaskOptions<unknown, unknown, typeof checkpoints, unknown, unknown>;

/** Unless told otherwise, its result is the note that `Begin` leaves. */
function twoSteps(
  name: string,
  Begin: Options["phases"]["Begin"],
  End?: Options["phases"]["End"],
  abort?: Options["abort"],
) {
  const phases = { Begin, End: End ?? ((task) => Next.complete(task.checkpoint.note)) } satisfies Options["phases"];
  return task({ name, checkpoints, initial: () => ({ _tag: "Begin" }), phases, abort });
}

const end = (note?: unknown) => ({ _tag: "End" as const, note });
const codeOf = (error: TasukiError) => error.code;

export const stamp = task({
  name: "stamp",
  input: z.object({ at: z.date(), seen: z.array(z.string()).default([]) }),
  result: z.object({ at: z.date(), big: z.bigint(), seen: z.array(z.string()) }),
  checkpoints: { Keep: z.object({ at: z.date(), big: z.bigint() }) },
  initial: ({ at }) => ({ _tag: "Keep", at, big: 0n }),
  phases: {
    async Keep(task) {
      if (task.checkpoint.big) return Next.complete({ ...task.checkpoint, seen: task.input.seen });
      await task.commit(Next.goto({ _tag: "Keep", at: new Date(+task.checkpoint.at + 1), big: 2n ** 70n }));
      task.input.seen.push("never committed");
      task.checkpoint.big += 1n;
    },
  },
});

const double = tasklet({ name: "double", input: z.number(), run: (input, _, ctx) => ctx.emit(2 * input) });

const tasks = [
  twoSteps(
    "parent",
    () => (tx) => {
      const id = tx.spawn(stamp, { at: new Date(0) });
      const [listener, doomed] = [tx.spawn("listener", null, { id: "heard" }), tx.spawn("listener", null)];
      tx.spawn("listener", null, { id: "aside", owned: false, background: true });
      tx.signal(listener, "go", { n: 1 }, { dedupeId: "once" });
      tx.abort(doomed);
      tx.send("doubles", 1);
      return Next.wait(end(id), new Set([id, listener, doomed, tx.call("doubles", 21)]));
    },
    (task) =>
      Next.complete([
        unwrap(task.outcome(String(task.checkpoint.note), stamp)).at.getTime(),
        ...task.results.slice(1).map((outcome) => outcome.result ?? outcome.error?.code),
      ]),
  ),
  twoSteps(
    "listener",
    (task) => Next.receive(end(), ["go", "stop"], { timeoutMs: Number(task.input ?? 600_000) }),
    (task) => Next.complete({ ...task.signal, timedOut: task.timedOut }),
  ),
  twoSteps("nap", () => Next.sleep(end("rested"), { until: new Date(Date.now() + 5) })),
  twoSteps("count", () => async (tx) => {
    const count = ((await tx.get("count", z.number())) ?? 0) + 1;
    tx.set("count", count);
    tx.append("counted", await tx.get("count"));
    return Next.complete(count);
  }),
  twoSteps("review", (task) => async (tx) => {
    const counts = [];
    for await (const entry of task.entries(1)) counts.push(entry.data);
    tx.delete("count");
    return Next.complete({ counts, isGone: (await tx.get("count")) === undefined });
  }),
  twoSteps("flaky", {
    retry: { attempts: 9, initialSeconds: 0.001 },
    async run(task) {
      const first = await task.memo("first", [task.attempt, task.idempotencyKey]);
      if (task.attempt < 3) throw new Error("again");
      throw new NonRetryable(
        `${task.attempt} ${first[0]} ${first[1] === task.idempotencyKey} ${[...task.memos.keys()]}`,
      );
    },
  }),
  twoSteps("slow", { timeoutSeconds: 0.02, run: (task) => sleep(600_000, undefined, { signal: task.abortSignal }) }),
  twoSteps(
    "cut",
    async (task) => {
      const cutOff = once(task.abortSignal, "abort");
      await task.commit((tx) => tx.append("began", task.idempotencyKey));
      await cutOff;
      console.log(`cut off: ${task.abortRequested} ${await task.commit(Next.complete()).catch(codeOf)}`);
    },
    undefined,
    (task) => Next.aborted({ interrupted: task.interruptedKey, own: task.idempotencyKey }),
  ),
  twoSteps("throws", (task) => {
    throw task.input
      ? Object.assign(new Error("outer", { cause: new Error("inner") }), { token: "hunter2" })
      : undefined;
  }),
  twoSteps("unawaited", (task) => {
    void task.commit(async (tx) => tx.append("first", await tx.get("absent")));
    void task.commit((tx) => tx.append("second"));
    void task.commit(Next.goto(end("in order")));
  }),
  twoSteps("unawaited refusal", (task) => {
    void task.commit((tx) => tx.signal("nobody", "go"));
    return Next.complete("as if it had been sent");
  }),
  twoSteps("caught refusal", async (task) =>
    Next.complete(await task.commit((tx) => tx.signal("nobody", "go")).catch(codeOf)),
  ),
  twoSteps("nested", (task) =>
    task.commit(async (tx) => {
      await tx.get("absent");
      await task.commit(Next.complete());
    }),
  ),
  twoSteps("late", (task) => {
    setImmediate(() => void task.commit(Next.fail("too late")));
    void Promise.reject(new Error("nobody caught this"));
    return Next.sleep(end("unharmed"), { afterMs: 20 });
  }),
];

export default app(flow("doubles", double), stamp, sound, ...tasks, ...misfits.map(([kind]) => kind));
