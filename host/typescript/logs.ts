/** The host's own log, on standard error. */

import { writeSync } from "node:fs";

export const LOG_FORMATS = ["text", "json"] as const;
export const LOG_LEVELS = ["debug", "info", "warning", "error"] as const;

type Level = (typeof LOG_LEVELS)[number];

export interface LogOptions {
  /** Default: "text". */
  logFormat?: (typeof LOG_FORMATS)[number] | undefined;
  /** The least that is written. Default: "info". */
  logLevel?: Level | undefined;
}

export class Log {
  constructor(private readonly options: LogOptions) {}

  info(message: string): void {
    this.write("info", message);
  }

  warning(message: string): void {
    this.write("warning", message);
  }

  error(message: string): void {
    this.write("error", message);
  }

  private write(level: Level, message: string): void {
    const { logFormat = "text", logLevel = "info" } = this.options;
    if (LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(logLevel)) return;
    const time = new Date().toISOString();
    const line =
      logFormat === "json"
        ? JSON.stringify({ time, level, logger: "tasuki.host", message })
        : `${time} ${level} ${printable(message)}`;
    try {
      // A worker's `process.stderr` goes through the main thread, which may be the one that is blocked.
      writeSync(2, `${line}\n`);
    } catch {
      // A closed or full pipe is no reason to stop serving.
    }
  }
}

/** Keeps users' text from steering a terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}`);
}
