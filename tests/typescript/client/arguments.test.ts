/** Odd arguments find what they name, or are refused with their cause before anything is sent. */

import { app, Client, flow, tasklet } from "tasuki";
import { Host } from "tasuki/host";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { Cluster } from "../support/cluster.js";

const counter = (name: string, keyed: object) =>
  flow(
    name,
    tasklet({
      name,
      ...keyed,
      state: { initial: () => ({ count: 0 }), changes: { counted: (state) => void state.count++ } },
      run: (_input, state) => state.counted(),
    }),
  );

const cluster = new Cluster();
let client: Client;
let host: Host;

beforeAll(async () => {
  await cluster.startController();
  const controller = cluster.address;
  host = new Host(app(counter("keyed", { keyBy: "key" }), counter("lone", {})), { controller, logLevel: "error" });
  void host.run();
  await host.registered;
  client = new Client({ controller });
});

afterAll(async () => {
  await client.close();
  await host[Symbol.asyncDispose]();
  await cluster.close();
});

const invalid = (message: string) => ({ code: "request.invalid", message: expect.stringContaining(message) });

test.each([new Date(0), new Uint8Array([255]), 2n ** 70n, { toJSON: () => 7 }])(
  "the value that keyed an input names its Cell: %o",
  async (key) => {
    await client.call("keyed", { key });
    expect(await client.state("keyed", "keyed", key)).toEqual({ count: 1 });
  },
);

test("what would be ignored, or fail after the input had gone, is refused", async () => {
  const refusals: [Promise<unknown>, string][] = [
    [client.state("lone", "lone", { schema: z.any() } as never), "and then the options"],
    [client.redrive("lone", 1 as never), "ids is 1"],
    [client.send("lone", 1, { signal: new AbortController() as never }), "AbortController's .signal"],
    [client.call("lone", 1, { schema: { count: z.number() } as never }), "a Standard Schema"],
    [client.sendMany("lone", [1], { id: "a" as never }), "a function"],
    [client.createRelay("lone", "other", { initValues: { lone: null as never } }), "states by key"],
    [client.conversationState("any", undefined as never, { ID: 1 } as never), "no option 'ID'"],
  ];
  await Promise.all(refusals.map(([refused, message]) => expect(refused).rejects.toMatchObject(invalid(message))));
  await client.call("lone", 1);
  expect(await client.state("lone", "lone", null as never)).toEqual({ count: 1 });
});

test.each(["http://127.0.0.1:1", new URL("http://127.0.0.1:1"), ["127.0.0.1:1"], 1])("%o is no address", (given) => {
  expect(() => new Client({ controller: given as string })).toThrow(expect.objectContaining(invalid("host:port")));
});

test("an abort ends a listing within its page", async () => {
  await client.sendMany("keyed", [{ key: "a" }, { key: "b" }, "no key", "no key"]);
  await Promise.all([client.append("notes", "note"), client.append("notes", "note"), client.drain("keyed")]);
  const aborter = new AbortController();
  const { signal } = aborter;
  const listings = [
    client.cells("keyed", "keyed", { signal }),
    client.deadLetters("keyed", { signal }),
    client.entries("notes", { signal }),
  ];
  for (const each of listings) await each.next();
  aborter.abort();
  for (const each of listings) await expect(each.next()).rejects.toBe(signal.reason);
});

test("sendMany does not wait for an idle source to report a refusal, or that the client is closed", async () => {
  async function* idle() {
    yield { key: "idle" };
    await new Promise(() => {});
  }
  await expect(client.sendMany("absent", idle())).rejects.toMatchObject({ code: "relay.not_found" });

  const other = new Client({ controller: cluster.address });
  const ended = other.sendMany("keyed", idle()).catch((error) => error.code);
  // The second is sent after the upload's one input, and so answered after it has been accepted.
  for (const _ of [1, 2]) await other.call("keyed", { key: "idle" });
  await other.close();
  expect(await ended).toBe("client.closed");
});
