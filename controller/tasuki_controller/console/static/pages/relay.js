// One relay: its graph, and how each node is doing.

import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { to } from "../lib/links.js";
import { rates } from "../lib/rates.js";
import { whyCard } from "../ui/findings.js";
import { graph, keyRule } from "../ui/graph.js";
import { badge, card, figure, muted, named, sparkline } from "../ui/parts.js";
import { describe, relayPage } from "../ui/relay-frame.js";
import { table } from "../ui/table.js";

const watermark = ({ watermark_ms }) => watermark_ms && h("small", { class: "one-line muted" }, `watermark ${moment(watermark_ms)}`);

export async function relay({ relay }) {
  const described = await describe(relay);
  const measured = (sort, counter) => (each) => {
    const recent = rates(`${sort} ${relay}/${each.name}`, each[counter]);
    return { ...each, recent, rate: recent.at(-1) };
  };
  const nodes = described.nodes.map(measured("node", "settled"));
  const outputs = described.outputs.map(measured("output", "end"));
  const counter = (title, field, tone) => [title, (node) => figure(node[field], tone), "number"];
  return relayPage(relay, described, "Graph", [
    card("", graph(relay, described, nodes, outputs)),
    card("Nodes", table(nodes, (node) => node.name, [
      ["Node", (node) => named(node.name, to.cells(relay, node.name))],
      ["Keys", (node) => [muted(keyRule(node).replace("keyed ", "")), watermark(node)]],
      ["Hosts", (node) => node.hosts || badge("no_host")],
      ["Rate", (node) => sparkline(node.recent), "number"],
      counter("Settled", "settled"),
      counter("Backlog", "backlog"),
      counter("Parked", "parked_cells", "warn"),
      counter("Timers", "timers"),
      counter("Unconsumed", "unconsumed"),
      counter("Dead letters", "dead_letters", "bad"),
    ])),
    await whyCard(`relay:${relay}`),
  ]);
}
