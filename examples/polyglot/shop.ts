/** The TypeScript half of a shop: the middle step of shop.py's saga, and the child of its task. */

import { app, Next, task, tasklet } from "tasuki";
import { z } from "zod";
import "./tracing.js";

const Order = z.object({ sku: z.string(), customer: z.string(), cents: z.int(), country: z.string() });

const charge = tasklet({
  name: "charge",
  keyBy: "customer",
  input: Order,
  output: Order,
  state: {
    initial: () => ({ cents: 0 }),
    changes: {
      billed(state, cents: number) {
        state.cents += cents;
      },
    },
  },
  run(order, state, ctx) {
    state.billed(order.cents);
    ctx.emit(order);
  },
  compensate(orders, state) {
    for (const order of orders) state.billed(-order.cents);
  },
});

const letter = task({
  name: "letter",
  input: z.object({ customer: z.string(), problem: z.string().nullable() }),
  result: z.string(),
  checkpoints: { Write: z.object({}) },
  initial: () => ({ _tag: "Write" }),
  phases: {
    Write: ({ input: { customer, problem } }) =>
      Next.complete(`Dear ${customer}, your order ${problem ? `was refunded (${problem})` : "is on its way"}.`),
  },
});

export default app(charge, letter);
