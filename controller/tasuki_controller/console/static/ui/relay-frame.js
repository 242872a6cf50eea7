// The heading and tabs that a relay's pages share.

import { h } from "../lib/dom.js";
import { sum } from "../lib/format.js";
import { to } from "../lib/links.js";
import { rpc } from "../lib/rpc.js";
import { atOnce, button } from "./acts.js";
import { icon } from "./icons.js";
import { choices, heading, tag } from "./parts.js";
import { relayBadge } from "./summaries.js";

export const describe = async (relay) => ({ nodes: [], outputs: [], ...(await rpc("DescribeRelay", { relay })) });

export const relayCrumbs = (relay, ...more) => [["Relays", "#/relays"], [relay, to.relay(relay)], ...more];

export function relayPage(relay, described, tab, body) {
  const { paused, nodes, runs, relay: { steps, version, name } } = described;
  const toggle = atOnce(async () => {
    await rpc("PauseRelay", { relay, paused: !paused });
    return paused ? `Resumed ${relay}.` : `Paused ${relay}. It still accepts input.`;
  });
  const tabs = [
    { text: "Graph", href: to.relay(relay) },
    steps && { text: "Runs", href: to.runs(relay), total: runs?.stuck, tone: "bad" },
    { text: "Cells", href: to.cells(relay), total: sum(nodes, "cells") },
    { text: "Outputs", href: to.output(relay) },
    { text: "Dead letters", href: to.deadLetters(relay), total: sum(nodes, "dead_letters"), tone: "bad" },
  ];
  return {
    title: `${relay} · ${tab}`,
    crumbs: relayCrumbs(relay, [tab]),
    body: [
      heading(relay, {
        marks: [
          relayBadge({ paused, runs, nodes_without_host: nodes.some((node) => !node.hosts), parked_cells: sum(nodes, "parked_cells") }),
          tag(steps ? "saga" : "flow"), version > 0 && tag(`version ${version}`), name !== relay && tag(`instance of ${name}`),
        ],
        actions: [
          button(paused ? "Resume" : "Pause", toggle, { picture: paused ? "play" : "pause", key: "pause" }),
          h("a", { class: "button primary", href: to.send({ relay }) }, icon("send"), steps ? "Start a run" : "Send input"),
        ],
      }),
      choices("tabs", "Relay", tabs.map((each) => each && { ...each, current: each.text === tab })),
      body,
    ],
  };
}
