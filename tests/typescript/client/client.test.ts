import { once } from "node:events";
import { rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, Failure, Next, task } from "tasuki";
import { afterAll, beforeAll, describe, expect, expectTypeOf, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { Cluster, NODE } from "../support/cluster.js";

const cluster = new Cluster();
let client: Client;
let instances = 0;

beforeAll(async () => {
  await cluster.startController();
  await cluster.startHost("tests/typescript/support/client_app.py");
  client = new Client({ controller: cluster.address });
});

afterAll(async () => {
  await client.close();
  await cluster.close();
});

async function fresh(relay: string): Promise<string> {
  const instance = `${relay}-${++instances}`;
  await client.createRelay(relay, instance);
  return instance;
}

async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

const valuesOf = async (relay: string, options = {}) => (await all(client.read(relay, options))).map((r) => r.value);
const range = (length: number) => Array.from({ length }, (_, index) => index);
const code = (code: string, message = "") => ({ code, message: expect.stringContaining(message) });

test("an option that a method does not have is refused, and nothing is sent", async () => {
  const [relay, loose] = [await fresh("echo"), client as unknown as Record<string, (...all: unknown[]) => unknown>];
  const methods = [Client.prototype, Object.getPrototypeOf(Client.prototype)].flatMap(Object.getOwnPropertyNames);
  // Those that have defaults before their options.
  const before: Record<string, number> = { state: 3, redrive: 2, signal: 3, append: 3, conversationState: 2 };
  for (const name of methods.filter((name) => name !== "constructor" && name !== "close")) {
    const given = Array(before[name] ?? loose[name]?.length).fill(relay);
    const result = loose[name]?.(...given, { ID: "a" }) as Promise<unknown> | AsyncGenerator;
    await expect("next" in result ? result.next() : result).rejects.toMatchObject(
      code("request.invalid", `${name} has no option 'ID'`),
    );
  }
  await expect(loose.send?.(relay, 1, "an-id")).rejects.toMatchObject(code("request.invalid", "an object of options"));
  expect(() => new Client({ address: "a:1" } as object)).toThrow("it has controller,");
  await client.drain(relay);
  expect(await valuesOf(relay)).toEqual([]);
});

test("lookups that are made together each get their own answer, error or abort", async () => {
  const ids = await Promise.all(range(300).map(() => client.start(approval, { team: "a" })));
  expect((await Promise.all(ids.map((id) => client.get(id)))).map((task) => task?.id)).toEqual(ids);
  const [first = "", second = ""] = ids;
  const aborter = new AbortController();
  const asks = [client.abort(first, { signal: aborter.signal }), client.abort("nobody"), client.abort(second)];
  aborter.abort("gone");
  expect(await Promise.allSettled(asks)).toMatchObject([
    { reason: "gone" },
    { reason: code("task.not_found") },
    { status: "fulfilled" },
  ]);
  expect(await client.get(first)).toMatchObject({ abortRequested: false });
  await Promise.all(ids.map((id) => client.abort(id)));
});

// Only its name and types matter: the Python host serves it.
const approval = task({
  name: "approval",
  input: z.object({ team: z.string() }),
  result: z.date(),
  checkpoints: { Begin: z.object({}) },
  initial: () => ({ _tag: "Begin" }),
  phases: { Begin: () => Next.complete(new Date()) },
});

describe("flows", () => {
  test("calls made together each get their own answer, or their own error", async () => {
    const inputs = [...range(100), "fail", ...range(100)];
    const answers = await Promise.all(inputs.map((input) => client.call("echo", input).catch((error) => error.code)));
    expect(answers).toEqual(inputs.map((input) => (input === "fail" ? "handler.non_retryable" : [input])));
  });

  test("a bad argument fails only its own operation", async () => {
    const settled = await Promise.allSettled([
      client.send("echo", 1, { id: "\ud800" }),
      client.send("echo", 1, { id: `task:${"x".repeat(1020)}` }),
      client.send("echo", 1),
      client.call("echo", Number.NaN),
      client.call("echo", 1, { timeoutSeconds: 0 }),
      client.call(undefined as never, 1),
      client.call("absent", 1),
      client.call("echo", "text", { schema: z.number() }),
      client.call("echo", 2, { output: null }),
    ]);
    expect(settled.map((each) => (each.status === "rejected" ? each.reason.code : each.value))).toEqual([
      ...["value.invalid", "limit.exceeded", undefined, "value.invalid", "request.invalid", "request.invalid"],
      ...["relay.not_found", "value.invalid", []],
    ]);
  });

  test("an id makes a repeat harmless", async () => {
    const relay = await fresh("echo");
    for (const _ of range(2)) {
      await client.send(relay, "one", { id: "a" });
      await client.sendMany(relay, ["two", "three"], { id: (value) => value });
    }
    await expect(client.send(relay, "other", { id: "a" })).rejects.toMatchObject(code("input.id_conflict"));
    await client.drain(relay);
    expect((await valuesOf(relay)).sort()).toEqual(["one", "three", "two"]);
  });

  test("states are read by key, in pages, and from seeds", async () => {
    await client.createRelay("ledger", "seeded", { initValues: { payers: { 7: { count: 1, total: 5 } } } });
    const payers = range(1200).map(String);
    await client.sendMany(
      "seeded",
      payers.map((payer) => ({ payer, payee: "bank", amount: 2 })),
    );
    await client.drain("seeded");
    const state = await client.state("seeded", "payers", 7, { schema: z.object({ total: z.bigint() }) });
    expectTypeOf(state).toEqualTypeOf<{ total: bigint } | undefined>();
    expect(state).toEqual({ total: 7n });
    expect(await client.state("seeded", "payers", "nobody")).toBeUndefined();
    expect((await all(client.cells("seeded", "payers"))).map((cell) => cell.key)).toEqual(payers.sort());
  });

  test("dead letters are listed and redriven", async () => {
    const relay = await fresh("echo");
    await client.sendMany(relay, ["fail", "fail"]);
    await client.drain(relay);
    const [letter] = await all(client.deadLetters(relay));
    expect(letter).toMatchObject({ node: "echo", key: undefined, input: "fail", code: "handler.non_retryable" });
    expect(await client.redrive(relay, [])).toBe(0);
    expect(await client.redrive(relay, [letter?.id ?? 0])).toBe(1);
    await client.drain(relay);
    expect(await client.redrive(relay)).toBe(2);
    await expect(client.advance(relay, new Date())).rejects.toMatchObject(code("clock.no_event_time"));
  });

  test("a named reader goes on from the last record that it passed", async () => {
    const relay = await fresh("echo");
    for (const value of range(4)) await client.call(relay, value);
    for await (const { value } of client.read(relay, { reader: "r" })) if (value === 2) break;
    expect(await valuesOf(relay, { reader: "r" })).toEqual([2, 3]);
    expect(await valuesOf(relay, { reader: "r" })).toEqual([]);
    expect(await valuesOf(relay, { start: 3 })).toEqual([3]);
    await expect(valuesOf(relay, { schema: z.number().max(1) })).rejects.toMatchObject(
      code("value.invalid", "offset 2"),
    );
  });

  test("a read that follows waits for records until it is aborted", async () => {
    const [relay, stop] = [await fresh("echo"), new AbortController()];
    const records = client.read(relay, { follow: true, signal: stop.signal });
    const first = records.next();
    await client.send(relay, "new");
    expect((await first).value).toEqual({ offset: 0, key: undefined, value: "new" });
    const second = records.next();
    setTimeout(() => stop.abort("enough"), 20);
    await expect(second).rejects.toBe("enough");
  });

  test("a timeout or a signal ends only its own wait", async () => {
    const stop = new AbortController();
    const aborted = range(20).map(() => client.call("unserved", 1, { signal: stop.signal }).catch((why) => why));
    await expect(client.call("unserved", 1, { timeoutSeconds: 0.02 })).rejects.toMatchObject(code("call.timeout"));
    stop.abort("enough");
    expect(new Set(await Promise.all(aborted))).toEqual(new Set(["enough"]));
    await expect(client.send("echo", 1, { signal: stop.signal })).rejects.toBe("enough");
    expect(await client.call("echo", 1, { timeoutSeconds: 1e9 })).toEqual([1]);
  });
});

describe("sendMany", () => {
  test("sends what a slow source has given without waiting for more", async () => {
    const relay = await fresh("echo");
    async function* source() {
      yield "first";
      yield `after ${(await client.read(relay, { follow: true }).next()).value?.value}`;
    }
    await client.sendMany(relay, source());
    await client.drain(relay);
    expect(await valuesOf(relay)).toEqual(["first", "after first"]);
  });

  test("stops taking from an endless source while nothing is accepted, and closes it when aborted", async () => {
    let [taken, isClosed] = [0, false];
    function* source() {
      try {
        for (;;) yield ++taken;
      } finally {
        isClosed = true;
      }
    }
    const away = new Client({ controller: await silentAddress() });
    onTestFinished(() => away.close());
    const stop = new AbortController();
    const sending = away.sendMany("echo", source(), { signal: stop.signal });
    await vi.waitFor(() => expect(taken).toBe(8 * 4096), 30_000);
    await sleep(50);
    stop.abort("enough");
    await expect(sending).rejects.toBe("enough");
    await vi.waitFor(() => expect(isClosed).toBe(true), 30_000);
    expect(taken).toBe(8 * 4096);
  });

  test("sends the values before one that is refused, and says how many", async () => {
    const relay = await fresh("echo");
    await expect(client.sendMany(relay, [1, new Map(), 3])).rejects.toMatchObject(code("value.invalid", "after 1 "));
    await expect(client.sendMany(relay, "text")).rejects.toMatchObject(code("request.invalid"));
    await expect(client.sendMany("absent", range(50_000))).rejects.toMatchObject(code("relay.not_found"));
    await client.drain(relay);
    expect(await valuesOf(relay)).toEqual([1]);
  });
});

describe("runs", () => {
  test("one completes, with typed outputs", async () => {
    const order = { sku: "a", quantity: 1, country: "JP" };
    const run = await client.run("orders", order, { schema: z.object({ to: z.string() }) });
    expectTypeOf(run.outputs).toEqualTypeOf<{ to: string }[]>();
    expect(run).toMatchObject({ status: "completed", outputs: [{ to: "JP" }], inDoubt: [], skipped: [] });
    expect(run.history[1]).toEqual({ node: "charge", action: "run", outputs: [order], atMs: expect.any(Number) });
    expect(await client.cancelRun("orders", run.id)).toBe(false);
  });

  test("one is undone, and users' field names are left alone", async () => {
    const order = { sku: "a", quantity: 1, country: "AQ", gift_note: null };
    const run = await client.waitRun("orders", await client.startRun("orders", order));
    expect(run.error).toBeInstanceOf(Failure);
    expect(run).toMatchObject({ status: "compensated", outputs: [], error: { code: "handler.failed", node: "ship" } });
    expect(run.inDoubt).toMatchObject([{ node: "ship", idempotencyKey: expect.any(String) }]);
    expect((await client.getRun("orders", run.id))?.input).toEqual(order);
    expect(await client.getRun("orders", "absent")).toBeUndefined();
  });

  test("one outlasts a timeout, and can be cancelled or miss its deadline", async () => {
    const waiting = client.run("waiting", 1, { id: "slow", timeoutSeconds: 0.02 });
    await expect(waiting).rejects.toMatchObject(code("wait.timeout", '"slow"'));
    await client.startRun("waiting", 1, { id: "slow" });
    expect(await client.getRun("waiting", "slow")).toMatchObject({ status: "running", waitingOn: ["nobody"] });
    expect(await client.cancelRun("waiting", "slow")).toBe(true);
    expect((await client.waitRun("waiting", "slow")).error?.code).toBe("run.cancelled");
    expect((await client.run("waiting", 1, { deadlineSeconds: 0.01 })).error?.code).toBe("run.deadline");
  });
});

describe("tasks", () => {
  test("a definition types the input and the result", async () => {
    // @ts-expect-error
    await expect(client.start(approval, { team: 1 })).rejects.toMatchObject(code("input.invalid", ".team"));
    const id = await client.start(approval, { team: "risk" });
    await expect(client.wait(id, { timeoutSeconds: 0.02 })).rejects.toMatchObject(code("wait.timeout"));
    const waiting = { on: "signal", names: ["decision"], remaining: 0 };
    await expect.poll(() => client.get(id), { timeout: 30_000 }).toMatchObject({ waiting, outcome: undefined });
    const when = new Date();
    expect(await client.signal(id, "decision", when)).toBe(true);
    const [plain, typed] = [await client.wait(id), await client.wait(id, { kind: approval })];
    expectTypeOf(plain.result).toEqualTypeOf<string | undefined>();
    expectTypeOf(typed.result).toEqualTypeOf<Date | undefined>();
    expect([plain.result, typed.result]).toEqual([when.toISOString(), when]);
    expect(await client.execute(approval, { team: "risk" }, { id })).toEqual(typed);
    expect(await client.signal(id, "decision")).toBe(false);
  });

  test("one is aborted", async () => {
    const id = await client.start("approval", null);
    await client.abort(id);
    expect(await client.wait(id)).toMatchObject({ status: "aborted", error: { code: "task.aborted" } });
    expect(await client.get("absent")).toBeUndefined();
  });

  test("a conversation has entries, state and tasks", async () => {
    const conversation = "chat";
    expect(await client.append(conversation, "said", { text: "hello" })).toBe(0);
    await client.execute("note", { mood: "calm", nothing: null }, { conversation });
    expect(await client.conversationState(conversation, "nothing")).toBeNull();
    expect(await client.conversationState(conversation, "absent")).toBeUndefined();
    expect(Object.fromEntries(await client.conversationState(conversation))).toEqual({ mood: "calm", nothing: null });
    const id = await client.start(approval, { team: "risk" }, { conversation });
    const followed = await client.entries(conversation, { start: 1, follow: true }).next();
    expect(followed.value).toMatchObject({ offset: 1, kind: "asked", taskId: id });
    expect((await all(client.entries(conversation))).map((entry) => entry.kind)).toEqual(["said", "asked"]);
    await client.abortConversation(conversation);
    await client.waitIdle(conversation);
    expect((await client.get(id))?.status).toBe("aborted");
  });
});

describe("the connection", () => {
  test("keeps a script alive while it waits, and no longer, even unclosed", async () => {
    const script = `
      import { Client } from "./sdk/typescript/index.ts";
      const client = new Client();
      await client.call("unserved", 1, { timeoutSeconds: 0.05 }).catch((error) => console.log(error.code));
      console.log((await client.run("waiting", 1, { deadlineSeconds: 0.2 })).status);
      await client.drain("echo");`;
    const process = cluster.spawn([...NODE, "--input-type=module", "--eval", script]);
    expect([await process.ended, process.log]).toEqual([0, "call.timeout\ncompensated\n"]);
  });

  test("closing rejects what waits and what follows, and stores cursors", async () => {
    const relay = await fresh("echo");
    for (const value of range(2)) await client.call(relay, value);
    const other = new Client({ controller: cluster.address });
    const waits = [other.call("unserved", 1), other.drain("unserved")].map((wait) => wait.catch((error) => error.code));
    for await (const { value } of other.read(relay, { reader: "r" })) if (value === 1) break;
    await other[Symbol.asyncDispose]();
    const later = [other.send("echo", 1), other.drain("echo")].map((wait) => wait.catch((error) => error.code));
    expect(await Promise.all([...waits, ...later])).toEqual(Array(4).fill("client.closed"));
    expect(await valuesOf(relay, { reader: "r" })).toEqual([1]);
  });

  test("gives up on a controller that does not answer", async () => {
    const away = new Client({ controller: await silentAddress(), connectSeconds: 0.05 });
    onTestFinished(() => away.close());
    await expect(away.send("echo", 1)).rejects.toMatchObject(code("controller.unavailable", away.address));
    await expect(away.drain("echo")).rejects.toMatchObject(code("controller.unavailable"));
  });

  test("loses and doubles nothing when the controller is killed", async () => {
    const relay = await fresh("ledger");
    let [isOver, streamed] = [false, 0];
    async function* source() {
      for (; !isOver; await sleep(2)) for (const _ of range(10)) yield { payer: "s", payee: "t", amount: streamed++ };
    }
    const streaming = client.sendMany(relay, source());
    const counts: number[][] = range(8).map(() => []);
    const schema = z.tuple([z.string(), z.number(), z.number(), z.number()]);
    const callers = counts.map(async (seen, index) => {
      const payment = { payer: `p${index}`, payee: "q", amount: 1 };
      while (!isOver) for (const answer of await client.call(relay, payment, { schema })) seen.push(answer[2]);
    });
    const progress = async () => {
      const goal = (counts[0]?.length ?? 0) + 5;
      await vi.waitFor(() => expect(counts[0]?.length).toBeGreaterThan(goal), 60_000);
    };
    for (const _ of range(2)) {
      await progress();
      await cluster.controller?.kill9();
      await cluster.startController();
    }
    await progress();
    isOver = true;
    await Promise.all([streaming, ...callers]);
    await client.drain(relay);
    for (const [index, seen] of counts.entries()) {
      expect(seen).toEqual(range(seen.length).map((count) => count + 1));
      expect(await client.state(relay, "payers", `p${index}`)).toMatchObject({ count: seen.length });
    }
    const amounts = (await all(client.read(relay, { schema }))).filter(({ key }) => key === "t").map((r) => r.value[1]);
    expect(amounts).toEqual(range(streamed));
  });

  test("does not resend to a controller whose data was replaced", async () => {
    const inDoubt = client.call("unserved", 1).catch((error) => error.code);
    await client.send("echo", 1);
    await cluster.controller?.kill9();
    rmSync(join(cluster.directory, "data"), { recursive: true });
    await cluster.startController();
    expect(await inDoubt).toBe("session.expired");
    expect(await client.append("anew", "said")).toBe(0);
  });
});

/** A server that takes connections and says nothing. */
async function silentAddress(): Promise<string> {
  const server = createServer((socket) => socket.on("error", () => {}).resume()).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}
