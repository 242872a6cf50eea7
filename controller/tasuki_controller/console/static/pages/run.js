// One saga run.

import { moment } from "../lib/format.js";
import { parseRecord } from "../lib/json.js";
import { to } from "../lib/links.js";
import { nonce, rpc } from "../lib/rpc.js";
import { askFirst, atOnce, button } from "../ui/acts.js";
import { whyCard } from "../ui/findings.js";
import { badge, card, columns, empty, facts, heading, mono, named, tag, when } from "../ui/parts.js";
import { relayCrumbs } from "../ui/relay-frame.js";
import { timeline } from "../ui/timeline.js";
import { block } from "../ui/value.js";
import { duration } from "./runs.js";

export async function run({ relay, id }) {
  const { json } = await rpc("GetRun", { relay, id });
  const page = { title: `${id} · ${relay}`, crumbs: relayCrumbs(relay, ["Runs", to.runs(relay)], [id]) };
  if (!json) return { ...page, body: card("", empty("No such run", "Check the id. A run is deleted when its retention has passed.", "search")) };
  const run = parseRecord(json);
  const isInDoubt = run.in_doubt?.some((doubt) => !doubt.reconciled);
  return {
    ...page,
    body: [
      heading(mono(id), { marks: [badge(run.status), isInDoubt && badge("in_doubt"), tag("run")], actions: actions(relay, run) }),
      facts(
        ["Saga", named(relay, to.relay(relay))], ["Started", moment(run.started_at_ms)], ["Duration", duration(run)],
        run.ended_at_ms && ["Ended", when(run.ended_at_ms)], run.status === "running" && run.deadline_at_ms && ["Deadline", when(run.deadline_at_ms)]),
      !run.ended_at_ms && (await whyCard(`run:${relay}/${id}`)),
      columns(card("Timeline", timeline(relay, run)), [card("Input", block(run.input)), run.outputs && card("Outputs", block(run.outputs))]),
    ],
  };
}

function actions(relay, { id, status, stuck }) {
  const resume = (skip, message) => async () => {
    await rpc("ResumeRun", { relay, id, skip, nonce: nonce() });
    return message;
  };
  if (status === "running") {
    return button("Cancel run", askFirst({
      title: "Cancel this run?",
      text: "No further stage starts. Work in flight settles, and then each stage that ran is compensated.",
      verb: "Cancel run",
      act: async () => ((await rpc("CancelRun", { relay, id })).cancelled ? "Cancelled. The run is being undone." : "Too late: the run had completed."),
    }), { style: "danger" });
  }
  return stuck && [
    button("Skip hook", askFirst({
      title: `Skip ${stuck.action} at ${stuck.node}?`,
      text: "The unwind goes on without it. What that stage did stays done, unless you undo it by hand.",
      verb: "Skip hook",
      act: resume(true, "Skipped. The unwind goes on."),
    }), { style: "danger" }),
    button("Retry hook", atOnce(resume(false, "The hook has a new round of attempts.")), { style: "primary", picture: "undo" }),
  ];
}
