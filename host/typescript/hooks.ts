/** Runs the `setup` and `teardown` of an app's tasklets and tasks. */

import { LONGEST_TIMER_MS, onAbort } from "../../proto/typescript/aborts.js";
import { TasukiError } from "../../proto/typescript/errors.js";
import { describe } from "./errors.js";
import type { Log } from "./logs.js";

interface Hooked {
  name: string;
  options: { setup?(): unknown; teardown?(): unknown };
}

interface Stopping {
  signal: AbortSignal;
  graceSeconds: number;
  log: Log;
}

/** All that were set up are torn down, last first, whatever fails. Nothing more begins once the host is stopped. */
export async function withHooks([first, ...rest]: Hooked[], work: () => Promise<void>, stop: Stopping): Promise<void> {
  if (stop.signal.aborted) return;
  if (!first) return work();
  if (!(await setUp(first, stop))) return;
  try {
    await withHooks(rest, work, stop);
  } finally {
    await callHook(first, "teardown");
  }
}

/** Whether it ended in time. One that waits for ever, as for a database, must not make the host deaf to SIGTERM. */
function setUp(hooked: Hooked, { signal, graceSeconds, log }: Stopping): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  let forget = () => {};
  return new Promise<boolean>((resolve, reject) => {
    const giveUp = () => {
      log.warning(`setup of '${hooked.name}' has not ended; stopping without it`);
      resolve(false);
    };
    forget = onAbort(signal, () => {
      timer = setTimeout(giveUp, Math.min(1000 * graceSeconds, LONGEST_TIMER_MS));
    });
    callHook(hooked, "setup").then(() => resolve(true), reject);
  }).finally(() => {
    clearTimeout(timer);
    forget();
  });
}

async function callHook({ name, options }: Hooked, hook: "setup" | "teardown"): Promise<void> {
  try {
    await options[hook]?.();
  } catch (error) {
    throw new TasukiError(`host.${hook}_failed`, `${hook} of '${name}' threw:\n${describe(error)}`);
  }
}
