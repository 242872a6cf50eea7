// One task: its values, its tree and its conversation's entries.

import { h } from "../lib/dom.js";
import { count, moment, num } from "../lib/format.js";
import { isNull, parseRecord } from "../lib/json.js";
import { here, to } from "../lib/links.js";
import { rpc } from "../lib/rpc.js";
import { whyCard } from "../ui/findings.js";
import { card, columns, empty, facts, heading, mono, muted, named, note, tag, trouble, when } from "../ui/parts.js";
import { PAGE, table } from "../ui/table.js";
import { taskActions } from "../ui/task-acts.js";
import { block, expandable, fromBytes } from "../ui/value.js";
import { duration } from "./runs.js";
import { phaseOrError, taskBadge } from "./tasks.js";

export async function task({ id, entry }) {
  const { json } = await rpc("GetTask", { id });
  const page = { title: id, crumbs: [["Tasks", "#/tasks"], [id]] };
  if (!json) return { ...page, body: card("", empty("No such task", "Check the id. A task is deleted when its retention has passed.", "search")) };
  const task = parseRecord(json);
  const { outcome, conversation_id: conversation } = task;
  const [tree, entries, why] = await Promise.all([rpc("ReadTaskTree", { id }), entriesCard(conversation, entry), whyCard(`task:${id}`)]);
  return {
    ...page,
    body: [
      heading(mono(id), { marks: [taskBadge(task), tag(task.background ? "background task" : "task")], actions: taskActions(task) }),
      facts(
        ["Kind", [named(task.kind, to.tasks({ kind: task.kind })), " ", muted(`v${task.version}`)]],
        task.owner && ["Owner", named(task.owner, to.task(task.owner))],
        ["Conversation", named(conversation, to.tasks({ conversation }))],
        ["Started", moment(task.started_at_ms)], ["Duration", duration(task)],
        task.failed_attempts > 0 && ["Failed attempts", task.failed_attempts]),
      why,
      outcome && card("Outcome", outcome.error ? [trouble(outcome.error), !isNull(outcome.error.data) && block(outcome.error.data)] : block(outcome.result)),
      tree.tasks.length > 1 && treeCard(tree),
      columns(card("Input", block(task.input)), !isNull(task.checkpoint) && card(outcome ? "Last checkpoint" : "Checkpoint", block(task.checkpoint))),
      entries,
    ],
  };
}

function treeCard({ tasks, more }) {
  const branch = (depth) => Array.from({ length: Math.min(depth, 12) }, (_, i) => h("span", { class: i === Math.min(depth, 12) - 1 ? "twig end" : "twig" }));
  return card("Tree", [
    table(tasks, (task) => task.id, [
      ["Task", (task) => [branch(task.depth ?? 0), named(task.id, to.task(task.id))]],
      ["Kind", (task) => mono(task.kind)],
      ["Status", taskBadge],
      ["Phase or error", phaseOrError, "wide"],
      ["Duration", duration, "number"],
    ]),
    more && note("Some tasks are left out. Open a child to see what it owns."),
  ]);
}

async function entriesCard(conversation, from) {
  const { page = {} } = await rpc("ReadEntries", { conversation, start: from });
  const [start, end] = [num(page.start), num(page.end)];
  const rows = (page.kinds ?? []).slice(0, PAGE).map((kind, i) => ({ kind, i }));
  const step = (text, entry) => h("a", { class: "button", key: text, href: here({ entry }) }, text);
  return card("Entries", rows.length ? table(rows, ({ i }) => start + i, [
    ["Offset", ({ i }) => muted(count(start + i))],
    ["Kind", ({ kind }) => mono(kind)],
    ["Data", ({ i }) => expandable(fromBytes(page.values[i])), "wide"],
    ["From", ({ i }) => (page.task_ids[i] ? named(page.task_ids[i], to.task(page.task_ids[i])) : muted("A client"))],
    ["Added", ({ i }) => when(page.times_ms[i]), "number"],
  ], { opens: false }) : note("Its conversation has none. A task adds one with tx.append."), [
    start > 0 && step("Earlier", Math.max(0, start - PAGE)),
    start + rows.length < end && [step("Later", start + rows.length), step("Last", Math.max(start + rows.length, end - PAGE))],
  ]);
}
