/** A host and a client for test_following.py. The arguments are relays' names, one for each shard. */

import { deepEqual, equal, ok, rejects } from "node:assert/strict";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { app, Client, flow, Next, task, tasklet } from "tasuki";
import { Host } from "tasuki/host";
import { z } from "zod";

const relays = process.argv.slice(2);
const upTo = (length: number) => Array.from({ length }, (_, n) => n);

const sum = tasklet({
  name: "sum",
  keyBy: "k",
  input: z.object({ k: z.string(), n: z.number() }),
  state: {
    initial: () => ({ total: 0 }),
    changes: {
      added(state, n: number) {
        state.total += n;
      },
    },
  },
  run({ n }, state, ctx) {
    state.added(n);
    ctx.emit(state.total);
  },
});

/** Its result is the payloads of its first signals, in the order that they came. */
const gather = task({
  name: "gather",
  input: z.number(),
  checkpoints: { Heard: z.object({ payloads: z.array(z.unknown()) }) },
  initial: () => ({ _tag: "Heard", payloads: [] }),
  phases: {
    Heard({ checkpoint, signal, input }) {
      const payloads = [...checkpoint.payloads, ...(signal ? [signal.payload] : [])];
      return payloads.length === input ? Next.complete(payloads) : Next.receive({ _tag: "Heard", payloads }, "go");
    },
  },
});

await using host = new Host(app(...relays.map((name) => flow(name, sum)), gather));
await Promise.race([host.run(), host.registered]);
await using client = new Client();
const senders = relays.map((relay) => ({ relay, rounds: 0 }));
let isOver = false;

// The first round is made before the map is known. Each input adds its own number.
async function keepSending(sender: (typeof senders)[number]): Promise<void> {
  for (const { relay } = sender; !isOver; sender.rounds++, await sleep(50)) {
    const [a, b, c] = upTo(3).map((n) => ({ k: "k", n: 3 * sender.rounds + n }));
    await Promise.all([client.send(relay, a), client.call(relay, b, { timeoutSeconds: 600 })]);
    await client.sendMany(relay, [c]);
    equal((await client.execute(gather, 0, { conversation: relay })).status, "completed");
  }
}

async function findATaskAwayFromItsId(): Promise<void> {
  const [id = "", conversation] = relays;
  await client.start(gather, 20, { id, conversation });
  await using stranger = new Client();
  await using hasty = new Client();
  await rejects(hasty.wait(id, { timeoutSeconds: 0.01 }), { code: "wait.timeout" });
  const signals = upTo(20).map((n) => stranger.signal(id, "go", n));
  const [outcome, ...delivered] = await Promise.all([stranger.wait(id), ...signals]);
  deepEqual(outcome.status === "completed" && outcome.result, upTo(20));
  ok(delivered.every(Boolean));
  for (const work of [() => stranger.wait("nobody"), () => stranger.signal("nobody", "go")]) {
    await rejects(work, { code: "task.not_found" });
  }
}

const sending = Promise.all(senders.map(keepSending));
await findATaskAwayFromItsId();
for await (const line of createInterface(process.stdin)) {
  if (line) break;
  for (const [sender, before] of senders.map((each) => [each, each.rounds] as const)) {
    while (sender.rounds <= before + 1) await sleep(10);
  }
  console.log("moved on");
}
isOver = true;
await sending;
for (const { relay, rounds } of senders) {
  await client.drain(relay);
  const totals = [];
  for await (const { value } of client.read(relay)) totals.push(value);
  deepEqual(
    totals,
    upTo(3 * rounds).map((n) => (n * (n + 1)) / 2),
  );
}
console.log("in order");
