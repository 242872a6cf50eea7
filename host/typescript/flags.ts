/** The command line of `tasuki-host`. Each flag has a `TASUKI_*` variable. */

import { parseArgs } from "node:util";
import { TasukiError } from "../../proto/typescript/errors.js";
import type { HostOptions } from "./host.js";
import { LOG_FORMATS, LOG_LEVELS } from "./logs.js";

const FLAGS = {
  controller: "ADDR  The controller's address, or several with commas between. Default: 127.0.0.1:7411.",
  processes: "N  How many host processes to keep running. Default: 1.",
  name: "TEXT  Shown in messages. Default: the machine's name and process id.",
  "grace-seconds": "N  How long handlers may finish after SIGTERM. Default: 10.",
  "cache-mib": "N  Memory for Cells' states; the coldest are unloaded. Default: 512.",
  "max-tasks": "N  The most tasks of one kind to run at once. Default: 4096.",
  "log-format": "text|json  Default: text.",
  "log-level": "LEVEL  debug, info, warning or error. Default: info.",
  token: "TOKEN  Prefer its variable or a file: other users can see a command line.",
  "token-file": "FILE  A file that holds the token.",
  ca: "FILE  The CA that signed the controller's certificate. Turns TLS on for loopback too.",
  "client-cert": "FILE  A certificate, for a controller that has --client-ca.",
  "client-key": "FILE  Its private key.",
};

type Flag = keyof typeof FLAGS;

export const USAGE = `Usage: tasuki-host APP [flags]

Runs an app's code for a controller. APP is a .ts or .js file whose default export is an app; FILE:name picks another.

${Object.entries(FLAGS)
  .map(([name, help]) => `  ${`--${name} ${help.split("  ")[0]}`.padEnd(24)}${help.split("  ")[1]}`)
  .join("\n")}

Each flag has a variable, such as TASUKI_GRACE_SECONDS.`;

export interface Command {
  app: string;
  processes: number;
  options: HostOptions;
  /** The flags that were given, as variables. Other users could read a token in a child's arguments. */
  variables: Record<string, string>;
}

/** Undefined for `--help`. */
export function readCommand(args: string[]): Command | undefined {
  const { values, positionals } = parse(args);
  if (values.help) return undefined;
  if (positionals.length !== 1) throw misused("give one APP, such as app.ts.");
  const given = values as Partial<Record<Flag, string>>;
  const text = (flag: Flag) => given[flag] ?? (process.env[variableOf(flag)] || undefined);
  const number = (flag: Flag, form: RegExp, sort: string) => {
    if (text(flag) === undefined) return undefined;
    if (form.test(text(flag) as string)) return Number(text(flag));
    throw misused(`--${flag} is ${JSON.stringify(text(flag))}; it must be ${sort}.`);
  };
  const count = (flag: Flag) => number(flag, /^[1-9]\d{0,8}$/, "a whole number above 0");
  const choice = <T extends string>(flag: Flag, choices: readonly T[]) => {
    if (text(flag) === undefined || choices.includes(text(flag) as T)) return text(flag) as T | undefined;
    throw misused(`--${flag} is ${JSON.stringify(text(flag))}; it must be one of ${choices.join(", ")}.`);
  };
  const options: HostOptions = {
    name: text("name"),
    graceSeconds: number("grace-seconds", /^\d*\.?\d+$/, "a number, 0 or more"),
    cacheMib: number("cache-mib", /^\d+$/, "a whole number"),
    maxTasks: count("max-tasks"),
    logFormat: choice("log-format", LOG_FORMATS),
    logLevel: choice("log-level", LOG_LEVELS),
    // `resolveTarget` reads the variables of these.
    controller: given.controller,
    token: given.token,
    tokenFile: given["token-file"],
    ca: given.ca,
    clientCert: given["client-cert"],
    clientKey: given["client-key"],
  };
  const variables = {
    ...((given.token ?? given["token-file"]) !== undefined && { TASUKI_TOKEN: "", TASUKI_TOKEN_FILE: "" }),
    ...Object.fromEntries(Object.entries(given).map(([flag, value]) => [variableOf(flag), value])),
  };
  return { app: positionals[0] as string, processes: count("processes") ?? 1, options, variables };
}

function parse(args: string[]) {
  const options = Object.fromEntries(Object.keys(FLAGS).map((name) => [name, { type: "string" } as const]));
  try {
    return parseArgs({ args, allowPositionals: true, options: { ...options, help: { type: "boolean", short: "h" } } });
  } catch (error) {
    throw misused(`${(error as Error).message.split(". To specify")[0]}.`);
  }
}

function variableOf(flag: string): string {
  return `TASUKI_${flag.toUpperCase().replaceAll("-", "_")}`;
}

function misused(message: string): TasukiError {
  return new TasukiError("request.invalid", `${message} See tasuki-host --help.`);
}
