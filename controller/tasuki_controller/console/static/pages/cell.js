// One Cell: its state at any kept seq, its timers and its next inputs.

import { h } from "../lib/dom.js";
import { bytes, count, moment, num } from "../lib/format.js";
import { isNull } from "../lib/json.js";
import { go, here, to } from "../lib/links.js";
import { rpc, UNREACHABLE } from "../lib/rpc.js";
import { askFirst, atOnce, button, input } from "../ui/acts.js";
import { whyCard } from "../ui/findings.js";
import { badge, card, columns, facts, heading, keyName, mono, muted, named, note, tag, trouble, when } from "../ui/parts.js";
import { relayCrumbs } from "../ui/relay-frame.js";
import { table } from "../ui/table.js";
import { block, expandable, fromBytes, inline } from "../ui/value.js";

const CHANGES = 15;
let lastRead = {};

/** A host folds the whole log to answer, so it is asked again only when the Cell has changed. */
async function readHistory(names, seq, cell) {
  const version = JSON.stringify([names, seq, cell.change_seq, cell.bytes, cell.active_at_ms]);
  try {
    if (lastRead.version !== version) lastRead = { version, history: await rpc("ReadCellHistory", { ...names, seq, limit: CHANGES }, 4) };
    return lastRead.history;
  } catch (error) {
    if (error.code === UNREACHABLE) throw error;
    return { error };
  }
}

export async function cell({ relay, node, key, seq }) {
  const names = { relay, node, key };
  const { cell, host, attempts, timers = [], inputs = [] } = await rpc("DescribeCell", names);
  const [history, why] = await Promise.all([readHistory(names, seq, cell), whyCard(`cell:${relay}/${node}/${key}`)]);
  const state = fromBytes(history.state);
  const isStateless = history.error || (isNull(state) && !num(cell.change_seq));
  const latest = seq !== undefined && h("a", { class: "button", href: here({ seq: undefined }) }, "Latest");
  return {
    title: `${keyName(cell.key)} · ${node}`,
    crumbs: relayCrumbs(relay, [node, to.cells(relay, node)], [keyName(cell.key)]),
    body: [
      heading(mono(keyName(cell.key)), { marks: [badge(cell.status), tag("Cell")], actions: cell.status === "held" && releases(names) }),
      facts(
        ["Node", named(node, to.cells(relay, node))], ["Host", host || muted("None")], ["Backlog", count(cell.backlog)],
        attempts > 0 && ["Failed attempts", attempts], ["Changes", count(cell.change_seq)], ["Size", bytes(cell.bytes)],
        ["Schema version", cell.schema_version || "–"], ["Last active", when(cell.active_at_ms)]),
      why,
      columns(
        [
          card("State", history.error ? trouble(history.error) : isStateless ? note("It stores none.") : block(state),
            [!isStateless && muted(`after change ${count(history.seq)}`), latest]),
          card("Timers", timers.length ? timerTable(timers) : note("None are pending."), cell.timers > timers.length && muted(`${timers.length} of ${count(cell.timers)}`)),
          inputs.length > 0 && card("Next inputs", h("div", { class: "rows" }, inputs.map((body) => expandable(fromBytes(body))))),
        ],
        !isStateless && historyCard(history)),
    ],
  };
}

function releases(names) {
  const release = (skip, message) => async () => {
    await rpc("ReleaseCell", { ...names, skip });
    return message;
  };
  return [
    button("Skip input", askFirst({
      title: "Skip the failed input?",
      text: "It becomes a dead letter, and the Cell goes on with the inputs behind it. A redrive would then come out of order.",
      verb: "Skip input",
      act: release(true, "Skipped. The input is now a dead letter."),
    }), { style: "danger" }),
    button("Release", atOnce(release(false, "Released. The input runs again.")), { style: "primary", picture: "play" }),
  ];
}

const timerTable = (timers) => table(timers, (timer) => timer.name, [
  ["Name", (timer) => mono(timer.name)],
  ["Clock", (timer) => tag(timer.kind)],
  ["Fires", (timer) => (timer.kind === "wall" ? when(timer.at_ms) : moment(timer.at_ms)), "number"],
], { opens: false });

function historyCard({ first_seq, last_seq, seq, changes = [] }) {
  const [first, last, at] = [first_seq, last_seq, seq].map(num);
  const rows = changes.map((body, i) => ({ seq: at - changes.length + 1 + i, change: fromBytes(body) })).reverse();
  const step = (text, target) => h("a", { class: "button", href: target >= first && target <= last && here({ seq: target }), "aria-disabled": (target < first || target > last) && "true" }, text);
  const onsubmit = (event) => {
    event.preventDefault();
    go(here({ seq: Number(new FormData(event.target).get("seq")) }));
  };
  const describe = (change) =>
    (typeof change.get?.("name") === "string" && change.has("args") ? h("span", { class: "one-line" }, h("strong", { class: "mono" }, change.get("name")), " ", inline(change.get("args"))) : inline(change));
  return card("History", [
    rows.length > 0 && table(rows, (row) => row.seq, [
      ["Seq", (row) => h("a", { href: here({ seq: row.seq }), "aria-current": row.seq === at && "true" }, count(row.seq))],
      ["Change", (row) => describe(row.change), "wide"],
    ]),
    note(last ? `Seqs ${count(first)} to ${count(last)} are kept. Choose one to see the state after it.` : "It has recorded no changes."),
  ], last > 0 && h("form", { class: "actions", onsubmit },
    step("Older", at - 1),
    input("seq", { type: "number", min: first, max: last, value: String(at), required: true, "aria-label": "Seq" }),
    step("Newer", at + 1)));
}
