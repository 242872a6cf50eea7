// Buttons that change something: how they ask first, and how they report.

import { h, morph } from "../lib/dom.js";
import { refresh } from "../lib/links.js";
import { failure } from "../lib/rpc.js";
import { icon } from "./icons.js";
import { prose, trouble } from "./parts.js";

export function toast(message, tone = "good") {
  const element = h("div", { class: `toast ${tone}` }, icon(tone === "good" ? "check" : "alert"), h("span", {}, message));
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), tone === "good" ? 4000 : 10_000);
}

export const button = (text, onclick, { style, picture, key = text, autofocus } = {}) =>
  h("button", { type: "button", class: style, key, autofocus, onclick }, picture && icon(picture), text);

/** A handler that acts at once. `act` resolves to what to tell the user. */
export const atOnce = (act) => async (event) => {
  const source = event.currentTarget;
  if (source.busy || event.detail > 1) return;
  source.busy = true;
  try {
    toast(await act());
  } catch (error) {
    toast(error.message, "bad");
  }
  source.busy = false;
  refresh();
};

/** A handler that opens a dialog. `act` gets the values of its fields. An error leaves the dialog open. */
export const askFirst = ({ title, text, fields, verb, danger = true, act }) => () => {
  const problem = h("div", { role: "alert" });
  const submit = h("button", { class: danger ? "primary danger" : "primary" }, verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      toast(await act(Object.fromEntries(new FormData(event.target))));
      dialog.close();
    } catch (error) {
      morph(problem, trouble(error));
      if (!dialog.open) toast(error.message, "bad");
    }
    submit.disabled = false;
    refresh();
  };
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("form", { class: "form", onsubmit },
      h("h2", {}, title), h("p", { class: "muted" }, prose(text)), fields?.(), problem,
      h("div", { class: "actions" }, button("Go back", () => dialog.close(), { autofocus: danger }), submit)));
  document.body.append(dialog);
  dialog.showModal();
};

export const field = (name, control, hint) => h("label", { class: "field", key: name }, h("span", {}, name, hint && h("small", {}, ` ${hint}`)), control);

export const input = (name, properties) => h("input", { name, autocomplete: "off", spellcheck: "false", ...properties });

export const jsonArea = (value, rows, key) => h("textarea", { name: "json", rows, key, value, required: true, spellcheck: "false" });

/** Options are `[value, text]`. */
export const select = (properties, options) => h("select", properties, options.map(([value, text]) => h("option", { value, key: value }, text)));

/** The text as it was typed, so that no number is rounded. */
export function checkedJson(text) {
  try {
    JSON.parse(text);
  } catch (error) {
    throw failure("input.invalid", `That is not JSON. ${error.message}`);
  }
  return text.trim();
}
