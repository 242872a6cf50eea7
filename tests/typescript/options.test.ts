/** In plain JavaScript, an id or a payload under the wrong name must not be dropped in silence. */

import type { Ctx, Tx } from "tasuki";
import { expect, test } from "vitest";
import { Attempt } from "../../host/typescript/cells/attempt.js";
import { Transaction } from "../../host/typescript/tasks/tx.js";
import { refusal } from "./tasklets/cell.js";

// The options are checked before anything else is touched.
const ctx: Ctx = Object.create(Attempt.prototype);
const tx: Tx = new Transaction({ newId: () => "id", readState: () => Promise.reject() });

test.each<[string, (options: never) => unknown]>([
  ["setTimer", (options) => ctx.setTimer("name", options)],
  ["setEventTimer", (options) => ctx.setEventTimer("name", options)],
  ["startTask", (options) => ctx.startTask("kind", null, options)],
  ["spawn", (options) => tx.spawn("kind", null, options)],
  ["signal", (options) => tx.signal("id", "name", null, options)],
  ["call", (options) => tx.call("relay", null, options)],
])("%s refuses options that it does not have", (method, call) => {
  for (const options of [{ ID: "a" }, "a", null]) {
    expect(refusal(() => call(options as never))).toMatch(
      new RegExp(`^handler.invalid: ${method} (has no option|takes an object)`),
    );
  }
});
