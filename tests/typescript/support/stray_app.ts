/** Handlers whose callbacks outlast them. */

import { once } from "node:events";
import { app, flow, Next, task, tasklet } from "tasuki";
import { z } from "zod";

const stray = tasklet({
  name: "stray",
  run(input, _state, ctx) {
    if (input === "late") setImmediate(() => ctx.emit("too late"));
    if (input === "broken") setImmediate(() => JSON.parse("not JSON"));
    ctx.emit(process.pid);
  },
});

const listener = task({
  name: "listener",
  checkpoints: { Listen: z.object({}) },
  initial: () => ({ _tag: "Listen" }),
  phases: {
    async Listen(task) {
      // Node makes an uncaught exception of a listener's rejection.
      task.abortSignal.addEventListener("abort", async () => await task.commit(Next.aborted()));
      console.log("listening");
      await once(task.abortSignal, "abort");
    },
  },
});

export default app(flow("stray", stray), listener);
