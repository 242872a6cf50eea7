/** The TypeScript twin of test_codecs.py's tasklet. */

import { app, flow, tasklet } from "tasuki";

const count = tasklet({
  name: "count",
  keyBy: "key",
  state: {
    initial: () => ({ typescript: 0 }),
    changes: {
      add(state) {
        state.typescript += 1;
      },
    },
  },
  run(_, state, ctx) {
    state.add();
    ctx.emit(`typescript ${state.typescript}`);
  },
});

export const placed = app(flow("counts", count));
export const offered = app(count);
