/** A mistake in an app or in a host's settings is reported with its cause, and costs other work nothing. */

import { app, Client, Failure, flow, Next, tasklet } from "tasuki";
import { Host } from "tasuki/host";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { Attempt } from "../../host/typescript/cells/attempt.js";
import { describe, fromHandler } from "../../host/typescript/errors.js";
import { Running } from "../../host/typescript/tasks/running.js";
import { Transaction } from "../../host/typescript/tasks/tx.js";
import { validate } from "../../sdk/typescript/schemas.js";
import { parse, stringify } from "../../sdk/typescript/values.js";
import { Cluster } from "./support/cluster.js";
import { refusal } from "./tasklets/cell.js";

// Nothing here gets as far as connecting to it.
const controller = "127.0.0.1:1";

test("a callback that is refused for outlasting its handler is logged, and any other ends the host", async () => {
  const cluster = new Cluster();
  onTestFinished(() => cluster.close());
  await cluster.startController();
  const host = await cluster.startHost("tests/typescript/support/stray_app.ts");
  await using client = new Client({ controller: cluster.address });

  await client.call("stray", "late");
  await host.waitForLog(/nothing caught this:\n.*ctx was used after/);
  const id = await client.start("listener", null);
  await host.waitForLog(/listening/);
  await client.abort(id);
  await host.waitForLog(/nothing caught this:\n.*being aborted/);
  expect(await client.call("stray", "well")).toEqual([host.child.pid]);

  await client.send("stray", "broken");
  expect(await host.ended).toBe(1);
  expect(host.log).toContain("SyntaxError");
});

test("a host stops during a setup that never ends, after the teardown of those before it", async () => {
  const events: string[] = [];
  const setup = () => {
    host.stop();
    return new Promise(() => {});
  };
  const parts = [
    tasklet({ name: "before", run() {}, teardown: () => events.push("teardown") }),
    tasklet({ name: "stuck", run() {}, setup, teardown: () => events.push("never set up") }),
    tasklet({ name: "after", run() {}, setup: () => events.push("too late") }),
  ];
  const host: Host = new Host(app(...parts), { controller, graceSeconds: 0, logLevel: "error" });
  await host.run();
  expect(events).toEqual(["teardown"]);
});

test.each<[unknown, unknown, string]>([
  [app(), controller, "give an object of options"],
  [app(), { address: controller }, "there is no option 'address'"],
  [app(), { logLevel: "warn" }, "one of debug, info, warning, error"],
  [app(), { graceSeconds: "5" }, "a number, 0 or more"],
  [flow("bare"), {}, "what app() gave"],
])("a host refuses wrong settings: %#", (given, options, message) => {
  const refused = refusal(() => new Host(given as never, options as never));
  expect(refused).toMatch(/^topology.invalid_setting/);
  expect(refused).toContain(message);
});

test.each<[string, (...all: never[]) => unknown]>([
  ["ctx.emit", Attempt.prototype.emit],
  ["task.commit", Running.prototype.commit],
  ["tx.abort", Transaction.prototype.abort],
])("%s says that it was destructured", async (name, method) => {
  const thrown = await (async () => method("id" as never))().catch((error) => error);
  const message = expect.stringContaining(`Write ${name}(...)`);
  expect(fromHandler(thrown)).toEqual({ code: "handler.invalid", message, final: true });
});

test("a handler's own read of undefined is not taken for that", async () => {
  const thrown = await (async () => JSON.parse("{}").absent.field)().catch((error) => error);
  expect(fromHandler(thrown)).toMatchObject({ code: "handler.failed", final: false });
});

test("a report has the errors of an aggregate, and a message that was added later", () => {
  const refused = new AggregateError([new Error("refused on IPv6"), new Error("refused on IPv4")]);
  expect(describe(new TypeError("fetch failed", { cause: refused }))).toMatch(/fetch failed.*IPv6.*IPv4/s);
  const error = new Error("declined");
  expect(error.stack).toContain("declined");
  error.message = "card 7 was declined";
  error.cause = error;
  expect(describe(error)).toMatch(/^card 7 was declined/);
});

test("an outcome that failed can be passed on as JSON", () => {
  const error = Object.assign(new Failure("task.failed", "no stock", { left: 0 }), { node: "reserve" });
  const expected = { error: { code: "task.failed", message: "no stock", data: { left: 0 }, node: "reserve" } };
  for (const write of [stringify, JSON.stringify]) expect(parse(write({ error }))).toEqual(expected);
});

test("a sleep refuses an option that it does not have, and a read what is no schema", () => {
  const when = { afterMs: 1, jitterMs: 1 };
  expect(refusal(() => Next.sleep({ _tag: "Wake" }, when))).toMatch(/^task.bad_wait: sleep has no option 'jitterMs'/);
  expect(refusal(() => validate({ id: z.string() } as never, {}, "the memo"))).toMatch(/^handler.invalid.*the memo/);
});

test("a Date is read under a schema whose id needs escaping", () => {
  const schema = z.object({ at: z.date().meta({ id: "shop/~time" }) });
  expect(validate(schema, { at: new Date(0).toJSON() }, "the input")).toEqual({ at: new Date(0) });
});
