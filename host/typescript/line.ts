/**
 * The connection to a controller, as the event loop sees it. A thread of its own keeps it, because grpc-js answers
 * pings on the loop that it runs on: a handler that blocked that one would lose the host its leases, and run twice.
 */

import { Worker } from "node:worker_threads";
import { TasukiError } from "../../proto/typescript/errors.js";
import type { Writer } from "./attachment.js";
import type { Ending, Order, Setup } from "./line-thread.js";

export class Line implements Writer {
  private readonly worker: Worker;
  private receive: (message: Uint8Array) => void = () => {};
  private settle: (failure: Error | undefined) => void = () => {};
  private crash: Error | undefined;

  constructor(setup: Setup) {
    this.worker = startThread(setup);
    this.worker.on("message", (news: Uint8Array | Ending) => {
      if (news instanceof Uint8Array) this.receive(news);
      else this.settle(news.code ? new TasukiError(news.code, news.message) : undefined);
    });
    this.worker.on("error", (error) => {
      this.crash = error;
      this.settle(error);
    });
  }

  /** One stream, once there is a connection. Resolves when it ends or breaks. Rejects with what `receive` throws. */
  attach(hello: Uint8Array, receive: (message: Uint8Array) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.crash) throw this.crash;
      let thrown: unknown;
      this.receive = (message) => {
        try {
          if (!thrown) receive(message);
        } catch (error) {
          thrown = error;
          this.cancel();
        }
      };
      this.settle = (failure) => ((thrown ?? failure) ? reject(thrown ?? failure) : resolve());
      this.order({ hello });
    });
  }

  /** The message must have its memory to itself, which passes to the other thread. */
  send(message: Uint8Array): void {
    this.worker.postMessage(message, [message.buffer as ArrayBuffer]);
  }

  end(): void {
    this.order("end");
  }

  cancel(): void {
    this.order("cancel");
  }

  async close(): Promise<void> {
    await this.worker.terminate();
  }

  private order(order: Order): void {
    this.worker.postMessage(order);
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
