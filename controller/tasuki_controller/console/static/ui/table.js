// Tables, and the links between their pages.

import { h } from "../lib/dom.js";
import { go, here } from "../lib/links.js";

export const PAGE = 50;

/** A column is `[title, row => content, class]`. With `opens`, a click on a row follows its first link. */
export function table(rows, keyOf, columns, { opens = true } = {}) {
  const shown = columns.filter(Boolean);
  return h("div", { class: "scroller", key: "table" }, h("table", { class: opens && "opens" },
    h("thead", {}, h("tr", {}, shown.map(([title, , style]) => h("th", { class: style, scope: "col" }, title)))),
    h("tbody", {}, rows.map((row) => h("tr", { key: keyOf(row), onclick: opens ? follow : null },
      shown.map(([, content, style]) => h("td", { class: style }, content(row))))))));
}

function follow(event) {
  if (!event.target.closest("a, button") && getSelection().isCollapsed) go(event.currentTarget.querySelector("a").href);
}

// A cursor only leads forwards, so the way back is remembered.
const before = new Map();

export function pager(after, next) {
  if (after === undefined && next === undefined) return null;
  if (next !== undefined) before.set(here({ after: next }), here());
  const step = (text, href) => h("a", { class: "button", key: text, href, "aria-disabled": !href && "true" }, text);
  return h("nav", { class: "pager", "aria-label": "Pages" },
    step("First", after !== undefined && here({ after: undefined })),
    step("Previous", after !== undefined && before.get(here())),
    step("Next", next !== undefined && here({ after: next })));
}
