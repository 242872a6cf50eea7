/** Tasks that tsc must refuse, at each `@ts-expect-error`. Run all the same, each faults with that code and text. */

import { Next, type Task, task } from "tasuki";
import { z } from "zod";

const shape = {
  input: z.number(),
  result: z.string(),
  checkpoints: { Begin: z.object({}), End: z.object({ receipt: z.string() }) },
  initial: () => ({ _tag: "Begin" as const }),
};
const End = () => Next.complete("done");

export const sound = task({ ...shape, name: "sound", phases: { Begin: End, End } });

export const misfits: [Task<number>, string, string][] = [
  [
    // @ts-expect-error
    task({ ...shape, name: "unknown tag", phases: { End, Begin: () => Next.goto({ _tag: "Middle" }) } }),
    "value.invalid",
    "one of Begin, End",
  ],
  [
    // @ts-expect-error
    task({ ...shape, name: "missing field", phases: { End, Begin: async () => Next.receive({ _tag: "End" }, "go") } }),
    "value.invalid",
    "End at .receipt",
  ],
  [
    task({
      ...shape,
      name: "wrong field",
      // @ts-expect-error
      phases: { End, Begin: (task) => task.commit(Next.sleep({ _tag: "End", receipt: 7 }, { afterMs: 1 })) },
    }),
    "value.invalid",
    "End at .receipt",
  ],
  [
    // @ts-expect-error
    task({ ...shape, name: "wrong result", phases: { End, Begin: () => Next.complete(7) } }),
    "value.invalid",
    "the result does not fit",
  ],
  [
    // @ts-expect-error
    task({ ...shape, name: "no result", phases: { End, Begin: { run: () => () => Next.complete() } } }),
    "value.invalid",
    "the result does not fit",
  ],
  [
    // @ts-expect-error
    task({ ...shape, name: "bare result", phases: { End, Begin: () => "done" } }),
    "handler.invalid",
    "Next.complete(result)",
  ],
  [
    // @ts-expect-error
    task({ ...shape, name: "wrong start", initial: () => ({ _tag: "End" }), phases: { End, Begin: End } }),
    "value.invalid",
    "End at .receipt",
  ],
  [
    // @ts-expect-error
    task({ ...shape, name: "async start", initial: () => Promise.reject(new Error()), phases: { End, Begin: End } }),
    "value.invalid",
    "Promise",
  ],
  [
    // @ts-expect-error
    task({ ...shape, name: "wrong child input", phases: { End, Begin: () => (tx) => void tx.spawn(sound, "7") } }),
    "input.invalid",
    "task 'sound'",
  ],
  [
    task({
      ...shape,
      name: "background child",
      // @ts-expect-error
      phases: { End, Begin: () => (tx) => void tx.spawn(sound, 7, { background: true }) },
    }),
    "handler.failed",
    "owned: false",
  ],
];
