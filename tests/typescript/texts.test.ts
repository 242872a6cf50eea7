/** An id that is too long must be refused here, as the controller would refuse all of its batch. */

import { expect, test } from "vitest";
import { start } from "../../sdk/typescript/tasks/acts.js";
import { refusal } from "./tasklets/cell.js";

test("only a conversation may pass the limit by its prefix", () => {
  const id = "x".repeat(1024);
  expect(start("kind", null, { id, conversation: `task:${id}` }).conversation).toBe(`task:${id}`);
  expect(refusal(() => start("kind", null, { id: `task:${id}` }))).toMatch(/^limit.exceeded.*1,029/);
});
