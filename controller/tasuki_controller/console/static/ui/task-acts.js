// What an operator can do to a task.

import { h } from "../lib/dom.js";
import { failure, nonce, rpc } from "../lib/rpc.js";
import { askFirst, atOnce, button, checkedJson, field, input, jsonArea } from "./acts.js";

export function taskActions(task) {
  return !task.ended_at_ms && [
    button("Abort", abort(task), { style: "danger" }),
    task.status === "blocked" && button("Retry", retry(task), { picture: "undo" }),
    !task.outcome && !task.abort_requested && button("Signal", () => signal(task), { style: "primary", picture: "send" }),
  ];
}

const retry = ({ id }) => atOnce(async () => {
  await rpc("RetryTask", { id });
  return "The task tries again.";
});

const abort = ({ id }) => askFirst({
  title: "Abort this task?",
  text: "It and all that it owns are stopped, and their abort handlers run. This cannot be undone.",
  fields: () => h("label", { class: "tick" }, input("force", { type: "checkbox" }), "Force: end what no host can run as orphaned, with no cleanup"),
  verb: "Abort",
  act: async ({ force }) => {
    await rpc("AbortTask", { id, force: Boolean(force) });
    return "The task is marked to be aborted.";
  },
});

function signal({ id, waiting }) {
  const awaited = waiting?.on === "signal" ? waiting.names : [];
  // One for each dialog, so that trying again after a lost answer sends nothing twice.
  const dedupe_id = nonce();
  askFirst({
    title: "Send a signal",
    text: awaited.length ? `The task is waiting for the signal “${awaited.join("” or “")}”.` : "It is kept until the task waits for that name.",
    fields: () => [field("Name", input("name", { value: awaited[0] ?? "", required: true })), field("Payload", jsonArea("null", 5), "JSON")],
    verb: "Send signal",
    danger: false,
    act: async ({ name, json }) => {
      const { delivered } = await rpc("SignalTask", { id, name, json: checkedJson(json), dedupe_id });
      if (!delivered) throw failure("signal.not_delivered", "The task has decided its outcome, or is being aborted.");
      return `Sent the signal ${name}.`;
    },
  })();
}
