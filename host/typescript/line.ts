/**
 * The connections to the controllers, as the event loop sees them. A thread of its own keeps them, because grpc-js
 * answers pings on the loop that it runs on: a handler that blocked that one would lose the host its leases.
 */

import { MessageChannel, Worker } from "node:worker_threads";
import { TasukiError } from "../../proto/typescript/errors.js";
import type { Writer } from "./attachment.js";
import type { Ending, News, Opening, Order, Setup } from "./line-thread.js";

export interface Listener {
  receive(message: Uint8Array): void;
  /** Says where the shard is looked for, or has been found. */
  placed(place: string, isFound: boolean): void;
}

/** One stream. */
export interface Call extends Writer {
  cancel(): void;
  /** Resolves when it ends or breaks. Rejects with a refusal, or with what `receive` throws. */
  readonly ended: Promise<Ending>;
}

export class Line {
  private readonly worker: Worker;
  private readonly failures = new Set<(error: unknown) => void>();
  private crash: Error | undefined;

  constructor(setup: Setup) {
    this.worker = startThread(setup);
    this.worker.on("error", (error) => {
      this.crash = error;
      for (const fail of this.failures) fail(error);
    });
  }

  /** It begins once there is a connection to the shard's owner. */
  open(opening: Omit<Opening, "port">, listener: Listener): Call {
    if (this.crash) throw this.crash;
    const { port1: port, port2 } = new MessageChannel();
    const order = (what: Order) => port.postMessage(what);
    const ended = new Promise<Ending>((resolve, reject) => {
      let thrown: unknown;
      this.failures.add(reject);
      port.on("close", () => this.failures.delete(reject));
      port.on("message", (news: News) => {
        if (news instanceof Uint8Array) {
          try {
            if (!thrown) listener.receive(news);
          } catch (error) {
            thrown = error;
            order("cancel");
          }
        } else if ("place" in news) listener.placed(news.place, news.isFound);
        else if (thrown ?? news.code) reject(thrown ?? new TasukiError(news.code as string, news.message));
        else resolve(news);
      });
    });
    this.worker.postMessage({ ...opening, port: port2 }, [port2]);
    return {
      // The message must have its memory to itself, which passes to the other thread.
      send: (message) => port.postMessage(message, [message.buffer as ArrayBuffer]),
      end: () => order("end"),
      cancel: () => order("cancel"),
      ended: ended.finally(() => port.close()),
    };
  }

  async close(): Promise<void> {
    await this.worker.terminate();
  }
}

function startThread(workerData: Setup): Worker {
  // What the process preloads, such as OpenTelemetry, is for users' code.
  const options = { workerData, execArgv: [], env: { ...process.env, NODE_OPTIONS: "" } };
  if (import.meta.url.endsWith(".js")) return new Worker(new URL("line-thread.js", import.meta.url), options);
  // Run from its source, a thread needs a loader of its own.
  const [self, entry] = [import.meta.url, new URL("line-thread.ts", import.meta.url)].map((url) => JSON.stringify(url));
  const load = `require("node:module").createRequire(${self})("tsx/cjs/api").require(${entry}, ${self})`;
  return new Worker(load, { ...options, eval: true });
}
