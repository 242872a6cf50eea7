#!/usr/bin/env node
/** `tasuki-host`, as one process or as the parent of several. */

import { fileURLToPath } from "node:url";
import { TasukiError } from "../../proto/typescript/errors.js";
import { describe } from "./errors.js";
import { type Command, readCommand, USAGE } from "./flags.js";
import { Host } from "./host.js";
import { loadApp } from "./loading.js";
import { Log, printable } from "./logs.js";
import { REFUSED, supervise } from "./supervisor.js";

/** For what is left to flush, such as spans. Handlers that were cut off may never let the process end by itself. */
const LINGER_MS = 1000;

/** How work is refused, having changed nothing, in a callback that outlasts its handler. */
const TOO_LATE = new Set([
  "ctx.expired",
  "state.mutated",
  "task.closed",
  "task.aborted",
  "handler.timeout",
  "host.detached",
]);

const isChild = process.send !== undefined;

function stopOnSignals(): AbortController {
  const stopper = new AbortController();
  for (const event of ["SIGTERM", "SIGINT", "disconnect"]) process.on(event, () => stopper.abort());
  process.channel?.unref();
  if (isChild && !process.connected) stopper.abort();
  return stopper;
}

/** What one handler has left running should not cost every Cell here its lease. */
function outliveStrays(log: Log): void {
  process.on("unhandledRejection", (error) => log.error(`nothing awaited this:\n${describe(error)}`));
  process.on("uncaughtExceptionMonitor", (error) => {
    // Any other may have left the host or the app in a broken state, and goes the way that Node or the app has set.
    if (!(error instanceof TasukiError && TOO_LATE.has(error.code))) return;
    process.once("uncaughtException", () => log.error(`nothing caught this:\n${describe(error)}`));
  });
}

async function serve({ app, options }: Command): Promise<number> {
  const host = new Host(await loadApp(app), { ...options, killWhenStuck: true });
  const { signal } = stopOnSignals();
  if (signal.aborted) return 0;
  signal.addEventListener("abort", () => host.stop());
  outliveStrays(new Log(options));
  await host.run();
  return 0;
}

async function main(): Promise<number> {
  let command: Command | undefined;
  try {
    command = readCommand(process.argv.slice(2));
    if (!command) {
      console.log(USAGE);
      return 0;
    }
    if (command.processes > 1) return await supervise(fileURLToPath(import.meta.url), command, stopOnSignals());
    return await serve(command);
  } catch (error) {
    if (!(error instanceof TasukiError)) throw error;
    console.error(printable(`error: ${error.code}: ${error.message}`));
    return !command ? 2 : isChild ? REFUSED : 1;
  }
}

process.exitCode = await main();
setTimeout(() => process.exit(), LINGER_MS).unref();
