/** What the conformance suite cannot ask of every host: the event loop, the command and use in code. */

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { app, Client, flow, tasklet } from "tasuki";
import { Host } from "tasuki/host";
import { afterAll, beforeAll, expect, test } from "vitest";
import { fromHandler } from "../../../host/typescript/errors.js";
import { readCommand } from "../../../host/typescript/flags.js";
import { loadApp } from "../../../host/typescript/loading.js";
import { Cluster, ROOT } from "../support/cluster.js";
import { refusal } from "./cell.js";

const cluster = new Cluster();
const built = (path: string) => join(cluster.directory, path);
const COMMAND = [process.execPath, built("dist/host/typescript/main.js")];
const APP = built("app.ts");
let client: Client;

const start = (args: string[], variables = {}) =>
  cluster.spawn([...COMMAND, ...args], { TSX_TSCONFIG_PATH: built("tsconfig.json"), ...variables });
const blocking = (key: string, blockMs: number) => ({ key, blockMs, marker: built(key) });

beforeAll(async () => {
  // Each process would otherwise compile the source again, on two threads.
  const tsc = join(ROOT, "node_modules/.bin/tsc");
  execFileSync(tsc, ["-p", join(ROOT, "tsconfig.build.json"), "--noCheck", "--outDir", built("dist")]);
  symlinkSync(join(ROOT, "node_modules"), built("node_modules"));
  copyFileSync(join(ROOT, "package.json"), built("package.json"));
  copyFileSync(new URL("app.ts", import.meta.url), APP);
  writeFileSync(built("tsconfig.json"), "{}");
  await cluster.startController("--lease-seconds", "2");
  client = new Client({ controller: cluster.address });
});

afterAll(async () => {
  await client.close();
  await cluster.close();
});

test.concurrent("a handler that blocks the loop for three leases runs once, and a stray promise is only logged", async () => {
  const host = start([APP]);
  await host.waitForLog(/is attached/);
  expect(await client.call("probe", blocking("slow", 6200))).toEqual([host.child.pid]);
  await host.waitForLog(/nothing awaited this:\n.*ctx was used after/);
  expect(host.log).toContain("a handler of tasklet 'probe' has blocked the event loop");
  expect(host.log.match(/began slow|is attached/g)).toEqual(["is attached", "began slow"]);
  host.child.kill("SIGTERM");
  expect(await host.ended).toBe(0);
});

test.concurrent("a process that is stuck past the timeout is replaced, and all end with their parent", async () => {
  const parent = start([APP, "--processes", "2"], { RELAY: "doomed", TIMEOUT_SECONDS: "0.1" });
  await parent.waitForLog(/is attached[\s\S]*is attached/);
  expect(await client.call("doomed", blocking("stuck", 1e9))).toHaveLength(1);
  await parent.waitForLog(/holds the event loop past its timeout[\s\S]*ended with SIGKILL; starting another/);
  // Its output closes only when its children have gone too.
  await parent.kill9();
});

test.concurrent("a refused registration exits with all its problems", async () => {
  const host = start([`${APP}:unfit`]);
  expect(await host.ended).toBe(1);
  for (const code of ["topology.empty", "topology.unservable_clock"]) expect(host.log).toContain(code);
});

test("a host runs in code, between its hooks, and a handler that is cut off is told", async () => {
  const events: string[] = [];
  const waiter = tasklet({
    name: "waiter",
    keyBy: "key",
    setup: () => events.push("setup"),
    teardown: () => events.push("teardown"),
    async run(input, _state, ctx) {
      if (ctx.key === "quick") return ctx.emit(input);
      events.push("waiting");
      await once(ctx.abortSignal, "abort");
      events.push(ctx.abortSignal.reason.code);
    },
  });
  {
    const options = { controller: cluster.address, graceSeconds: 0, logLevel: "error" } as const;
    await using host = new Host(app(flow("waiter", waiter)), options);
    void host.run();
    await host.registered;
    await client.send("waiter", { key: "slow" });
    await expect.poll(() => events, { timeout: 60_000 }).toContain("waiting");
    expect(await client.call("waiter", { key: "quick" })).toEqual([{ key: "quick" }]);
  }
  expect(events).toEqual(["setup", "waiting", "host.detached", "teardown"]);
});

test("work that a failed attempt left running cannot change the state during the next", async () => {
  let leftOver = () => {};
  const counter = tasklet({
    name: "counter",
    retry: { initialSeconds: 0.001 },
    state: { initial: () => ({ count: 0 }), changes: { counted: (state) => void state.count++ } },
    async run(_input, state, ctx) {
      if (ctx.attempt === 1) {
        // As the other branch of a `Promise.all` would.
        leftOver = () => state.counted();
        throw new Error("one branch failed");
      }
      ctx.emit(refusal(leftOver));
      state.counted();
    },
  });
  await using host = new Host(app(flow("counter", counter)), { controller: cluster.address, logLevel: "error" });
  void host.run();
  await host.registered;
  expect(await client.call("counter", null)).toEqual([expect.stringMatching(/^ctx.expired/)]);
  expect(await client.state("counter", "counter")).toEqual({ count: 1 });
});

test("a setup that throws ends the host, after the teardown of those before it", async () => {
  const events: string[] = [];
  const good = tasklet({ name: "good", run() {}, teardown: () => events.push("teardown") });
  const bad = tasklet({ name: "bad", run() {}, setup: () => Promise.reject(new Error("no database")) });
  const host = new Host(app(good, bad), { controller: cluster.address });
  const failure = { code: "host.setup_failed", message: expect.stringContaining("no database") };
  for (const each of [host.run(), host.registered]) await expect(each).rejects.toMatchObject(failure);
  expect(events).toEqual(["teardown"]);
});

test("what is thrown is explained if it is not an Error", () => {
  expect(fromHandler(undefined).message).toBe("undefined was thrown. Throw an Error instead, to see where.");
  expect(fromHandler(new Error("outer", { cause: 404 })).message).toMatch(/Caused by: 404$/);
});

test("a wrong command line or app says what to do", async () => {
  expect(refusal(() => readCommand(["a.ts", "--max-tasks", "0"]))).toContain("a whole number above 0");
  expect(refusal(() => readCommand(["a.ts", "--threads", "2"]))).toContain("Unknown option '--threads'");
  expect(readCommand(["a.ts", "--token", "t"])?.variables).toEqual({ TASUKI_TOKEN: "t", TASUKI_TOKEN_FILE: "" });
  const path = built("broken.mjs");
  await expect(loadApp(path)).rejects.toMatchObject({ code: "app.not_found" });
  writeFileSync(path, 'throw new Error("oops");');
  await expect(loadApp(path)).rejects.toMatchObject({ code: "app.failed", message: expect.stringContaining("oops") });
});
