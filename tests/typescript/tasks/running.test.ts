/** The SDK's tasks on a real host and controller. */

import { app, Client, Failure, Next, task, unwrap } from "tasuki";
import { Host } from "tasuki/host";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { Cluster, type Process } from "../support/cluster.js";
import { stamp } from "./app.js";
import { misfits } from "./misfits.js";

const cluster = new Cluster();
let host: Process;
let client: Client;

beforeAll(async () => {
  await cluster.startController();
  host = await cluster.startHost("tests/typescript/tasks/app.ts");
  client = new Client({ controller: cluster.address });
});

afterAll(async () => {
  await client.close();
  await cluster.close();
});

const resultOf = async (kind: string, input: unknown = null, options = {}) =>
  unwrap(await client.execute(kind, input, options));
const failure = (status: string, code: string, text = "") => ({
  status,
  error: { code, message: expect.stringContaining(text) },
});

test.each(misfits.map(([kind, code, text]) => ({ name: kind.name, code, text })))(
  "$name is refused at run time",
  async ({ name, code, text }) => {
    expect(await client.execute(name, 1)).toMatchObject(failure("faulted", code, text));
  },
);

test("an input given by name that does not fit faults the task", async () => {
  expect(await client.execute("sound", "one")).toMatchObject(failure("faulted", "input.invalid", "expected number"));
});

test("a phase gets what was committed, with its types, whatever the last did to it", async () => {
  expect(unwrap(await client.execute(stamp, { at: new Date(5) }))).toEqual({
    at: new Date(6),
    big: 2n ** 70n,
    seen: [],
  });
});

test("one commit spawns, signals, aborts, sends and calls", async () => {
  const heard = { name: "go", payload: { n: 1 }, timedOut: false };
  expect(await resultOf("parent", null, { id: "p" })).toEqual([1, heard, "task.aborted", [42]]);
  expect(await client.get("heard")).toMatchObject({ owner: "p" });
  const aside = await client.get("aside");
  expect([aside?.owner ?? null, aside?.background, aside?.outcome ?? null]).toEqual([null, true, null]);
  const outputs = [];
  for await (const record of client.read("doubles")) outputs.push(record.value);
  expect(outputs).toEqual([2, 42]);
});

test("a sleep and a timeout end", async () => {
  expect(await Promise.all([resultOf("nap"), resultOf("listener", 1)])).toEqual(["rested", { timedOut: true }]);
});

test("commit functions that conflict run again", async () => {
  const counts = Array.from({ length: 12 }, (_, index) => index + 1);
  const results = await Promise.all(counts.map(() => resultOf("count", null, { conversation: "c" })));
  expect(new Set(results)).toEqual(new Set(counts));
  expect(await resultOf("review", null, { conversation: "c" })).toEqual({ counts: counts.slice(1), isGone: true });
});

test("attempts share a key and memos, until one is not retryable", async () => {
  expect(await client.execute("flaky", null)).toMatchObject(
    failure("faulted", "handler.non_retryable", "3 1 true first"),
  );
});

test("a first phase times out", async () => {
  expect(await client.execute("slow", null)).toMatchObject(failure("faulted", "handler.timeout"));
});

test("an abort fires the signal, refuses commits and names the key that it cut off", async () => {
  const id = await client.start("cut", null);
  const began = await client.entries(`task:${id}`, { follow: true }).next();
  await client.abort(id);
  const { status, error } = await client.wait(id);
  expect([status, error instanceof Failure]).toEqual(["aborted", true]);
  expect(error?.data).toEqual({ interrupted: began.value?.data, own: expect.stringMatching(/-abort$/) });
  await host.waitForLog(/cut off: true task.aborted/);
});

test("whatever is thrown faults the task, showing its causes but not its fields", async () => {
  const { error } = await client.execute("throws", true);
  expect(error?.message).toMatch(/outer\n.*app\.ts.*Caused by: Error: inner/s);
  expect(error?.message).not.toContain("hunter2");
  expect(await client.execute("throws", false)).toMatchObject(failure("faulted", "handler.failed", "undefined"));
});

test("commits that are not awaited are made in order", async () => {
  expect(await resultOf("unawaited", null, { id: "u" })).toBe("in order");
  const kinds = [];
  for await (const entry of client.entries("task:u")) kinds.push(entry.kind);
  expect(kinds).toEqual(["first", "second"]);
});

test("a refusal fails the phase unless it is caught", async () => {
  expect(await client.execute("unawaited refusal", null)).toMatchObject(failure("faulted", "handler.failed", "nobody"));
  expect(await resultOf("caught refusal")).toBe("task.not_found");
});

test("a commit inside a commit function is refused, instead of waiting for itself", async () => {
  expect(await client.execute("nested", null)).toMatchObject(failure("faulted", "handler.invalid", "inside a commit"));
});

test("a late commit and a stray rejection are logged, and harm nothing", async () => {
  expect(await resultOf("late")).toBe("unharmed");
  await host.waitForLog(/nobody caught this/);
  await host.waitForLog(/used after its handler returned/);
  expect(host.log.match(/is attached/g)).toHaveLength(1);
});

test("a task is blocked until a host can migrate it", async () => {
  const id = await client.start("listener", null);
  await expect.poll(async () => (await client.get(id))?.status, { timeout: 60_000 }).toBe("waiting");
  await host.kill9();
  await client.signal(id, "go");
  const serve = (version: number, steps: unknown) => {
    const listener = task({
      name: "listener",
      version,
      input: z.string(),
      checkpoints: { Heard: z.object({ steps: z.number() }) },
      initial: () => ({ _tag: "Heard", steps: 0 }),
      migrate: (_, was, from) => ({
        input: `${was?._tag} at ${from}`,
        checkpoint: { _tag: "Heard", steps: steps as number },
      }),
      phases: { Heard: (task) => Next.complete([task.input, task.checkpoint.steps, task.signal?.name]) },
    });
    const served = new Host(app(listener), { controller: cluster.address, logLevel: "error" });
    void served.run();
    return served;
  };
  await using _unfit = serve(2, "many");
  await expect.poll(async () => (await client.get(id))?.blocked?.code, { timeout: 60_000 }).toBe("state.unreadable");
  await using _fit = serve(3, 2);
  expect(unwrap(await client.wait(id))).toEqual(["End at 1", 2, "go"]);
});
