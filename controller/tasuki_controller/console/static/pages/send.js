// A form that sends an input, calls, or starts a run or a task.

import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { parseLeniently } from "../lib/json.js";
import { go, refresh, to } from "../lib/links.js";
import { failure, rpc } from "../lib/rpc.js";
import { example } from "../lib/schema.js";
import { checkedJson, field, input, jsonArea, select } from "../ui/acts.js";
import { card, columns, empty, heading, named, note, trouble } from "../ui/parts.js";
import { describe } from "../ui/relay-frame.js";
import { CALL_KIND } from "../ui/summaries.js";
import { block } from "../ui/value.js";

const CALL_SECONDS = 30;
const said = (...text) => h("p", { class: "said" }, text);

// Each resolves to a function that draws its result.
const VERBS = {
  async Send({ relay }, { json, id }) {
    await rpc("Send", { relay, json, id }, CALL_SECONDS);
    return () => said("The input is on disk. See ", named(relay, to.relay(relay)), ".");
  },
  async Call({ relay }, { json, id, output = "" }) {
    const values = (await rpc("Call", { relay, json, id, output }, CALL_SECONDS)).json ?? [];
    return () => [said(`It settled, and caused ${plural(values.length, "value")}${output && ` on ${output}`}.`), values.slice(0, 50).map((each) => block(parseLeniently(each)))];
  },
  async "Start run"({ relay }, { json, id }) {
    const run = await rpc("StartRun", { relay, json, id }, CALL_SECONDS);
    return () => said("Started run ", named(run.id, to.run(relay, run.id)), ".");
  },
  async "Start task"({ kind }, { json, id, conversation }) {
    const task = await rpc("StartTask", { kind, json, id, conversation }, CALL_SECONDS);
    return () => said("Started task ", named(task.id, to.task(task.id)), ".");
  },
};

// The latest submission: its target, whether it is in flight, and how to draw its result.
let last = {};

async function submit(event, target, key) {
  event.preventDefault();
  if (last.busy && last.key === key) return;
  const values = Object.fromEntries(new FormData(event.target));
  const mine = (last = { key, busy: true, draw: () => note("Waiting for the answer…") });
  refresh();
  try {
    mine.draw = await VERBS[event.submitter.value](target, { ...values, json: checkedJson(values.json) });
  } catch (error) {
    mine.draw = () => trouble(error);
  }
  mine.busy = false;
  refresh();
}

async function aboutRelay(relay) {
  const { relay: topology, nodes, outputs } = await describe(relay);
  const first = topology.nodes.find((node) => !node.after?.length);
  const names = outputs.map(({ name }) => name);
  return {
    schema: nodes.find(({ name }) => name === first.name).tasklet?.input_schema,
    verbs: [topology.steps ? "Start run" : "Send", "Call"],
    extra: names.length > 0 && field("Output", select({ name: "output", key: relay, value: names.includes("out") ? "out" : names[0] }, names.map((name) => [name, name])), "that answers a call"),
  };
}

function aboutKind(kind, kinds) {
  const found = kinds.find(({ name }) => name === kind);
  if (!found) throw failure("task.unknown_kind", `No host has registered the task ${kind}.`);
  return { schema: found.input_schema, verbs: ["Start task"], extra: field("Conversation", input("conversation"), "optional") };
}

export async function send({ status, relay, kind }) {
  const kinds = (status.kinds ?? []).map((each) => each.kind).filter(({ name }) => name !== CALL_KIND);
  const relays = [...new Set([...(status.relays ?? []).map(({ name }) => name), ...(relay ? [relay] : [])])];
  const title = heading("Send", { about: "Give a relay an input, or start a run or a task. The input is sent exactly as you type it." });
  if (!relay && !kind) {
    if (relays.length && (kind === undefined || !kinds.length)) [relay] = relays;
    else kind = kinds[0]?.name;
  }
  if (!relay && !kind) return { title: "Send", body: [title, card("", empty("Nothing to send to", "Run `tasuki host APP` to register its relays and tasks.", "send"))] };

  const [target, key] = relay ? [{ relay }, `relay:${relay}`] : [{ kind }, `kind:${kind}`];
  const { schema, verbs, extra } = relay ? await aboutRelay(relay) : aboutKind(kind, kinds);
  const group = (label, sort, names) => names.length > 0 && h("optgroup", { label, key: sort }, names.map((name) => h("option", { value: `${sort}:${name}`, key: name }, name)));
  const onchange = (event) => {
    const [, sort, name] = event.target.value.match(/^(\w+):(.*)$/s);
    go(to.send({ [sort]: name }));
  };
  const onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.querySelector("button").click();
  };
  const mine = last.key === key ? last : {};
  const form = h("form", { class: "form", onkeydown, onsubmit: (event) => submit(event, target, key) },
    field("Target", h("select", { value: key, onchange }, group("Relays", "relay", relays), group("Tasks", "kind", kinds.map(({ name }) => name)))),
    field("Input", jsonArea(prefill(key, schema), 12, key), "JSON"),
    h("div", { class: "pair" }, field("Id", input("id", { key }), "optional; makes a repeat safe"), extra),
    h("div", { class: "actions" }, verbs.map((verb, i) => h("button", { value: verb, class: !i && "primary", "aria-disabled": mine.busy && "true" }, verb))));
  return {
    title: "Send",
    body: [title, columns(card("", form), [
      card("Result", h("div", { "aria-live": "polite" }, mine.draw?.() ?? note(relay ? "A call waits, and shows the values that its input caused." : "A link to the new task appears here."))),
      schema && card("Input schema", block(parseLeniently(schema))),
    ])],
  };
}

// An example may hold the time, and a new one would replace what has been typed.
const examples = new Map();

function prefill(key, schema) {
  if (!examples.has(key)) examples.set(key, example(schema));
  return examples.get(key);
}
