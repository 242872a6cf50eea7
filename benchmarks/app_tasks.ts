/** The twin of app_tasks.py, for the TypeScript host. */

import { Next, type Task, task, unwrap } from "tasuki";
import { z } from "zod";

const numbers = { input: z.number(), result: z.number() };
const twoSteps = {
  checkpoints: { Begin: z.object({}), End: z.object({}) },
  initial: () => ({ _tag: "Begin" as const }),
};

/** Three steps, each on disk before the next begins. */
const task3 = task({
  name: "task3",
  ...numbers,
  checkpoints: { Count: z.object({ value: z.number(), done: z.number() }) },
  initial: (value) => ({ _tag: "Count", value, done: 0 }),
  phases: {
    async Count({ checkpoint }) {
      const [value, done] = [checkpoint.value + 1, checkpoint.done + 1];
      return done === 3 ? Next.complete(value) : Next.goto({ _tag: "Count", value, done });
    },
  },
});

const child = task({
  name: "child",
  ...numbers,
  checkpoints: { Begin: z.object({}) },
  initial: () => ({ _tag: "Begin" }),
  phases: { Begin: async ({ input }) => Next.complete(2 * input) },
});

const nap = task({
  name: "nap",
  ...numbers,
  ...twoSteps,
  phases: {
    Begin: async () => Next.sleep({ _tag: "End" }, { afterMs: 86_400_000 }),
    End: async () => Next.complete(0),
  },
});

function fanout(name: string, kind: string) {
  return task({
    name,
    ...numbers,
    ...twoSteps,
    phases: {
      Begin: (task) =>
        task.commit((tx) => {
          const children = Array.from({ length: task.input }, (_, index) => tx.spawn(kind, index));
          return Next.wait({ _tag: "End" }, children);
        }),
      End: async ({ results }) => Next.complete(results.reduce((sum, each) => sum + Number(unwrap(each)), 0)),
    },
  });
}

/** Owns a chain of that many more, and then one task of the named kind. Its result is its depth. */
const chain: Task<[number, string], number> = task({
  name: "chain",
  input: z.tuple([z.number(), z.string()]),
  result: z.number(),
  ...twoSteps,
  phases: {
    async Begin(task) {
      const [left, last] = task.input;
      await task.commit((tx) =>
        Next.wait({ _tag: "End" }, left > 1 ? tx.spawn(chain, [left - 1, last]) : tx.spawn(last, 0)),
      );
    },
    End: async ({ results }) => Next.complete(Number(results.map(unwrap)[0]) + 1),
  },
});

export const TASKS = [task3, child, fanout("fanout", "child"), nap, fanout("dormitory", "nap"), chain];
