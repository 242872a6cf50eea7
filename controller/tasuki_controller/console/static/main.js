// Shows the page that the address names, and keeps it fresh.

import { h, morph } from "./lib/dom.js";
import { setClock } from "./lib/format.js";
import { currentRoute } from "./lib/links.js";
import { rpc, UNREACHABLE } from "./lib/rpc.js";
import { escaped } from "./lib/text.js";
import { signIn } from "./pages/sign-in.js";
import { pageFor } from "./routes.js";
import { banner, sidebar, topbar } from "./ui/frame.js";
import { listenForKeys } from "./ui/keyboard.js";
import { card, empty, trouble } from "./ui/parts.js";

const REFRESH_MS = 2000;
const part = (id) => document.getElementById(id);

let turn = 0;
let timer;
let shown = {};
let status;

async function load(route, page) {
  try {
    status = await rpc("GetStatus");
    setClock(status.now_ms);
    return await page.render({ ...route.query, ...page.params, status });
  } catch (error) {
    if (error.code === undefined) console.error(error);
    if (error.code?.startsWith?.("access.")) {
      status = undefined;
      return signIn(error);
    }
    if (error.code === UNREACHABLE) {
      return { offline: true, title: "Offline", body: empty("Waiting for the controller", "This page loads when it answers.") };
    }
    if (error.code?.endsWith?.(".not_found")) return { title: "Not found", body: card("", empty("It is not here, or is gone", error.message, "search")) };
    return { title: "Error", body: [trouble(error), h("p", {}, h("a", { href: "#/" }, "Back to the overview"))] };
  }
}

async function refresh() {
  clearTimeout(timer);
  const [mine, began, route] = [++turn, performance.now(), currentRoute()];
  const page = pageFor(route.path);
  const view = await load(route, page);
  if (mine !== turn) return;

  const place = view.signedOut ? "sign-in" : route.place;
  const moved = shown.place !== place;
  document.body.classList.toggle("signed-out", Boolean(view.signedOut));
  morph(part("sidebar"), sidebar(page.section, status, view.offline));
  morph(part("topbar"), topbar(view.offline && !moved ? shown.crumbs : (view.crumbs ?? [[view.title]])));
  morph(part("banner"), view.offline && banner());
  part("page").classList.toggle("stale", Boolean(view.offline && !moved));
  if (moved || !view.offline) {
    if (moved) part("page").replaceChildren();
    morph(part("page"), view.body);
    document.title = `${escaped(view.title)} · Tasuki`;
    if (moved && shown.place !== undefined) {
      scrollTo(0, 0);
      if (!document.activeElement.matches("input, textarea")) part("page").focus({ preventScroll: true });
    }
    if (moved && view.signedOut) part("page").querySelector("input").focus();
    shown = { place, crumbs: view.crumbs ?? [[view.title]] };
  }
  // A rate needs two samples, so the second comes early. A page that is slow to load is asked for less often.
  const wait = moved || view.offline ? REFRESH_MS / 2 : Math.max(REFRESH_MS, 4 * (performance.now() - began));
  if (!document.hidden && !view.signedOut) timer = setTimeout(refresh, wait);
}

addEventListener("hashchange", refresh);
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
listenForKeys();
refresh();
