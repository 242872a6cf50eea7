// A relay's dead letters, and one of them in full.

import { h } from "../lib/dom.js";
import { moment, plural, sum } from "../lib/format.js";
import { go, to } from "../lib/links.js";
import { rpc } from "../lib/rpc.js";
import { askFirst, atOnce, button } from "../ui/acts.js";
import { card, empty, errorLine, facts, heading, keyName, mono, muted, named, trouble, when } from "../ui/parts.js";
import { describe, relayCrumbs, relayPage } from "../ui/relay-frame.js";
import { PAGE, pager, table } from "../ui/table.js";
import { block, fromBytes, inline } from "../ui/value.js";

async function resolve(request) {
  let [page, total] = [{ through: request.through }, 0];
  do {
    page = await rpc("ResolveDeadLetters", { ...request, after: page.last, through: page.through });
    total += page.count ?? 0;
  } while (page.more);
  return `${request.drop ? "Dropped" : "Redrove"} ${plural(total, "dead letter")}.`;
}

export async function deadLetters({ relay, after }) {
  const described = await describe(relay);
  const { dead_letters: rows = [], more } = await rpc("ListDeadLetters", { relay, after, limit: PAGE, descending: true });
  const total = plural(sum(described.nodes, "dead_letters"), "dead letter");
  // Those that come while the dialog is open have not been seen, and are left alone.
  const all = { relay, all: true, through: described.last_dead_letter };
  const actions = rows.length > 0 && [
    button("Drop all", askFirst({
      title: `Drop ${total}?`, text: "Their inputs are deleted. This cannot be undone.", verb: "Drop all", act: () => resolve({ ...all, drop: true }),
    }), { style: "danger" }),
    button("Redrive all", askFirst({
      title: `Redrive ${total}?`, text: "Each goes back to its node, and runs with the code that is deployed now.", verb: "Redrive all", danger: false, act: () => resolve(all),
    }), { picture: "undo" }),
  ];
  return relayPage(relay, described, "Dead letters", card("Newest first", [
    rows.length ? table(rows, (letter) => letter.id, [
      ["Id", (letter) => named(`#${letter.id}`, to.deadLetter(relay, letter.id))],
      ["Node", (letter) => mono(letter.node)],
      ["Key", (letter) => h("span", { class: "mono one-line key" }, keyName(letter.key))],
      ["Error and input", (letter) => [errorLine(letter.error), inline(fromBytes(letter.input))], "wide"],
      ["Failed", (letter) => when(letter.failed_at_ms), "number"],
    ]) : empty("No dead letters", "An input that runs out of retries appears here, with its traceback.", "check"),
    pager(after, more ? rows.at(-1).id : undefined),
  ], actions));
}

export async function deadLetter({ relay, id }) {
  const after = /^[1-9]\d*$/.test(id) ? String(BigInt(id) - 1n) : "0";
  const [letter] = (await rpc("ListDeadLetters", { relay, after, limit: 1 })).dead_letters ?? [];
  const page = { title: `Dead letter #${id}`, crumbs: relayCrumbs(relay, ["Dead letters", to.deadLetters(relay)], [`#${id}`]) };
  if (letter?.id !== id) {
    return { ...page, body: card("", empty("No such dead letter", "It was redriven or dropped. An input that fails again gets a new id.")) };
  }
  const settle = (drop) => async () => {
    const message = await resolve({ relay, ids: [id], drop });
    go(to.deadLetters(relay));
    return message;
  };
  const actions = [
    button("Drop", askFirst({ title: `Drop dead letter #${id}?`, text: "Its input is deleted. This cannot be undone.", verb: "Drop", act: settle(true) }), { style: "danger" }),
    button("Redrive", atOnce(settle(false)), { style: "primary", picture: "undo" }),
  ];
  return {
    ...page,
    body: [
      heading(page.title, { about: "Fix the cause, then redrive it. It runs with the same idempotency key.", actions }),
      facts(
        ["Node", named(letter.node, to.cells(relay, letter.node))], ["Key", letter.key === undefined ? muted("None") : mono(keyName(letter.key))],
        ["Attempts", letter.attempts ?? 0], ["Failed", moment(letter.failed_at_ms)]),
      card("Error", trouble(letter.error)),
      card("Input", block(fromBytes(letter.input))),
    ],
  };
}
