/** Refuses options that a method does not have, which the types do only for TypeScript, and only in a literal. */

import { TasukiError } from "../../../proto/typescript/errors.js";
import { checkOptionNames, FUNCTION, type Rule, SCHEMA } from "../options.js";
import { shown } from "../texts.js";

const OF_TASK = "id conversation background";

// The methods all take `signal` too.
const METHODS = {
  send: "id",
  sendMany: "id",
  call: "id output timeoutSeconds schema",
  run: "id deadlineSeconds timeoutSeconds schema",
  startRun: "id deadlineSeconds",
  waitRun: "timeoutSeconds schema",
  getRun: "schema",
  cancelRun: "",
  drain: "",
  advance: "",
  read: "output start follow reader schema",
  state: "schema",
  cells: "schema",
  deadLetters: "",
  redrive: "",
  createRelay: "initValues",
  start: OF_TASK,
  execute: `${OF_TASK} timeoutSeconds schema`,
  wait: "timeoutSeconds kind schema",
  get: "kind schema",
  abort: "force",
  signal: "dedupeId",
  entries: "start follow",
  append: "",
  conversationState: "schema",
  abortConversation: "background force",
  waitIdle: "background",
};

const KNOWN = new Map(Object.entries(METHODS).map(([method, names]) => [method, `${names} signal`.trim().split(" ")]));
KNOWN.set("Client", "controller token tokenFile ca clientCert clientKey connectSeconds reconnectSeconds".split(" "));

const SIGNAL: Rule = [
  (value) => FUNCTION[0]((value as AbortSignal).addEventListener),
  "an AbortSignal, such as an AbortController's .signal",
];
const ID_OF: Rule = [FUNCTION[0], "a function that gives each value's id"];

export function known<Options>(method: keyof typeof METHODS | "Client", options: Options): Options {
  checkOptionNames(method, options, KNOWN.get(method) as string[], "request.invalid");
  // These would otherwise fail only once the request had been sent.
  const { signal, schema, id } = (options ?? {}) as Record<string, unknown>;
  if (signal) check(method, "signal", signal, SIGNAL);
  if (schema) check(method, "schema", schema, SCHEMA);
  if (id !== undefined && method === "sendMany") check(method, "id", id, ID_OF);
  return options;
}

function check(method: string, name: string, value: unknown, [test, wanted]: Rule): void {
  if (test(value)) return;
  throw new TasukiError("request.invalid", `the ${name} of ${method} is ${shown(value)}; it must be ${wanted}.`);
}
