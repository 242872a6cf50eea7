// Draws a relay: its input, its nodes with their ports, and its outputs.

import { h, svg } from "../lib/dom.js";
import { num, perSecond, plural, short } from "../lib/format.js";
import { arrange } from "../lib/layers.js";
import { to } from "../lib/links.js";
import { clip } from "../lib/text.js";

const MARGIN = 24;
const PORT_GAP = 26;
const PORT_LETTERS = 12;

/** `nodes` and `outputs` are their statuses, each with a `rate`. */
export function graph(relay, { relay: topology, paused }, nodes, outputs) {
  const entry = { width: 64, height: 32, draw: drawEntry, ports: [""] };
  const byName = new Map(nodes.map((node) => [node.name, { width: 190, height: 108, draw: drawNode, node, ports: [] }]));
  const ends = outputs.map((output) => ({ width: 128, height: 52, draw: drawOutput, output, isLast: true }));
  const into = (box, after = []) => after.map(({ node, port }) => ({ from: byName.get(node), to: box, port }));
  const edges = [
    ...topology.nodes.flatMap(({ name, after }) =>
      after?.length ? into(byName.get(name), after) : [{ from: entry, to: byName.get(name), port: "" }]),
    ...ends.flatMap((box) => into(box, topology.outputs.find(({ name }) => name === box.output.name)?.after)),
  ];
  for (const { from, port } of edges) if (!from.ports.includes(port)) from.ports.push(port);
  for (const box of byName.values()) {
    box.height = Math.max(box.height, PORT_GAP * (box.ports.length + 1));
    // Edges run straight under the ports' names. A lone "out" goes without saying.
    if (box.ports.some((port) => port !== "out")) box.overhang = 6 + 7 * Math.max(...box.ports.map((port) => clip(port, PORT_LETTERS).length));
  }
  for (const edge of edges) edge.order = PORT_GAP * (edge.from.ports.indexOf(edge.port) - (edge.from.ports.length - 1) / 2);

  const boxes = [entry, ...byName.values(), ...ends];
  const size = arrange(boxes, edges);
  const [width, height] = [size.width + 2 * MARGIN, size.height + 2 * MARGIN];
  // It shrinks to fit, but only so far; past that, it scrolls.
  return h("div", { class: "graph scroller" },
    svg("svg", { viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}`, width: Math.round(0.75 * width), height, role: "group", "aria-label": "Graph" },
      edges.map(drawEdge),
      boxes.map((box) => svg("g", { transform: `translate(${box.x} ${box.y})` }, box.draw(box, relay, paused))),
      edges.filter((edge, i) => edges.findIndex(({ from, port }) => from === edge.from && port === edge.port) === i).map(drawPort)));
}

const middle = (box) => box.y + box.height / 2;
const text = (x, y, style, content) => svg("text", { x, y, class: style }, content);
const outline = ({ width, height }, rx) => svg("rect", { class: "box", width, height, rx });
const rateOf = (box) => (box.node ?? box.output)?.rate;

function drawEdge({ from, to: target, via, order }) {
  let [x, y] = [from.x + from.width + (from.overhang ?? 0), middle(from) + order];
  let d = `M${from.x + from.width} ${y}H${x}`;
  for (const stop of [...via, target]) {
    const bend = (x + stop.x) / 2;
    d += `C${bend} ${y} ${bend} ${middle(stop)} ${stop.x - 7} ${middle(stop)}`;
    [x, y] = [stop.x + stop.width, middle(stop)];
    if (stop !== target) d += `H${x}`;
  }
  // Edges have no counters. One is shown as live only where the rates at its two ends suggest it.
  const isLive = rateOf(target) > 0 && (target.sources.length === 1 || (from.ports.length === 1 && rateOf(from) > 0));
  return svg("g", { class: isLive ? "edge live" : "edge" },
    svg("path", { d }), svg("polygon", { points: `${target.x - 8},${y - 4} ${target.x - 1},${y} ${target.x - 8},${y + 4}` }));
}

function drawPort({ from, port, order }) {
  const [x, y] = [from.x + from.width, middle(from) + order];
  return svg("g", { class: "port" }, port && svg("title", {}, `Port ${port}`), svg("circle", { cx: x, cy: y, r: 3.5 }),
    from.overhang && text(x + 8, y - 6, "", clip(port, PORT_LETTERS)));
}

function drawEntry(box) {
  return [outline(box, 16), text(box.width / 2, 20, "caption centred", "input")];
}

function drawOutput(box, relay) {
  const { name, end, rate } = box.output;
  return svg("a", { href: to.output(relay, name), class: "output" }, svg("title", {}, `Output ${name}`), outline(box, 10),
    text(12, 22, "name", clip(name, 13)), text(12, 39, "caption", rate > 0 ? `${short(end)} · ${perSecond(rate)}` : `${short(end)} ${num(end) === 1 ? "record" : "records"}`));
}

function health(node, paused) {
  if (!node.hosts) return ["bad", "no host"];
  if (num(node.parked_cells)) return ["warn", `${plural(node.parked_cells, "Cell")} parked`];
  if (num(node.dead_letters)) return ["bad", plural(node.dead_letters, "dead letter")];
  return paused ? ["warn", "paused"] : ["good"];
}

export function keyRule({ tasklet = {} }) {
  if (tasklet.key_by?.length) return `keyed by ${tasklet.key_by.join(".")}`;
  if (tasklet.cells_for) return "keyed by cells_for";
  return tasklet.concurrency > 1 ? `${tasklet.concurrency} at once` : "unkeyed";
}

function drawNode(box, relay, paused) {
  const { node, width } = box;
  const [tone, complaint] = health(node, paused);
  const figures = [["rate", perSecond(node.rate)], ["backlog", short(node.backlog)], ["Cells", short(node.cells)]];
  return svg("a", { href: to.cells(relay, node.name), class: `node ${tone}` }, svg("title", {}, `Node ${node.name}`), outline(box, 10),
    svg("circle", { cx: width - 17, cy: 20, r: 4 }),
    text(14, 24, "name", clip(node.name, 18)),
    text(14, 42, complaint ? "caption complaint" : "caption", clip(complaint ?? keyRule(node), 26)),
    svg("path", { class: "rule", d: `M1 55H${width - 1}` }),
    figures.map(([name, value], i) => [text([14, 78, 142][i], 78, "number", value), text([14, 78, 142][i], 95, "caption", name)]));
}
