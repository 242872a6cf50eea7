import { mkdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { app, flow, tasklet } from "tasuki";
import { z } from "zod";

const probe = tasklet({
  name: "probe",
  keyBy: "key",
  timeoutSeconds: Number(process.env.TIMEOUT_SECONDS ?? 300),
  input: z.object({ key: z.string(), blockMs: z.number(), marker: z.string() }),
  run({ key, blockMs, marker }, _state, ctx) {
    console.log(`began ${key}`);
    // This makes the directory only the first time.
    if (mkdirSync(marker, { recursive: true })) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, blockMs);
    void sleep(1).then(() => ctx.emit("too late"));
    ctx.emit(process.pid);
  },
});

export default app(flow(process.env.RELAY ?? "probe", probe));

export const unfit = app(flow("empty"), flow("odd", tasklet({ name: "odd", logicalClock: true, run() {} })));
