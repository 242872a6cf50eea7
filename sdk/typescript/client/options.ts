/** Refuses options that a method does not have, which the types do only for TypeScript, and only in a literal. */

import { checkOptionNames } from "../options.js";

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

export function known<Options>(method: keyof typeof METHODS | "Client", options: Options): Options {
  checkOptionNames(method, options, KNOWN.get(method) as string[], "request.invalid");
  return options;
}
