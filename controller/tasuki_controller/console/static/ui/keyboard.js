// Shortcuts: `/` for the why box, `g` and a letter for a section, `j` and `k` for rows.

import { go, link } from "../lib/links.js";
import { SECTIONS } from "./frame.js";

export function listenForKeys() {
  let previous;
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && event.target.id === "why") event.target.blur();
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select, dialog")) return;
    const section = previous === "g" && SECTIONS.find(({ letter }) => letter === event.key);
    previous = event.key;
    if (section) go(link([section.name]));
    else if (event.key === "/") document.getElementById("why")?.select();
    else if (event.key === "j" || event.key === "k") stepRow(event.key === "j" ? 1 : -1);
    else return;
    event.preventDefault();
  });
}

function stepRow(step) {
  const rows = [...document.querySelectorAll("main tbody tr:has(a), main .finding")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, at + step)]?.querySelector("a").focus();
}
