// The controller's reasons, each with its remedy.

import { h } from "../lib/dom.js";
import { subjectLink } from "../lib/links.js";
import { rpc } from "../lib/rpc.js";
import { capital } from "../lib/text.js";
import { badge, card, errorLine, muted, named, prose, trouble } from "./parts.js";

const SORTS = { relay: "Relay", cell: "Cell", run: "Run", kind: "Kind", task: "Task", shard: "Shard", schedule: "Schedule" };

export const findings = (list) => h("ul", { class: "findings" }, list.map(finding));

function finding(each) {
  const [, sort, name] = each.subject.match(/^(\w+):(.*)$/s) ?? [0, "", each.subject];
  const isNode = sort === "cell" && name.split("/").length === 2;
  return h("li", { class: "finding", key: `${each.cause} ${each.subject}` },
    h("div", {}, badge(each.cause)),
    h("div", {},
      h("p", {}, h("span", { class: "subject" }, muted(isNode ? "Node" : SORTS[sort]), " ", named(name, subjectLink(each))), " ", capital(each.message)),
      each.remedy && h("p", { class: "muted" }, prose(each.remedy)),
      each.error && h("details", {}, h("summary", {}, errorLine(each.error)), trouble(each.error))));
}

/** A card about a target, unless all is in order. What merely runs or queues would make it flicker. */
export async function whyCard(target) {
  const list = (await rpc("Explain", { target })).findings.filter(({ remedy }) => remedy);
  return list.length > 0 && card("Why", findings(list));
}
