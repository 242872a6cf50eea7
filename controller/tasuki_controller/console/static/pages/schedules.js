// Cron schedules.

import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { parseLeniently } from "../lib/json.js";
import { to } from "../lib/links.js";
import { rpc } from "../lib/rpc.js";
import { askFirst, button } from "../ui/acts.js";
import { card, empty, heading, mono, muted, named, when } from "../ui/parts.js";
import { pager, table } from "../ui/table.js";
import { inline } from "../ui/value.js";

const target = ({ kind, relay }) => (kind ? [muted("Task "), named(kind, to.tasks({ kind }))] : [muted("Relay "), named(relay, to.relay(relay))]);

const remove = ({ name }) => askFirst({
  title: `Remove schedule ${name}?`,
  text: "It ticks no more. What it has started goes on.",
  verb: "Remove",
  act: async () => {
    await rpc("RemoveSchedule", { name });
    return `Removed ${name}.`;
  },
});

export async function schedules({ after }) {
  const page = await rpc("ListSchedules", { after });
  const rows = (page.schedules ?? []).map((each) => ({ ...each, ...each.schedule }));
  const below = (text) => h("small", { class: "one-line muted" }, text);
  return {
    title: "Schedules",
    body: [
      heading("Schedules", { about: "Each starts a task, or sends an input, once per tick." }),
      card("", [
        rows.length ? table(rows, (row) => row.name, [
          ["Name", (row) => [h("strong", { class: "mono" }, row.name), below(`Missed ticks: ${row.missed || "latest"}`)]],
          ["Cron", (row) => [mono(row.cron), below(row.timezone || "UTC")]],
          ["Target and input", (row) => [h("span", { class: "one-line" }, target(row)), inline(parseLeniently(row.json || "null"))], "wide"],
          ["Last tick", (row) => when(row.last_tick_ms), "number"],
          ["Next tick", (row) => [when(row.next_tick_ms), row.next_tick_ms && below(moment(row.next_tick_ms))], "number"],
          ["", (row) => button("Remove", remove(row), { style: "danger" }), "number"],
        ], { opens: false }) : empty("No schedules", "Add one with `tasuki schedule add`, or with client.admin.add_schedule.", "schedules"),
        pager(after, page.more ? rows.at(-1).name : undefined),
      ]),
    ],
  };
}
