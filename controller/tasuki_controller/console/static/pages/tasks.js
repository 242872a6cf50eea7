// The kinds of task, and tasks by filter.

import { h } from "../lib/dom.js";
import { go, here, to } from "../lib/links.js";
import { gather } from "../lib/rpc.js";
import { input, select } from "../ui/acts.js";
import { icon } from "../ui/icons.js";
import { badge, card, empty, errorLine, heading, label, mono, muted, named, when } from "../ui/parts.js";
import { CALL_KIND, kindTable } from "../ui/summaries.js";
import { PAGE, pager, table } from "../ui/table.js";
import { duration } from "./runs.js";

const STATUSES = ["pending", "running", "waiting", "blocked", "completing", "completed", "failed", "aborted", "faulted", "orphaned"];

export const taskBadge = (task) => badge(task.abort_requested && !task.ended_at_ms && task.status !== "blocked" ? "aborting" : task.status);

export const phaseOrError = (task) => errorLine(task.error) || (!task.ended_at_ms && muted(mono(task.phase)));

export async function tasks({ status: { kinds = [] }, kind, state, conversation, roots, after }) {
  const request = { kind, status: state, conversation, roots: Boolean(roots), after, limit: PAGE, descending: true };
  const { rows, next } = await gather("ListTasks", request, "tasks");
  const filter = (name, title, value = "") => ({
    value, "aria-label": title, onchange: (event) => go(here({ [name]: event.target.value || undefined, after: undefined })),
  });
  const filters = [
    select(filter("kind", "Kind", kind), [["", "Any kind"], ...kinds.map((each) => [each.kind.name, each.kind.name])]),
    select(filter("state", "Status", state), [["", "Any status"], ...STATUSES.map((each) => [each, label(each)])]),
    select(filter("roots", "Level", roots), [["", "Any level"], ["1", "Top level only"]]),
    input("conversation", { ...filter("conversation", "Conversation", conversation), placeholder: "Conversation (live tasks)" }),
  ];
  const nothing = next ? empty("None so far", "There are more tasks to look through. Go to the next page.", "search")
    : kind || state || conversation || after ? empty("No tasks match", "Widen the filters. Tasks are kept for a time after they end.", "search")
    : empty("No tasks", kinds.length ? "Start one with the button above." : "Add a Task to your App, and run `tasuki host APP`.");
  const start = h("a", { class: "button primary", href: to.send({ kind: kind === CALL_KIND || !kind ? "" : kind }) }, icon("play"), "Start a task");
  return {
    title: "Tasks",
    body: [
      heading("Tasks", { about: "Durable state machines, each resuming from its last checkpoint.", actions: kinds.length > 0 && start }),
      kinds.length > 0 && card("Kinds", kindTable(kinds)),
      card("Tasks", [
        rows.length ? table(rows, (task) => task.id, [
          ["Task", (task) => named(task.id, to.task(task.id))],
          ["Kind", (task) => mono(task.kind)],
          ["Status", taskBadge],
          ["Phase or error", phaseOrError, "wide"],
          ["Started", (task) => when(task.started_at_ms), "number"],
          ["Duration", duration, "number"],
        ]) : nothing,
        pager(after, next),
      ], kinds.length > 0 && filters),
    ],
  };
}
