// A saga's runs, by status.

import { now, num, span } from "../lib/format.js";
import { to } from "../lib/links.js";
import { gather } from "../lib/rpc.js";
import { badge, card, choices, empty, errorLine, label, named, when } from "../ui/parts.js";
import { describe, relayPage } from "../ui/relay-frame.js";
import { PAGE, pager, table } from "../ui/table.js";

export const RUN_STATUSES = ["running", "unwinding", "stuck", "completed", "compensated"];

/** How long a run or a task took, or has taken so far. */
export const duration = (each) => span((num(each.ended_at_ms) || now()) - num(each.started_at_ms));

export async function runs({ relay, state, after }) {
  const described = await describe(relay);
  const { rows, next } = await gather("ListRuns", { relay, status: state, after, limit: PAGE, descending: true }, "runs");
  return relayPage(relay, described, "Runs", [
    choices("pills", "Status", [undefined, ...RUN_STATUSES].map((each) => ({
      text: label(each ?? "all"), href: to.runs(relay, each), current: each === state, total: described.runs?.[each], tone: each === "stuck" ? "bad" : "",
    }))),
    card("", [
      rows.length ? table(rows, (run) => run.id, [
        ["Run", (run) => named(run.id, to.run(relay, run.id))],
        ["Status", (run) => badge(run.status)],
        ["Error", (run) => errorLine(run.error), "wide"],
        ["Started", (run) => when(run.started_at_ms), "number"],
        ["Duration", duration, "number"],
      ]) : empty(state ? `No ${state} runs` : "No runs", state ? "Choose another status." : "Start one with the button above. Runs are kept for a time after they end."),
      pager(after, next),
    ]),
  ]);
}
