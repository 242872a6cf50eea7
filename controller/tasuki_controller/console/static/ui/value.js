// Shows users' JSON.

import { h } from "../lib/dom.js";
import { parseLeniently, stringify, tokens } from "../lib/json.js";
import { decode } from "../lib/rpc.js";
import { clip, lines } from "../lib/text.js";
import { toast } from "./acts.js";
import { icon } from "./icons.js";

export const fromBytes = (base64) => parseLeniently(decode(base64));

function coloured(value, margin, room) {
  const parts = [];
  for (const [sort, text] of tokens(value, margin)) {
    if (room <= 0) return [parts, h("span", { class: "muted" }, margin ? " … Copy it to see the rest." : "…")];
    parts.push(sort ? h("span", { class: `json-${sort}` }, clip(text, Math.max(room, 8))) : lines(text));
    room -= text.length;
  }
  return parts;
}

export const inline = (value, room = 240) => h("span", { class: "mono one-line json" }, coloured(value, null, room));

/** One line, which opens to the whole if it may not fit. */
export function expandable(value) {
  let length = 0;
  for (const [, text] of tokens(value, null)) {
    if ((length += text.length) > 60) return h("details", {}, h("summary", {}, inline(value)), block(value, 4000));
  }
  return inline(value);
}

export function block(value, room = 40_000) {
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(stringify(value));
      toast("Copied.");
    } catch {
      toast("The browser does not let this page use the clipboard.", "bad");
    }
  };
  return h("div", { class: "value", key: "value" },
    h("pre", { class: "json" }, coloured(value, "\n", room)),
    h("button", { type: "button", class: "quiet", title: "Copy", "aria-label": "Copy", onclick: copy }, icon("copy")));
}
