// Which page each address names.

import { cell } from "./pages/cell.js";
import { cells } from "./pages/cells.js";
import { cluster } from "./pages/cluster.js";
import { deadLetter, deadLetters } from "./pages/dead-letters.js";
import { hosts } from "./pages/hosts.js";
import { output } from "./pages/output.js";
import { overview } from "./pages/overview.js";
import { relay } from "./pages/relay.js";
import { relays, relaysWithDeadLetters, sagas } from "./pages/relays.js";
import { run } from "./pages/run.js";
import { runs } from "./pages/runs.js";
import { schedules } from "./pages/schedules.js";
import { send } from "./pages/send.js";
import { task } from "./pages/task.js";
import { tasks } from "./pages/tasks.js";
import { why } from "./pages/why.js";
import { empty } from "./ui/parts.js";

// A pattern, the section of the sidebar, and the page. A page gets the named segments and the query.
const ROUTES = [
  ["", "", overview],
  ["why", "", why],
  ["relays", "relays", relays],
  ["relays/:relay", "relays", relay],
  ["relays/:relay/cells", "relays", cells],
  ["relays/:relay/cells/:node/:key", "relays", cell],
  ["relays/:relay/outputs", "relays", output],
  ["relays/:relay/dead", "dead", deadLetters],
  ["relays/:relay/dead/:id", "dead", deadLetter],
  ["relays/:relay/runs", "sagas", runs],
  ["relays/:relay/runs/:id", "sagas", run],
  ["dead", "dead", relaysWithDeadLetters],
  ["sagas", "sagas", sagas],
  ["tasks", "tasks", tasks],
  ["tasks/:id", "tasks", task],
  ["schedules", "schedules", schedules],
  ["hosts", "hosts", hosts],
  ["cluster", "cluster", cluster],
  ["send", "send", send],
];

const missing = () => ({ title: "Not found", body: empty("There is no such page", "Choose one from the sidebar.") });

export function pageFor(path) {
  for (const [pattern, section, render] of ROUTES) {
    const parts = pattern.split("/");
    if (parts.length === path.length && parts.every((part, i) => part.startsWith(":") || part === path[i])) {
      const named = parts.flatMap((part, i) => (part.startsWith(":") ? [[part.slice(1), path[i]]] : []));
      return { section, render, params: Object.fromEntries(named) };
    }
  }
  return { render: missing };
}
