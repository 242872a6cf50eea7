// Tables of relays and of kinds, which several pages show.

import { num } from "../lib/format.js";
import { to } from "../lib/links.js";
import { rates } from "../lib/rates.js";
import { badge, empty, figure, muted, named, sparkline } from "./parts.js";
import { table } from "./table.js";

export const relayRates = (relay) => rates(`relay ${relay.name}`, relay.settled);

export function relayBadge(relay) {
  if (relay.paused) return badge("paused");
  if (relay.nodes_without_host) return badge("no_host");
  if (num(relay.runs?.stuck)) return badge("runs_stuck");
  return badge(num(relay.parked_cells) ? "cells_parked" : "active");
}

export function relayTable(relays) {
  if (!relays.length) return empty("No relays yet", "Run `tasuki host APP`. The relays of that app appear here.");
  return table(relays, (relay) => relay.name, [
    ["Relay", (relay) => named(relay.name, to.relay(relay.name))],
    ["Type", (relay) => muted(relay.steps ? "Saga" : "Flow")],
    ["Status", relayBadge],
    ["Rate", (relay) => sparkline(relayRates(relay)), "number"],
    ["Settled", (relay) => figure(relay.settled), "number"],
    ["Backlog", (relay) => figure(relay.backlog), "number"],
    ["Cells", (relay) => figure(relay.cells), "number"],
    ["Dead letters", (relay) => figure(relay.dead_letters, "bad"), "number"],
  ]);
}

// The controller's own kind, for a task's call of a relay. It needs no host and cannot be started.
export const CALL_KIND = "tasuki.call";

export function kindTable(kinds) {
  const total = (title, statuses, tone) =>
    [title, ({ tasks = {} }) => figure(statuses.reduce((all, status) => all + num(tasks[status]), 0), tone), "number"];
  return table(kinds, ({ kind }) => kind.name, [
    ["Kind", ({ kind }) => [named(kind.name, to.tasks({ kind: kind.name })), " ", muted(`v${kind.version}`)]],
    ["Hosts", ({ kind, host_versions }) => host_versions?.length || (kind.name === CALL_KIND ? muted("built in") : badge("no_host"))],
    total("Pending", ["pending"]),
    total("Running", ["running"]),
    total("Waiting", ["waiting", "completing"]),
    total("Blocked", ["blocked"], "bad"),
    total("Completed", ["completed"]),
    total("Aborted", ["aborted", "orphaned"]),
    total("Failed or faulted", ["failed", "faulted"], "bad"),
  ]);
}
