/** Finds the app that a command line names. */

import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { TasukiError } from "../../proto/typescript/errors.js";
import { App } from "../../sdk/typescript/app.js";
import { describe } from "./errors.js";

export async function loadApp(reference: string): Promise<App> {
  const [, path = reference, name = "default"] = /^(.+):([A-Za-z_$][\w$]*)$/.exec(reference) ?? [];
  if (!existsSync(path)) throw new TasukiError("app.not_found", `there is no file ${path}.`);
  let exported: Record<string, unknown>;
  try {
    if (/\.[cm]?tsx?$/.test(path)) await registerTsx();
    exported = await import(pathToFileURL(path).href);
  } catch (error) {
    if (error instanceof TasukiError) throw error;
    throw new TasukiError("app.failed", `${path} threw while loading:\n${describe(error)}`);
  }
  const found = exported[name];
  if (found instanceof App) return found;
  // CommonJS has its exports under `default`.
  if ([found, Object(exported.default)[name]].some((each) => each?.constructor?.name === App.name)) {
    const advice = `Put "type": "module" in package.json, and run the tasuki-host that is installed beside it.`;
    throw new TasukiError("app.failed", `${path} has loaded a second copy of tasuki, as CommonJS does. ${advice}`);
  }
  const other = Object.keys(exported).find((each) => exported[each] instanceof App);
  const advice = other ? `Did you mean ${path}:${other}?` : "Add `export default app(flow(...))` to it.";
  throw new TasukiError("app.not_found", `${path} has no app as its ${name} export. ${advice}`);
}

/** For both kinds of module, since the app may import either. */
async function registerTsx(): Promise<void> {
  (await import("tsx/esm/api")).register();
  (await import("tsx/cjs/api")).register();
}
