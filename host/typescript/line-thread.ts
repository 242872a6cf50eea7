/** The thread behind a `Line`. It passes bytes both ways, and runs the watchdog. */

import { setTimeout as sleep } from "node:timers/promises";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { TasukiError } from "../../proto/typescript/errors.js";
import { type Link, Owners } from "../../proto/typescript/owners.js";
import { resolveTarget, type TargetOptions } from "../../proto/typescript/targets.js";
import { Disconnected, type Stream } from "../../proto/typescript/transport.js";
import { HostService } from "../../proto/typescript/v1/host_pb.js";
import { Log, type LogOptions } from "./logs.js";
import { type Suspect, watch } from "./watchdog.js";

export interface Setup {
  options: TargetOptions & LogOptions & { killWhenStuck?: boolean | undefined };
  activity: Int32Array;
  suspects: Suspect[];
}

/** Asks for a stream. All else about it passes through the port. */
export interface Opening {
  shard: number;
  /** How many shards there are taken to be. If that is wrong, the stream ends at once. */
  count: number;
  hello: Uint8Array;
  /** To wait first, after a failure. */
  delayMs: number;
  port: MessagePort;
}

/** Bytes are a message to send. */
export type Order = Uint8Array | "end" | "cancel";

/** Bytes are a message received. */
export type News = Uint8Array | { place: string; isFound: boolean } | Ending;

/** Follows a stream's last message. It has a code if the controller refused the stream. */
export interface Ending {
  code?: string;
  message: string;
  count: number;
}

const ATTACH = HostService.method.attach;

const { options, activity, suspects } = workerData as Setup;
const log = new Log(options);
const aborters = new Set<AbortController>();
const owners = new Owners(resolveTarget(options), () => {
  for (const aborter of aborters) aborter.abort();
});

async function attach({ shard, count, hello, delayMs, port }: Opening): Promise<Omit<Ending, "count">> {
  if (count !== owners.count) return { message: "" };
  const aborter = new AbortController();
  const { signal } = aborter;
  const place = (isFound: boolean) => port.postMessage({ place: owners.place(shard), isFound } satisfies News);
  let link: Link | undefined;
  let stream: Stream<typeof ATTACH.input> | undefined;
  port.on("message", (order: Order) => {
    if (order instanceof Uint8Array) void stream?.write(order);
    else if (order === "end") stream?.end();
    else aborter.abort();
  });
  aborters.add(aborter);
  try {
    if (delayMs) await sleep(Math.min(delayMs, owners.longestDelayMs), undefined, { signal });
    place(false);
    link = await owners.reach(shard, signal);
    place(true);
    stream = await link.channel.stream(
      ATTACH,
      shard,
      (response) => {
        // A copy, since its memory may be shared with other messages.
        const bytes = new Uint8Array(response);
        port.postMessage(bytes, [bytes.buffer]);
      },
      signal,
    );
    void stream.write(hello);
    await stream.ended;
  } catch (error) {
    if (error instanceof TasukiError) return { code: error.code, message: error.message };
    if (signal.aborted) return { message: "" };
    if (!(error instanceof Disconnected)) throw error;
    if (link) owners.lost(link, shard);
    if (link?.channel.isReady) return { message: error.message };
  } finally {
    aborters.delete(aborter);
  }
  return { message: "" };
}

parentPort?.on("message", async (opening: Opening) => {
  const ending = await attach(opening);
  opening.port.postMessage({ ...ending, count: owners.count } satisfies Ending);
});

watch(activity, suspects, log, (culprit) => {
  if (!options.killWhenStuck) return;
  log.error(`ending this process, because ${culprit} holds the event loop past its timeout.`);
  // Nothing gentler reaches a loop that does not turn.
  process.kill(process.pid, "SIGKILL");
});
