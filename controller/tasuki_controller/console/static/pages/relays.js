// Lists of relays: all of them, the sagas, and those with dead letters.

import { num } from "../lib/format.js";
import { to } from "../lib/links.js";
import { rpc } from "../lib/rpc.js";
import { card, empty, figure, heading, label, named, toneOf } from "../ui/parts.js";
import { relayBadge, relayTable } from "../ui/summaries.js";
import { PAGE, pager, table } from "../ui/table.js";
import { RUN_STATUSES } from "./runs.js";

const listing = (title, about, limit, show) => async ({ after }) => {
  const page = await rpc("ListRelays", { after, limit });
  return { title, body: [heading(title, { about }), card("", [show(page.relays ?? []), pager(after, page.next || undefined)])] };
};

export const relays = listing("Relays", "Graphs of tasklets: flows, which stream, and sagas, which complete or are undone.", PAGE, relayTable);

export const sagas = listing("Sagas", "Each input of a steps relay is a run, which completes or is undone.", 1000, (all) => {
  const rows = all.filter((relay) => relay.steps);
  if (!rows.length) return empty("No sagas", "Build one with Relay.steps, and serve it with `tasuki host APP`.");
  return table(rows, (relay) => relay.name, [
    ["Relay", (relay) => named(relay.name, to.runs(relay.name))],
    ["Status", relayBadge],
    ...RUN_STATUSES.map((status) => [label(status), (relay) => figure(relay.runs?.[status], toneOf(status) === "bad" ? "bad" : ""), "number"]),
  ]);
});

export const relaysWithDeadLetters = listing("Dead letters", "Inputs that failed for good, by relay. Each is kept until it is redriven or dropped.", 1000, (all) => {
  const rows = all.filter((relay) => num(relay.dead_letters));
  if (!rows.length) return empty("No dead letters", "An input that runs out of retries appears here, with its traceback.", "check");
  return table(rows, (relay) => relay.name, [
    ["Relay", (relay) => named(relay.name, to.deadLetters(relay.name))],
    ["Status", relayBadge],
    ["Settled", (relay) => figure(relay.settled), "number"],
    ["Dead letters", (relay) => figure(relay.dead_letters, "bad"), "number"],
  ]);
});
