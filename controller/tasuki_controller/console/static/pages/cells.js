// A node's Cells, a page at a time.

import { h } from "../lib/dom.js";
import { bytes, count } from "../lib/format.js";
import { here, to } from "../lib/links.js";
import { rpc } from "../lib/rpc.js";
import { input } from "../ui/acts.js";
import { icon } from "../ui/icons.js";
import { badge, card, choices, empty, errorLine, figure, keyName, muted, named, when } from "../ui/parts.js";
import { describe, relayPage } from "../ui/relay-frame.js";
import { PAGE, pager, table } from "../ui/table.js";

export async function cells({ relay, node, prefix = "", after }) {
  const described = await describe(relay);
  node ??= (described.nodes.find(({ tasklet }) => tasklet?.key_by?.length || tasklet?.cells_for) ?? described.nodes[0]).name;
  const { cells: rows = [], next } = await rpc("ListCells", { relay, node, prefix, after, limit: PAGE });
  const { parked = [], parked_cells } = described.nodes.find(({ name }) => name === node);
  const keyColumn = ["Key", (cell) => named(keyName(cell.key), to.cell(relay, node, cell.key))];
  const oninput = (event) => location.replace(here({ prefix: event.target.value || undefined, after: undefined }));
  const nothing = prefix
    ? empty("No key starts with that", "The search is by prefix, and case matters.", "search")
    : empty("No Cells", "Send the relay an input. A Cell appears for each key that reaches this node.");
  return relayPage(relay, described, "Cells", [
    h("div", { class: "toolbar" },
      choices("pills", "Node", described.nodes.map(({ name, cells }) => ({ text: name, href: to.cells(relay, name), current: name === node, total: cells }))),
      h("div", { class: "search" }, icon("search"), input("prefix", { value: prefix, placeholder: "Key prefix", "aria-label": "Key prefix", oninput }))),
    parked.length > 0 && !prefix && after === undefined && card("Parked", table(parked, (cell) => cell.key, [
      keyColumn,
      ["Status", (cell) => badge(cell.reason.replace("PARK_REASON_", "").toLowerCase())],
      ["Error", (cell) => errorLine(cell.error), "wide"],
      ["Attempts", (cell) => figure(cell.attempts), "number"],
    ]), parked_cells > parked.length && muted(`${parked.length} of ${count(parked_cells)}`)),
    card("", [
      rows.length ? table(rows, (cell) => cell.key, [
        keyColumn,
        ["Status", (cell) => badge(cell.status)],
        ["Backlog", (cell) => figure(cell.backlog), "number"],
        ["Changes", (cell) => figure(cell.change_seq), "number"],
        ["Timers", (cell) => figure(cell.timers), "number"],
        ["Size", (cell) => bytes(cell.bytes), "number"],
        ["Last active", (cell) => when(cell.active_at_ms), "number"],
      ]) : nothing,
      pager(after, next),
    ]),
  ]);
}
