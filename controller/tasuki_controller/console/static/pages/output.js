// The newest records of a relay's outputs.

import { count, num } from "../lib/format.js";
import { to } from "../lib/links.js";
import { rpc } from "../lib/rpc.js";
import { card, choices, empty, facts, keyName, mono, muted } from "../ui/parts.js";
import { describe, relayPage } from "../ui/relay-frame.js";
import { PAGE, table } from "../ui/table.js";
import { expandable, fromBytes } from "../ui/value.js";

export async function output({ relay, name }) {
  const described = await describe(relay);
  const chosen = described.outputs.find((each) => each.name === name) ?? described.outputs[0];
  if (!chosen) return relayPage(relay, described, "Outputs", card("", empty("No outputs", "Add one with relay.output(name, node).")));
  const start = Math.max(num(chosen.start), num(chosen.end) - PAGE);
  const { values = [], keys = [], unkeyed = [] } = await rpc("Read", { relay, output: chosen.name, start });
  const records = values.slice(0, PAGE).map((value, i) => ({ offset: start + i, value, key: unkeyed.includes(i) ? undefined : keys[i] }));
  return relayPage(relay, described, "Outputs", [
    choices("pills", "Output", described.outputs.map((each) => ({ text: each.name, href: to.output(relay, each.name), current: each === chosen, total: each.end }))),
    facts(
      ["Records kept", count(num(chosen.end) - num(chosen.start))], ["Oldest offset", count(chosen.start)], ["Next offset", count(chosen.end)],
      ...Object.entries(chosen.cursors ?? {}).sort().map(([reader, at]) => [`Reader ${reader}`, `${count(num(chosen.end) - num(at))} behind`])),
    card("Newest records", records.length
      ? table(records.reverse(), (record) => record.offset, [
        ["Offset", (record) => muted(count(record.offset))],
        ["Key", (record) => mono(keyName(record.key))],
        ["Value", (record) => expandable(fromBytes(record.value)), "wide"],
      ], { opens: false })
      : empty("No records", "Send the relay an input. What it emits to this output appears here.")),
  ]);
}
