/** The twin of app_tasuki.py, for `host=typescript`: its counters, its sagas and its tasks. */

import { app, flow, NonRetryable, steps, tasklet } from "tasuki";
import { z } from "zod";
import { TASKS } from "./app_tasks.js";

const Add = z.object({ key: z.string(), amount: z.int() });

function counter(keying: { keyBy: "key" } | { cellsFor(input: z.infer<typeof Add>): string }) {
  return tasklet({
    name: "counter",
    ...keying,
    maxCells: 2_000_000,
    input: Add,
    state: {
      initial: () => ({ total: 0 }),
      changes: {
        added(state, amount: number) {
          state.total += amount;
        },
      },
    },
    run(input, state, ctx) {
      state.added(input.amount);
      // After the change, so that a failure has something to roll back.
      if (input.amount < 0) throw new NonRetryable("a negative amount");
      ctx.emit(state.total);
    },
  });
}

/** The run's number, with a label. */
const Labelled = z.tuple([z.int(), z.string()]);

function act(number: number) {
  return tasklet({
    name: `act${number}`,
    input: Labelled,
    output: Labelled,
    async run([run], _state, ctx) {
      if (number === 3 && run % 10 === 9) throw new NonRetryable("do3");
      ctx.emit([run, `do${number}`]);
    },
    async compensate(outputs, _state, ctx) {
      for (const [run] of outputs) ctx.emit([run, `undo${number}`]);
    },
  });
}

export default app(
  ...TASKS,
  flow("counter", counter({ keyBy: "key" })),
  flow("routed", counter({ cellsFor: (input) => input.key })),
  steps("saga", act(1), act(2), act(3)),
);
