// The connected hosts, and what each holds.

import { h } from "../lib/dom.js";
import { plural, relative, sum } from "../lib/format.js";
import { subjectLink } from "../lib/links.js";
import { rpc } from "../lib/rpc.js";
import { askFirst, button } from "../ui/acts.js";
import { badge, card, empty, figure, heading, muted, named } from "../ui/parts.js";
import { table } from "../ui/table.js";

const SLOTS = 256;

export async function hosts() {
  const { hosts: all = [] } = await rpc("ListHosts");
  return {
    title: "Hosts",
    body: [
      heading("Hosts", { about: "Processes that run your code, under leases from the controller." }),
      all.length ? all.map(hostCard) : card("", empty("No host is connected", "Run `tasuki host APP`. Until then, input is stored and waits.", "hosts")),
    ],
  };
}

function hostCard({ id, name, draining, connected_at_ms, nodes = [], kinds = [] }) {
  const rows = [...nodes.map((each) => ({ ...each, sort: "cell" })), ...kinds.map((each) => ({ ...each, sort: "kind" }))];
  const drain = askFirst({
    title: `Drain ${name}?`,
    text: "It finishes what it is running and exits. Its work moves to other hosts, or waits if there are none.",
    verb: "Drain",
    act: async () => {
      await rpc("DrainHost", { host: id });
      return `${name} is draining.`;
    },
  });
  const share = ({ slots = 0 }) => [h("progress", { max: SLOTS, value: slots, "aria-label": "Share of keys" }), ` ${Math.round((100 * slots) / SLOTS)}%`];
  return h("section", { class: "card", key: id, "aria-label": name },
    h("header", {},
      h("div", { class: "title" }, h("h2", { class: "mono" }, name), badge(draining ? "draining" : "connected"),
        muted(`${plural(sum(rows, "leased"), "lease")} · joined ${relative(connected_at_ms)} · id ${id}`)),
      !draining && button("Drain", drain, { style: "danger" })),
    table(rows, (row) => `${row.sort} ${row.name}`, [
      ["Serves", (row) => named(row.name, subjectLink({ subject: `${row.sort}:${row.name}` })), "wide"],
      ["Type", (row) => muted(row.sort === "cell" ? "Node" : "Kind of task")],
      ["Version", (row) => row.version ?? 0, "number"],
      ["Leases", (row) => figure(row.leased), "number"],
      ["Share of keys", (row) => row.sort === "cell" && share(row), "number share"],
    ]));
}
