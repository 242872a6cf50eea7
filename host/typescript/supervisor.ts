/** Keeps several host processes running. */

import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "./flags.js";
import { Log } from "./logs.js";

/** The exit code with which a child says that starting it again would not help. */
export const REFUSED = 78;
const RESTART_MS = 200;

/** Until `stopper` aborts, or a child is refused. Returns the exit code. */
export async function supervise(script: string, command: Command, stopper: AbortController): Promise<number> {
  const env = { ...process.env, ...command.variables, TASUKI_PROCESSES: "1" };
  const children = new Set<ChildProcess>();
  let isRefused = false;
  // A child also stops when this process is gone, which closes the same channel.
  stopper.signal.addEventListener("abort", () => {
    for (const child of children) if (child.connected) child.disconnect();
  });

  async function keepOne(): Promise<void> {
    while (!stopper.signal.aborted) {
      const child = fork(script, [command.app], { env });
      children.add(child);
      const [code, signal] = await once(child, "exit");
      children.delete(child);
      isRefused ||= code === REFUSED;
      if (isRefused) stopper.abort();
      if (stopper.signal.aborted) return;
      new Log(command.options).warning(`host process ${child.pid} ended with ${signal ?? code}; starting another`);
      await sleep(RESTART_MS);
    }
  }

  await Promise.all(Array.from({ length: command.processes }, keepOne));
  return Number(isRefused);
}
