/** A running host: sets its code up, keeps a stream to each shard, and drains when asked to stop. */

import { hostname } from "node:os";
import { TasukiError } from "../../proto/typescript/errors.js";
import { MIB } from "../../proto/typescript/limits.js";
import { resolveTarget, type TargetOptions } from "../../proto/typescript/targets.js";
import { App, type Registration } from "../../sdk/typescript/app.js";
import { COUNT, checkOptions, invalidSetting, type Rule, TEXT } from "../../sdk/typescript/options.js";
import { shown } from "../../sdk/typescript/texts.js";
import { Budget } from "./cells/cache.js";
import { withHooks } from "./hooks.js";
import { Line } from "./line.js";
import { LOG_FORMATS, LOG_LEVELS, Log, type LogOptions } from "./logs.js";
import { type Hosting, serveShards } from "./streams.js";
import { Activity, BEAT_MS, type Suspect } from "./watchdog.js";

const DEFAULT_TIMEOUT_SECONDS = 300;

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

// `resolveTarget` judges these, without showing them.
const OF_TARGET: Rule = [() => true, ""];
const AMOUNT: Rule = [(value) => typeof value === "number" && value >= 0, "a number, 0 or more"];
const oneOf = (choices: readonly unknown[]): Rule => [
  (value) => choices.includes(value),
  `one of ${choices.join(", ")}`,
];
const RULES: Record<keyof HostOptions, Rule> = {
  controller: OF_TARGET,
  token: OF_TARGET,
  tokenFile: OF_TARGET,
  ca: OF_TARGET,
  clientCert: OF_TARGET,
  clientKey: OF_TARGET,
  name: TEXT,
  graceSeconds: AMOUNT,
  cacheMib: AMOUNT,
  maxTasks: COUNT,
  logFormat: oneOf(LOG_FORMATS),
  logLevel: oneOf(LOG_LEVELS),
  killWhenStuck: oneOf([true, false]),
};

export class Host implements AsyncDisposable {
  /** Resolves once every shard that can be reached has accepted this host. Rejects if `run` ends before that. */
  readonly registered: Promise<void>;
  readonly #options: HostOptions;
  readonly #registration: Registration;
  readonly #log: Log;
  readonly #graceSeconds: number;
  readonly #stopper = new AbortController();
  #welcome = { resolve() {}, reject(_: unknown) {} };
  #running: Promise<void> | undefined;

  constructor(app: App, options: HostOptions = {}) {
    if (!(app instanceof App)) throw invalidSetting("the host", `it takes what app() gave, not ${shown(app)}`);
    checkOptions("the host", options, RULES);
    this.#options = options;
    this.#graceSeconds = options.graceSeconds ?? 10;
    // Bad settings are refused here, not on the thread that connects.
    resolveTarget(options);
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
      const [{ signal }, graceSeconds, log] = [this.#stopper, this.#graceSeconds, this.#log];
      signal.addEventListener("abort", () => log.info(`draining for up to ${graceSeconds} s`));
      this.#running = withHooks([...tasklets, ...tasks], () => this.#serve(), { signal, graceSeconds, log });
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
    const [graceSeconds, { cacheMib = 512 }] = [this.#graceSeconds, this.#options];
    const [stopper, log, registration] = [this.#stopper, this.#log, this.#registration];
    // The rest is for the states and inputs of runs in progress.
    const budget = new Budget(0.75 * MIB * cacheMib);
    const registered = this.#welcome.resolve;
    const hosting: Hosting = { registration, budget, activity, log, line, stopper, graceSeconds, registered };
    try {
      for (let count = 1; !stopper.signal.aborted; ) count = await serveShards(hosting, count);
    } finally {
      clearInterval(beating);
      await line.close();
    }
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
