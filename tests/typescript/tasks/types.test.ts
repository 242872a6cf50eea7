/** tsc checks this file: it fails if a line under `@ts-expect-error` compiles. The rest is for plain JavaScript. */

import { type Failure, Next, type Outcome, type TaskId, task } from "tasuki";
import { expect, expectTypeOf, test } from "vitest";
import { z } from "zod";

const Empty = z.object({});
const email = task({
  name: "email",
  input: z.object({ to: z.string() }),
  result: z.object({ at: z.date() }),
  checkpoints: { Send: Empty },
  initial: () => ({ _tag: "Send" }),
  phases: { Send: () => Next.complete({ at: new Date() }) },
});

const shape = {
  name: "pay",
  input: z.object({ card: z.string() }),
  result: z.string(),
  checkpoints: {
    Charge: Empty,
    Notify: z.object({ receipt: z.string(), tries: z.number().default(0), by: z.enum(["post", "text"]).optional() }),
  },
  initial: () => ({ _tag: "Charge" as const }),
};
const done = () => Next.complete("done");

test("a phase's types are inferred", () => {
  const pay = task({
    ...shape,
    initial: (input) => (input.card ? { _tag: "Charge" } : { _tag: "Notify", receipt: "free" }),
    phases: {
      async Charge(task) {
        expectTypeOf(task.input).toEqualTypeOf<{ card: string }>();
        expectTypeOf(await task.memo("at", new Date())).toEqualTypeOf<string>();
        expectTypeOf(await task.memo("at", new Date(), z.date())).toEqualTypeOf<Date>();
        const later = Next.goto({ _tag: "Notify", receipt: "r" });
        await task.commit(later);
        if (task.attempt > 1) return Next.fail("declined");
        return async (tx) => {
          expectTypeOf(await tx.get("count", z.number())).toEqualTypeOf<number | undefined>();
          const id = tx.spawn(email, { to: "a" });
          expectTypeOf(id).toEqualTypeOf<TaskId<{ at: Date }>>();
          expectTypeOf(task.outcome(id)).toEqualTypeOf<Outcome<{ at: string }>>();
          return Next.wait({ _tag: "Notify", receipt: id, by: "post" }, [id, tx.spawn("other", 1)]);
        };
      },
      Notify: {
        retry: {},
        run(task) {
          expectTypeOf(task.checkpoint.tries).toEqualTypeOf<number>();
          const sent = task.outcome(task.checkpoint.receipt, email);
          if (sent.status === "completed") return Next.complete(sent.result.at.toISOString());
          expectTypeOf(sent.error).toEqualTypeOf<Failure>();
          return Next.goto({ ...task.checkpoint, tries: 1 });
        },
      },
    },
    abort: {
      timeoutSeconds: 2,
      run: ({ checkpoint }) => Next.aborted(checkpoint._tag === "Notify" && checkpoint.receipt),
    },
    migrate: (card, checkpoint) => ({ input: { card: String(card) }, checkpoint: checkpoint && { _tag: "Charge" } }),
  });
  expect(pay.spec).toMatchObject({ version: 1, phases: { Notify: { retryAttempts: 5 }, "": { timeoutSeconds: 2 } } });
});

test("literals and arrays fit a result", () => {
  const list = task({
    ...shape,
    result: z.object({ state: z.enum(["open", "shut"]), rows: z.array(z.tuple([z.string(), z.json()])) }),
    phases: {
      Charge: () => Next.complete({ state: "open", rows: [["a", { b: [1] }]] }),
      // @ts-expect-error
      Notify: () => Next.complete({ state: "ajar", rows: [] }),
    },
  });
  expect(list.name).toBe("pay");
});

test("a missing or unknown tag is refused", () => {
  // @ts-expect-error
  expect(() => task({ ...shape, phases: { Charge: done } })).toThrow(refusal("topology.phase_missing", "Notify"));
  // @ts-expect-error
  expect(() => task({ ...shape, phases: { Charge: done, Notify: done, Refund: done } })).toThrow(invalid("Refund"));
});

test("a wrong option is refused", () => {
  const phases = { Charge: done, Notify: done };
  // @ts-expect-error
  expect(() => task({ ...shape, phases, max_running: 1 })).toThrow(invalid("max_running"));
  // @ts-expect-error
  expect(() => task({ ...shape, phases, input: String })).toThrow(invalid("Standard Schema"));
  // @ts-expect-error
  expect(() => task({ ...shape, phases, abort: { run: done, retry: 3 } })).toThrow(invalid("retry is 3"));
  // @ts-expect-error
  expect(() => task({ ...shape, phases, abort: { timeoutSeconds: 1 } })).toThrow(invalid("run is undefined"));
  // @ts-expect-error
  expect(() => task({ ...shape, phases, checkpoints: Empty })).toThrow(invalid("for each tag"));
  expect(() => task({ ...shape, phases, version: 1.5 })).toThrow(invalid("version is 1.5"));
});

test("a wait that would not be the one meant is refused", () => {
  const at = { _tag: "Charge" };
  // @ts-expect-error
  expect(() => Next.receive(at, "go", { timeout: 5 })).toThrow(refusal("task.bad_wait", "timeoutMs"));
  // @ts-expect-error
  expect(() => Next.receive(at, "go", 5)).toThrow(refusal("task.bad_wait", "timeoutMs"));
  // @ts-expect-error
  expect(() => Next.wait(at, [], { policy: "all" })).toThrow(refusal("task.bad_wait", "allSettled"));
  // @ts-expect-error
  expect(() => Next.wait(at, [7])).toThrow(refusal("request.invalid", "7"));
  // @ts-expect-error
  expect(() => Next.sleep(at, { afterMs: 1, until: 2 })).toThrow(refusal("task.bad_wait", "either"));
  expect(() => Next.sleep(at, { until: new Date("soon") })).toThrow(refusal("value.invalid", "until"));
});

function refusal(code: string, text: string) {
  return expect.objectContaining({ code, message: expect.stringContaining(text) });
}

function invalid(text: string) {
  return refusal("topology.invalid_setting", text);
}
