// The controller at a glance.

import { h } from "../lib/dom.js";
import { count, num, perSecond, plural, span, sum } from "../lib/format.js";
import { findings } from "../ui/findings.js";
import { card, empty, heading, muted } from "../ui/parts.js";
import { kindTable, relayRates, relayTable } from "../ui/summaries.js";

const tile = (name, value, remark, href, isBad) =>
  h("a", { class: "tile card", href }, muted(name), h("strong", { class: isBad && "figure bad" }, value), h("small", {}, remark));

export function overview({ status }) {
  const { relays = [], kinds = [], problems = [], hosts = 0, relay_count = 0 } = status;
  const latest = relays.map((relay) => relayRates(relay).at(-1)).filter((rate) => rate !== undefined);
  const tasks = kinds.map((kind) => kind.tasks ?? {});
  const live = ["pending", "running", "waiting", "blocked", "completing"].reduce((all, name) => all + sum(tasks, name), 0);
  const dead = sum(relays, "dead_letters");
  const scope = relay_count > relays.length ? `the first ${relays.length} relays` : plural(relay_count, "relay");
  const calm = relays.length || kinds.length
    ? empty("Nothing needs attention", "If something seems slow, name it in the Why box above.", "check")
    : empty("Nothing is deployed yet", "Run `tasuki host APP` to connect your code to this controller.");
  return {
    title: "Overview",
    body: [
      heading("Overview", { about: `The controller has been up for ${span(num(status.now_ms) - num(status.started_at_ms))}.` }),
      h("div", { class: "tiles" },
        tile("Throughput", perSecond(latest.length ? latest.reduce((a, b) => a + b) : undefined), `over ${scope}`, "#/relays"),
        tile("Backlog", count(sum(relays, "backlog")), "inputs not yet settled", "#/relays"),
        tile("Dead letters", count(dead), "to redrive or drop", "#/dead", dead > 0),
        tile("Live tasks", count(live), `${count(sum(tasks, "running"))} running`, "#/tasks"),
        tile("Hosts", count(hosts), "connected", "#/hosts", !hosts)),
      card("Needs attention", problems.length ? findings(problems) : calm, problems.length >= 50 && muted("The first 50")),
      relays.length > 0 && card("Relays", relayTable(relays), relay_count > relays.length && h("a", { href: "#/relays" }, `All ${count(relay_count)}`)),
      kinds.length > 0 && card("Kinds of task", kindTable(kinds)),
    ],
  };
}
