// The small pieces that pages are made of.

import { h, svg } from "../lib/dom.js";
import { count, moment, num, perSecond, relative } from "../lib/format.js";
import { capital, clip, headline, lines } from "../lib/text.js";
import { icon } from "./icons.js";

const TONES = {
  good: ["completed", "active", "connected", "reconciled"],
  busy: ["running", "queued", "pending", "completing"],
  wait: ["waiting", "compensated", "signal", "timer", "children", "call"],
  warn: ["retrying", "paused", "unwinding", "draining", "leaving", "outbox", "aborting", "slow", "mailbox_full", "no_snapshot", "rate_limit", "max_running", "in_doubt", "cells_parked"],
  bad: ["held", "blocked", "stuck", "runs_stuck", "failed", "faulted", "orphaned", "no_host", "no_owner", "returned_letters", "dead_letters", "backlog_full"],
};

export const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";

export const label = (status) => capital(status.replaceAll("_", " "));

export const badge = (status) => h("span", { class: `badge ${toneOf(status)}` }, label(status));

export const tag = (text) => h("span", { class: "tag" }, text);

export const muted = (...text) => h("span", { class: "muted" }, text);

export const mono = (text) => h("span", { class: "mono" }, text);

/** A link whose text is a user's name, key or id. */
export const named = (text, href) => h("a", { class: "mono", href, title: text.length > 40 && text }, clip(text, 64));

export const keyName = (key) => (key === undefined || key === null ? "(unkeyed)" : key || "(empty key)");

export const figure = (value, tone = "") => h("span", { class: num(value) ? `figure ${tone}` : "faint" }, count(value));

export const when = (ms) => (num(ms) ? h("time", { title: moment(ms) }, relative(ms)) : h("span", { class: "faint" }, "–"));

/** Text whose `backticks` mark commands. */
export const prose = (text) => text.split(/`(tasuki .*?)`(?=[.,;]?(?:\s|$))/s).map((part, i) => (i % 2 ? h("code", {}, part) : part));

export function heading(title, { marks, about, actions } = {}) {
  return h("div", { class: "heading", key: "heading" },
    h("div", {}, h("div", { class: "title" }, h("h1", {}, title), marks), about && h("p", { class: "muted" }, about)),
    h("div", { class: "actions" }, actions));
}

export function card(title, body, aside) {
  return h("section", { class: "card", key: title, "aria-label": title },
    title && h("header", {}, h("h2", {}, title), h("div", { class: "actions" }, aside)), body);
}

export const columns = (...cards) => h("div", { class: "columns", key: "columns" }, cards.filter(Boolean).map((each) => h("div", { class: "stack" }, each)));

export function empty(title, advice, picture = "inbox") {
  return h("div", { class: `empty ${picture}`, key: "empty" }, icon(picture), h("strong", {}, title), h("p", {}, prose(advice)));
}

export const note = (text) => h("p", { class: "note", key: "note" }, prose(text));

/** Pairs of a name and a value. Those that are false are left out. */
export function facts(...pairs) {
  return h("dl", { class: "facts card" }, pairs.filter(Boolean).map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))));
}

export function trouble({ code = "console.error", message = "" }) {
  return h("div", { class: "trouble", key: "trouble" }, h("strong", { class: "mono" }, code), h("pre", {}, lines(message.trimEnd())));
}

export function errorLine(error) {
  return error && h("span", { class: "one-line" }, h("span", { class: "mono code" }, error.code), " ", muted(clip(headline(error.message), 200)));
}

/** Links of which one is current. Each is `{ text, href, current, total, tone }`. */
export function choices(sort, name, items) {
  return h("nav", { class: sort, key: name, "aria-label": name }, items.filter(Boolean).map(({ text, href, current, total, tone = "" }) =>
    h("a", { href, key: text, "aria-current": current && "true" }, text, num(total) > 0 && h("span", { class: `count ${tone}` }, count(total)))));
}

export function sparkline(rates) {
  const top = Math.max(1, ...rates);
  const points = rates.map((rate, i) => `${(64 * i) / (rates.length - 1)},${(17 - (15 * rate) / top).toFixed(1)}`).join(" ");
  return h("span", { class: rates.at(-1) ? "rate" : "rate faint" },
    svg("svg", { width: 64, height: 18, "aria-hidden": "true" },
      rates.length > 1 && rates.some(Boolean) && [svg("polygon", { points: `0,18 ${points} 64,18` }), svg("polyline", { points })]),
    h("span", {}, perSecond(rates.at(-1))));
}
