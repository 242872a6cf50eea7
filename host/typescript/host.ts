/** A running host: sets its code up, keeps a stream to the controller, and drains when asked to stop. */

import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { create, toBinary } from "@bufbuild/protobuf";
import { TasukiError } from "../../proto/typescript/errors.js";
import { MIB } from "../../proto/typescript/limits.js";
import { reconnectDelays, resolveTarget, type TargetOptions } from "../../proto/typescript/transport.js";
import { AttachRequestSchema } from "../../proto/typescript/v1/host_pb.js";
import type { App, Registration } from "../../sdk/typescript/app.js";
import { Attachment } from "./attachment.js";
import { describe } from "./errors.js";
import { Line } from "./line.js";
import { Log, type LogOptions } from "./logs.js";
import { Activity, BEAT_MS, type Suspect } from "./watchdog.js";

const PULSE_MS = 1000;
const GOODBYE_MS = 2000;
const DEFAULT_TIMEOUT_SECONDS = 300;
/** The longest that `setTimeout` waits. */
const LONGEST_MS = 2 ** 31 - 1;
/** The errors that trying again would not cure. */
const FINAL = /^(access|topology)\./;

export interface HostOptions extends TargetOptions, LogOptions {
  /** Shown in messages. Default: the machine's name and the process id. */
  name?: string | undefined;
  /** How long running handlers may finish after `stop`. Default: 10. */
  graceSeconds?: number | undefined;
  /** The memory for Cells' states, past which the coldest are unloaded. Default: 512. */
  cacheMib?: number | undefined;
  /** The most tasks of one kind that run here at once. Default: 4096. */
  maxTasks?: number | undefined;
  /** Kill the process if a handler blocks the event loop past its timeout. `tasuki-host` does. */
  killWhenStuck?: boolean | undefined;
}

interface Hooked {
  name: string;
  options: { setup?(): unknown; teardown?(): unknown };
}

export class Host implements AsyncDisposable {
  /** Resolves once the controller has accepted this host. Rejects if `run` ends before that. */
  readonly registered: Promise<void>;
  readonly #options: HostOptions;
  readonly #address: string;
  readonly #registration: Registration;
  readonly #log: Log;
  readonly #stopper = new AbortController();
  #welcome = { resolve() {}, reject(_: unknown) {} };
  #running: Promise<void> | undefined;

  constructor(app: App, options: HostOptions = {}) {
    this.#options = options;
    this.#address = resolveTarget(options).address;
    this.#registration = app.describe(options.name || `${hostname()}:${process.pid}`, options.maxTasks);
    this.#log = new Log(options);
    this.registered = new Promise((resolve, reject) => {
      this.#welcome = { resolve, reject };
    });
    this.registered.catch(() => {});
  }

  /** Serves until `stop`, or until an operator drains it. Rejects if the controller refuses it, or a hook throws. */
  run(): Promise<void> {
    if (!this.#running) {
      const { tasklets, tasks } = this.#registration;
      this.#running = withHooks([...tasklets, ...tasks], () => this.#serve());
      const stopped = new TasukiError("host.detached", "the host stopped before the controller had accepted it.");
      this.#running.then(() => this.#welcome.reject(stopped), this.#welcome.reject);
    }
    return this.#running;
  }

  /** Drains, and then `run` resolves. */
  stop(): void {
    this.#stopper.abort();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.stop();
    await this.#running;
  }

  async #serve(): Promise<void> {
    const suspects = suspectsIn(this.#registration);
    const activity = new Activity(suspects.length);
    const line = new Line({ options: { ...this.#options }, activity: activity.slots, suspects });
    const beating = setInterval(() => activity.beat(), BEAT_MS);
    const { signal } = this.#stopper;
    try {
      for (let delays = reconnectDelays(); !signal.aborted; ) {
        if (await this.#attach(line, activity)) delays = reconnectDelays();
        await sleep(delays.next().value, undefined, { signal }).catch(() => {});
      }
    } finally {
      clearInterval(beating);
      await line.close();
    }
  }

  /** One stream, to its end. Returns whether the controller accepted it. */
  async #attach(line: Line, activity: Activity): Promise<boolean> {
    const { hello } = this.#registration;
    const { signal } = this.#stopper;
    // The rest is for the states and inputs of runs in progress.
    const cacheBytes = 0.75 * MIB * (this.#options.cacheMib ?? 512);
    const attachment = new Attachment(this.#registration, cacheBytes, activity, line);
    const timers = [setInterval(() => (attachment.storeId ? attachment.pulse() : this.#complain("")), PULSE_MS)];
    const drain = () => {
      if (!attachment.storeId) return line.cancel();
      const { graceSeconds = 10 } = this.#options;
      const graceMs = Math.min(1000 * graceSeconds, LONGEST_MS);
      this.#log.info(`draining for up to ${graceSeconds} s`);
      attachment.drain();
      const leave = () => {
        attachment.end();
        timers.push(setTimeout(() => line.cancel(), GOODBYE_MS));
      };
      timers.push(setTimeout(leave, graceMs));
    };
    signal.addEventListener("abort", drain);
    try {
      await line.attach(toBinary(AttachRequestSchema, create(AttachRequestSchema, { hello })), (message) => {
        const response = attachment.receive(message);
        if (response.welcome) {
          this.#log.info(`host ${hello.name} is attached to ${this.#address}`);
          this.#hasComplained = false;
          this.#welcome.resolve();
        }
        if (response.drain) this.stop();
      });
      this.#complain("the connection ended");
    } catch (error) {
      if (!(error instanceof TasukiError) || FINAL.test(error.code)) throw error;
      this.#complain(`${error.code}: ${error.message}`);
    } finally {
      signal.removeEventListener("abort", drain);
      for (const timer of timers) clearTimeout(timer);
      attachment.cancel();
    }
    return attachment.storeId !== "";
  }

  #hasComplained = false;

  #complain(cause: string): void {
    if (this.#hasComplained || this.#stopper.signal.aborted) return;
    this.#hasComplained = true;
    this.#log.warning(`no controller at ${this.#address} (${cause || "no answer"}); trying again until there is`);
  }
}

function suspectsIn({ tasklets, tasks }: Registration): Suspect[] {
  const phaseTimeouts = tasks.flatMap(({ options, spec }) =>
    Object.keys(options.phases).map((tag) => spec.phases[tag]?.timeoutSeconds ?? Number.POSITIVE_INFINITY),
  );
  return [
    ...tasklets.map(({ name, spec }) => ({
      name: `tasklet '${name}'`,
      timeoutMs: 1000 * (spec.timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS),
    })),
    {
      name: tasks.length === 1 ? `task '${tasks[0]?.name}'` : "a task",
      timeoutMs: 1000 * Math.max(0, ...phaseTimeouts),
    },
  ];
}

/** All that were set up are torn down, last first, whatever fails. */
async function withHooks([first, ...rest]: Hooked[], work: () => Promise<void>): Promise<void> {
  if (!first) return work();
  await callHook(first, "setup");
  try {
    await withHooks(rest, work);
  } finally {
    await callHook(first, "teardown");
  }
}

async function callHook({ name, options }: Hooked, hook: "setup" | "teardown"): Promise<void> {
  try {
    await options[hook]?.();
  } catch (error) {
    throw new TasukiError(`host.${hook}_failed`, `${hook} of '${name}' threw:\n${describe(error)}`);
  }
}
