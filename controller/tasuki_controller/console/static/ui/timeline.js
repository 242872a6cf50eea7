// What a saga run has done, in order, and what it has left open.

import { h } from "../lib/dom.js";
import { moment, span } from "../lib/format.js";
import { to } from "../lib/links.js";
import { icon } from "./icons.js";
import { badge, errorLine, keyName, mono, muted, named, trouble } from "./parts.js";
import { expandable } from "./value.js";

export function timeline(relay, run) {
  const step = (key, tone, picture, title, { node, key: cell, at_ms }, ...details) =>
    h("li", { class: tone, key },
      h("span", { class: "marker" }, icon(picture)),
      h("div", {},
        h("p", {}, h("strong", {}, title), node && [" ", mono(node)], typeof cell === "string" && [muted(" · "), named(keyName(cell), to.cell(relay, node, cell))]),
        details),
      at_ms && h("time", { class: "muted", title: moment(at_ms) }, `+${span(at_ms - run.started_at_ms)}`));
  const emitted = (outputs = []) => [outputs.slice(0, 5).map((value) => expandable(value)), outputs.length > 5 && muted(`and ${outputs.length - 5} more`)];
  const done = (action, tone, picture, title) =>
    (run.history ?? []).map((each, i) => each.action === action && step(i, tone, picture, title, each, emitted(each.outputs)));
  const ending = !run.error ? "Completed" : run.skipped?.length ? "Undone, but for what was skipped" : "Undone";
  const failure = run.error?.node ? "Failed at" : "Began to unwind";

  return h("ol", { class: "timeline" },
    step("start", "plain", "play", "Started", { at_ms: run.started_at_ms }),
    done("run", "good", "check", "Ran"),
    run.error && step("error", "bad", "cross", failure, run.error, brief(run.error)),
    (run.in_doubt ?? []).map((doubt) => step(doubt.idempotency_key, "warn", "doubt", "In doubt at", doubt,
      h("p", { class: "muted" }, doubt.reconciled ? [badge("reconciled"), " Its reconcile hook has run."] : "It may have acted outside, and has not been reconciled."),
      h("p", { class: "muted" }, "Idempotency key ", h("code", {}, doubt.idempotency_key)), expandable(doubt.input), emitted(doubt.outputs))),
    done("compensate", "wait", "undo", "Compensated"),
    (run.skipped ?? []).map((hook, i) => step(`skip ${i}`, "warn", "skip", `Skipped ${hook.action} at`, hook, brief(hook.error))),
    run.stuck
      ? step("stuck", "bad", "alert", `Stuck in ${run.stuck.action} at`, run.stuck, brief(run.stuck.error))
      : (run.waiting_on ?? []).map((node) => step(`at ${node}`, "busy", "schedules", "Waiting for", { node })),
    run.ended_at_ms && step("end", run.error ? "wait" : "good", "check", ending, { at_ms: run.ended_at_ms }));
}

function brief(error) {
  return error.message.trim().includes("\n") ? h("details", {}, h("summary", {}, errorLine(error)), trouble(error)) : h("p", {}, errorLine(error));
}
