/** A controller and Python hosts as real processes. `python` must be that of an environment with Tasuki. */

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { vi } from "vitest";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
export const TASUKI = ["python", "-m", "tasuki_cli"];
/** Runs a script from its source. */
export const NODE = [process.execPath, "--import", "tsx"];

export class Process {
  log = "";
  readonly child: ChildProcess;
  /** With its exit code, once all its output is in `log`. */
  readonly ended: Promise<number | null>;

  constructor([program = "", ...args]: string[], variables: Record<string, string> = {}) {
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("TASUKI_"));
    const env = { ...Object.fromEntries(inherited), TASUKI_HTTP: "off", ...variables };
    this.child = spawn(program, args, { cwd: ROOT, env });
    this.ended = once(this.child, "close").then(([code]) => code);
    for (const output of [this.child.stdout, this.child.stderr]) {
      output?.on("data", (text) => {
        this.log += text;
      });
    }
  }

  waitForLog(pattern: RegExp): Promise<RegExpExecArray> {
    const probe = () => {
      const match = pattern.exec(this.log);
      if (!match) throw new Error(`the process has not said ${pattern}:\n${this.log}`);
      return match;
    };
    return Promise.race([vi.waitFor(probe, { timeout: 60_000, interval: 20 }), this.ended.then(probe)]);
  }

  async kill9(): Promise<void> {
    this.child.kill("SIGKILL");
    await this.ended;
  }
}

export class Cluster {
  readonly directory = mkdtempSync(join(tmpdir(), "tasuki-"));
  address = "127.0.0.1:0";
  controller: Process | undefined;
  readonly #processes: Process[] = [];

  spawn(command: string[], variables: Record<string, string> = {}): Process {
    const started = new Process(command, { TASUKI_CONTROLLER: this.address, ...variables });
    this.#processes.push(started);
    return started;
  }

  /** On a free port the first time, and on the same one after. */
  async startController(...flags: string[]): Promise<Process> {
    const data = join(this.directory, "data");
    this.controller = this.spawn([...TASUKI, "controller", "--data", data, "--listen", this.address, ...flags]);
    this.address = (await this.controller.waitForLog(/listening on (\S+),/))[1] as string;
    return this.controller;
  }

  /** `app` is a path from the repository's root, in either language. */
  async startHost(app: string, ...flags: string[]): Promise<Process> {
    const program = app.endsWith(".py") ? [...TASUKI, "host"] : [...NODE, "host/typescript/main.ts"];
    const host = this.spawn([...program, app, ...flags]);
    await host.waitForLog(/is attached/);
    return host;
  }

  async close(): Promise<void> {
    await Promise.all(this.#processes.map((each) => each.kill9()));
    rmSync(this.directory, { recursive: true });
  }
}
