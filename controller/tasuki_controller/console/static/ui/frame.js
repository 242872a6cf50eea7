// What is around every page: the sidebar, the top bar and the banner.

import { h } from "../lib/dom.js";
import { count, num, sum } from "../lib/format.js";
import { go, link, refresh, to } from "../lib/links.js";
import { capital, clip } from "../lib/text.js";
import { setToken, token } from "../lib/token.js";
import { button, input } from "./acts.js";
import { icon } from "./icons.js";

export const SECTIONS = [
  { name: "", text: "Overview", letter: "o", alarms: (status) => status.problems?.length },
  { name: "relays", text: "Relays", letter: "r" },
  { name: "sagas", text: "Sagas", letter: "a", alarms: (status) => sum((status.relays ?? []).map((r) => r.runs ?? {}), "stuck") },
  { name: "dead", text: "Dead letters", letter: "d", alarms: (status) => sum(status.relays ?? [], "dead_letters") },
  { name: "tasks", text: "Tasks", letter: "t", alarms: (status) => sum((status.kinds ?? []).map((k) => k.tasks ?? {}), "blocked") },
  { name: "schedules", text: "Schedules", letter: "c" },
  { name: "hosts", text: "Hosts", letter: "h" },
  { name: "cluster", text: "Cluster", letter: "l", alarms: (status) => num(status.returned_letters) },
  { name: "send", text: "Send", letter: "s" },
];

export function sidebar(section, status = {}, offline = false) {
  return [
    h("a", { class: "brand", href: "#/" }, h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }), "Tasuki"),
    h("nav", { "aria-label": "Sections" }, SECTIONS.map(({ name, text, letter, alarms }) =>
      h("a", { href: link([name]), title: `g, then ${letter}`, "aria-current": name === section && "page" },
        icon(name || "overview"), text, alarms?.(status) > 0 && h("span", { class: "count bad" }, count(alarms(status)))))),
    token() && button("Sign out", signOut),
    h("footer", {},
      h("span", { class: `pulse ${offline ? "bad" : "good"}` }, offline ? "Offline" : "Live"),
      h("div", { class: "themes", role: "group", "aria-label": "Theme" }, ["light", "system", "dark"].map(themeButton))),
  ];
}

function signOut() {
  setToken("");
  refresh();
}

function themeButton(theme) {
  const { dataset } = document.documentElement;
  const name = `${capital(theme)} theme`;
  const onclick = () => {
    dataset.theme = theme;
    refresh();
    try {
      localStorage.setItem("tasuki-theme", theme);
    } catch {
      // Without storage, the choice lasts until a reload.
    }
  };
  return h("button", { class: "quiet", title: name, "aria-label": name, "aria-pressed": String(dataset.theme === theme), onclick }, icon(theme));
}

/** A crumb is `[text, href]`. */
export function topbar(crumbs) {
  const onsubmit = (event) => {
    event.preventDefault();
    go(to.why(new FormData(event.target).get("target")));
  };
  return [
    h("nav", { class: "crumbs", "aria-label": "Breadcrumbs" }, crumbs.map(([text, href]) => h(href ? "a" : "span", { href }, clip(text, 40)))),
    h("form", { class: "search", role: "search", onsubmit }, icon("search"),
      input("target", { id: "why", required: true, "aria-label": "Why", placeholder: "Why? Name a relay, relay/node/key, run or task" }), h("kbd", {}, "/")),
  ];
}

export const banner = () =>
  h("p", {}, icon("alert"), h("span", {}, h("strong", {}, "The controller is unreachable. "), "What you see may be out of date. Check that ",
    h("code", {}, "tasuki controller"), " is running; this page reconnects by itself."));
