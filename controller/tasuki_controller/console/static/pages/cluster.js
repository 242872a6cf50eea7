// The controllers and shards of a cluster, and the letters between shards.

import { h } from "../lib/dom.js";
import { bytes, count, plural } from "../lib/format.js";
import { subjectLink } from "../lib/links.js";
import { rpc } from "../lib/rpc.js";
import { askFirst, atOnce, button } from "../ui/acts.js";
import { badge, card, empty, errorLine, heading, mono, muted, named, note, when } from "../ui/parts.js";
import { PAGE, pager, table } from "../ui/table.js";
import { fromBytes, inline } from "../ui/value.js";

const STILL = { opens: false };

export async function cluster({ status, after }) {
  const { id, address, cut_off, controllers = [], shards = [] } = await rpc("GetCluster");
  if (!id) {
    const advice = "It has a store of its own. For failover and shards, see `tasuki controller --log`.";
    return { title: "Cluster", body: [heading("Cluster"), card("", empty("This controller is in no cluster", advice, "cluster"))] };
  }
  const rows = shards.map((shard, index) => ({ ...shard, index }));
  // The list waits for every shard, and this page matters most when one is not served.
  const areAllServed = !status.problems?.some(({ cause }) => cause === "no_owner");
  return {
    title: "Cluster",
    body: [
      heading("Cluster", { about: `${plural(rows.length, "shard")} on ${plural(controllers.length, "controller")}, as ${address} sees them.` }),
      cut_off && note("This controller cannot reach PostgreSQL, so it serves no shard, and what it shows may be old."),
      card("Shards", shardTable(rows)),
      card("Controllers", controllerTable(controllers, rows)),
      status.outboxes?.length > 0 && card("Letters on their way", outboxTable(status.outboxes)),
      rows.length > 1 && areAllServed && await returnedCard(after),
    ],
  };
}

const shardTable = (rows) => table(rows, (shard) => shard.index, [
  ["Shard", (shard) => mono(String(shard.index))],
  ["Owner", (shard) => (shard.owner ? mono(shard.owner) : badge("no_owner"))],
  ["Standbys", ({ standbys = [] }) => (standbys.length ? mono(standbys.join(", ")) : muted("None")), "wide"],
  ["Epoch", (shard) => count(shard.epoch), "number"],
  ["Log", (shard) => bytes(shard.log_bytes), "number"],
  ["Snapshot", (shard) => bytes(shard.snapshot_bytes), "number"],
], STILL);

const controllerTable = (controllers, shards) => table(controllers, (each) => each.address, [
  ["Address", (each) => mono(each.address)],
  ["Status", (each) => badge(each.leaving ? "leaving" : "active")],
  ["Owns", ({ address }) => shards.filter(({ owner }) => owner === address).map(({ index }) => index).join(", ") || muted("None"), "wide"],
], STILL);

const outboxTable = (boxes) => table(boxes, (box) => `${box.sender} ${box.to}`, [
  ["Between", (box) => `Shard ${box.sender} to shard ${box.to}`, "wide"],
  ["Letters", (box) => count(box.letters), "number"],
  ["Size", (box) => bytes(box.bytes), "number"],
  ["Oldest", (box) => when(box.oldest_at_ms), "number"],
], STILL);

async function returnedCard(after) {
  const { letters = [], next } = await rpc("ListReturnedLetters", { after, limit: PAGE });
  const resolve = (ids, retry) => async () => {
    const { resolved } = await rpc("ResolveReturnedLetters", { ids, retry });
    return `${retry ? "Retried" : "Dropped"} ${plural(resolved, "letter")}.`;
  };
  const acts = (ids, suffix = "") => [
    button(`Drop${suffix}`, askFirst({
      title: `Drop ${plural(ids.length, "letter")}?`, text: "What was asked is never done. This cannot be undone.", verb: `Drop${suffix}`, act: resolve(ids, false),
    }), { style: "danger" }),
    button(`Retry${suffix}`, atOnce(resolve(ids, true)), { picture: "undo" }),
  ];
  return card("Returned letters", [
    letters.length ? table(letters, (letter) => letter.id, [
      ["Sender", (letter) => named(letter.sender, subjectLink({ subject: letter.sender }))],
      ["Asked", (letter) => [muted(`${letter.action} ${letter.name} `), named(letter.target)]],
      ["Error and value", (letter) => [errorLine(letter.error), letter.value && inline(fromBytes(letter.value))], "wide"],
      ["Returned", (letter) => when(letter.returned_at_ms), "number"],
      ["Actions", (letter) => h("div", { class: "actions" }, acts([letter.id])), "number"],
    ], STILL) : empty("No returned letters", "What one shard asks of another appears here if it cannot be done.", "check"),
    pager(after, next || undefined),
  ], letters.length > 1 && acts(letters.map((letter) => letter.id), " these"));
}
