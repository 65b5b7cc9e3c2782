// The chain's entries, in order.

import { report } from "../data.js";
import { badge, heading, html, notice, place } from "../dom.js";
import { namespaceLink, subjectNamed, withLinks } from "../names.js";

/** @type {Record<string, string>} */
const ENTRY_MEANINGS = {
  Policy: "The first rule that applies decides. With none, the chain goes on.",
  Webhook: "A remote server, which may say anything. An answer that hangs on it is unknown.",
  Node: "Lets a kubelet reach what its own pods need. It never denies.",
  RBAC: "Allows what roles and bindings grant. It never denies.",
  AlwaysAllow: "Allows every request that gets this far.",
  AlwaysDeny: "Has no opinion, despite its name.",
};

/** @returns {View} */
export function chainView() {
  const { entries, unused } = report.chain;
  const { firstAlternative } = report.about;
  const about = "The first entry that allows or denies a request decides it. The API server lets ";
  const content = [
    heading("The chain", about, subjectNamed("Group", "system:masters"), " past them all."),
    firstAlternative && notice(`The inputs hold alternatives. This is the chain of ${firstAlternative}.`),
    html("ol", { class: "card rows entries" }, ...entries.map(entryItem)),
    ...unused.map((name) => notice(`Policy ${name} is never asked: no entry has its name.`)),
  ];
  return { title: "The chain", content };
}

/** @param {([string, ...Child[]] | false | null | "")[]} terms */
function definitions(terms) {
  const pairs = terms.flatMap((term) => (term ? [html("dt", {}, term[0]), html("dd", {}, ...term.slice(1))] : []));
  return pairs.length > 0 && html("dl", {}, ...pairs);
}

/** @param {string[]} expressions */
const codeLines = (expressions) => expressions.map((expression) => html("div", {}, html("code", {}, expression)));

/** @type {(entry: Entry, position: number) => HTMLElement} */
function entryItem(entry, position) {
  const onFailure = entry.failurePolicy === "Deny" ? "the request is refused" : "the chain goes on";
  const body = html(
    "div",
    {},
    html("h3", {}, entry.name, " ", html("span", { class: "kind" }, entry.kind), " ", place(entry.place)),
    html("p", { class: "quiet" }, ENTRY_MEANINGS[entry.kind]),
    definitions([
      entry.conditions.length > 0 && ["Asked if all hold", ...codeLines(entry.conditions)],
      entry.failurePolicy && ["On failure", html("code", {}, entry.failurePolicy), `: ${onFailure}`],
      entry.timeout && ["Timeout", entry.timeout],
    ]),
    ...entry.rules.map((rule, number) => ruleItem(rule, `rule-${position}-${number}`)),
  );
  return html("li", { id: `entry-${position}` }, html("span", { class: "number" }, String(position + 1)), body);
}

/** @type {(rule: Rule, id: string) => HTMLElement} */
function ruleItem(rule, id) {
  /** @type {(field: string, pattern: string) => Child} */
  const named = (field, pattern) => {
    if (field === "namespaces" && pattern) return namespaceLink(pattern);
    const kind = new Map(Object.entries({ users: "User", groups: "Group" })).get(field);
    return kind ? subjectNamed(kind, pattern) : pattern || '""';
  };
  /** @param {Fields[0]} field */
  const line = ([field, patterns]) => {
    const listed = patterns.flatMap((pattern) => [", ", named(field, pattern)]).slice(1);
    return html("div", {}, html("code", {}, `${field}: `, ...listed));
  };
  const lines = (/** @type {Fields} */ fields) => (fields.length ? fields.map(line) : ["every request"]);
  const effect = badge(rule.effect === "Deny" ? "no" : "yes", rule.effect);
  return html(
    "div",
    { class: "rule", id },
    html(
      "h4",
      {},
      effect,
      " ",
      rule.name,
      " ",
      rule.dryRun && badge("info", "dry run"),
      " ",
      rule.expiry && badge("info", rule.expiry),
      " ",
      place(rule.place),
    ),
    definitions([
      ["Match", ...lines(rule.matches)],
      rule.except && ["Except", ...lines(rule.except)],
      rule.when.length > 0 && ["When", ...codeLines(rule.when)],
      ["Reason", ...withLinks(rule.reason)],
    ]),
  );
}
