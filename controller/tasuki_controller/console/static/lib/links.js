// Addresses. All of a page's state is after the `#`, so that a link survives a reload.

export function link(path, query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined)));
  return `#/${path.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

export function currentRoute() {
  const [, place, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const query = Object.fromEntries(new URLSearchParams(search));
  try {
    return { place, path: place.split("/").map(decodeURIComponent), query };
  } catch {
    return { place, path: [], query };
  }
}

/** This page, with some of its query changed. `undefined` removes a name. */
export function here(changes = {}) {
  const { path, query } = currentRoute();
  return link(path, { ...query, ...changes });
}

export const go = (address) => location.assign(address);

export const refresh = () => dispatchEvent(new Event("refresh"));

export const to = {
  relay: (relay) => link(["relays", relay]),
  cells: (relay, node) => link(["relays", relay, "cells"], { node }),
  cell: (relay, node, key) => link(["relays", relay, "cells", node, key ?? ""]),
  output: (relay, name) => link(["relays", relay, "outputs"], { name }),
  deadLetters: (relay) => link(["relays", relay, "dead"]),
  deadLetter: (relay, id) => link(["relays", relay, "dead", id]),
  runs: (relay, status) => link(["relays", relay, "runs"], { state: status }),
  run: (relay, id) => link(["relays", relay, "runs", id]),
  tasks: (query) => link(["tasks"], query),
  task: (id) => link(["tasks", id]),
  send: (query) => link(["send"], query),
  why: (target) => link(["why"], { target }),
};

/** The page about a finding's subject. */
export function subjectLink({ subject, cause }) {
  const [, sort, name] = subject.match(/^(\w+):(.*)$/s) ?? [];
  if (sort === "task") return to.task(name);
  if (sort === "shard" || cause === "returned_letters") return link(["cluster"]);
  if (sort === "schedule") return link(["schedules"]);
  if (sort === "kind") return to.tasks({ kind: name });
  const [relay, ...rest] = (name ?? subject).split("/");
  if (sort === "run") return to.run(relay, rest.join("/"));
  if (sort === "cell") return rest.length > 1 ? to.cell(relay, rest[0], rest.slice(1).join("/")) : to.cells(relay, rest[0]);
  if (cause === "dead_letters") return to.deadLetters(relay);
  return cause === "stuck" ? to.runs(relay, "stuck") : to.relay(relay);
}
