// Searches the data rather than the page, most of which is laid out only on demand.

import { addressOf, choice } from "../address.js";
import { citationsText, parties, partyText, remembered, report } from "../data.js";
import { counted, empty, heading, html, link, notice, numeral, quiet, withCode } from "../dom.js";
import { mayOverlap } from "../kin.js";
import { subjectAddress } from "../names.js";
import { matcher, naturally, plainly, table } from "../table.js";
import { findingText } from "./findings.js";
import { listingOf, ofTheUnnamed } from "./subjects.js";

/**
 * @typedef {object} Hit
 * @property {string} section
 * @property {string[]} names The first is shown. A query that is one of them matches exactly.
 * @property {string} context
 * @property {string} text All that the words of a query are looked for in.
 * @property {string} href
 * @property {string} grants A subject's own bindings and rules, with their roles and files.
 */

/** @param {Party} party */
function namesOf({ id, kind, name }) {
  const [namespace, own] = name.split("/");
  const others = kind === "ServiceAccount" ? [`system:serviceaccount:${namespace}:${own}`] : [];
  return [name, partyText(id), `${kind}:${name}`, ...others];
}

const everything = remembered(() => {
  /** @type {Hit[]} */
  const hits = [];
  /** @type {(section: string, names: string[], context: string, rest: string, href: string) => void} */
  const add = (section, names, context, rest, href) => {
    const grants = section === "Subjects" ? rest : "";
    hits.push({ section, names, context, text: [...names, context, rest].join("\n"), href, grants });
  };
  for (const party of parties) {
    const grants = (listingOf(party.id)?.grants ?? []).map((grant) => report.grants[grant]);
    const own = grants.flatMap(([citation, , , group]) => (group === undefined ? (citation ?? []) : []));
    add("Subjects", namesOf(party), party.kind, citationsText(own), subjectAddress(party.id));
  }
  report.targets.items.forEach(([family], at) => {
    add("Targets", [report.targetNames[at]], family, "", addressOf("paths", { target: report.targetNames[at] }));
  });
  for (const { name } of report.matrix.namespaces.items) {
    add("Namespaces", [name], "", "", addressOf("who-can", { namespace: name }));
  }
  for (const { name, state, target, failure } of report.invariants.items) {
    add("Invariants", [name], state, `${target ?? ""} ${failure ?? ""}`, addressOf("overview", { at: "invariants" }));
  }
  for (const { name, set, data } of report.tenants.items) {
    add("Tenants", [name], data.join(", "), set, addressOf("tenants", { "tenants.filter": `"${name}"` }));
  }
  for (const finding of report.findings.items) {
    const href = addressOf("findings", { kind: finding.id, filter: `"${finding.place}"` });
    add("Findings", [finding.message, finding.id], `${finding.severity}, ${finding.id}`, findingText(finding), href);
  }
  report.chain.entries.forEach((entry, at) => {
    const rest = [...entry.conditions, entry.failurePolicy, entry.place].join(" ");
    add("Chain", [entry.name], entry.kind, rest, addressOf("chain", { at: `entry-${at}` }));
    entry.rules.forEach((rule, number) => {
      const rest = [rule.matches, rule.except, rule.when, rule.reason, rule.place].flat(3).join(" ");
      const href = addressOf("chain", { at: `rule-${at}-${number}` });
      add("Chain", [rule.name], `${rule.effect} rule of ${entry.name}`, rest, href);
    });
  });
  for (const line of [...report.coverage, ...report.warnings.items]) {
    add("Coverage", [line], "", "", addressOf("coverage"));
  }
  return hits;
});

/** @type {import("../table.js").Column<Hit>[]} */
const HIT_COLUMNS = [
  {
    title: "Match",
    cell: ({ names, context, href }) => [
      html("a", { href, class: "hit" }, html("bdi", {}, names[0])),
      " ",
      quiet(context),
    ],
    text: ({ names }) => names[0],
  },
];

/** @returns {View} */
export function searchView() {
  const query = choice("q").trim();
  const quoted = query.match(/^"(.+)"$/s)?.[1];
  const wanted = plainly(quoted ?? query);
  const isExact = (/** @type {Hit} */ hit) => hit.names.some((name) => plainly(name) === wanted);
  const matches = matcher(query);
  // A rule about `tmp-*` gives its rights to `tmp-1`, whom nothing names.
  const isFitted = (/** @type {Hit} */ { section, context, names: [name] }) =>
    ["Subjects", "Namespaces", "Targets"].includes(section) &&
    name.includes("*") &&
    context !== "AWSAccount" &&
    mayOverlap(plainly(name.split(", with ")[0]), wanted);
  // In quotation marks, it may still be the name of a binding or a role, or an account's without its namespace.
  const textOf = (/** @type {Hit} */ hit) => (quoted === undefined ? hit.text : `${hit.names[0]}\n${hit.grants}`);
  const isWorded = (/** @type {Hit} */ hit) =>
    (quoted === undefined || hit.section === "Subjects") && matches(textOf(hit));
  const found = everything(null).filter((hit) => isExact(hit) || isWorded(hit) || isFitted(hit));
  // What has the words in its name comes before what only mentions them.
  const ranked = found.map((hit) => ({ hit, rank: isExact(hit) ? 0 : matches(hit.names[0]) ? 1 : 2 }));
  ranked.sort((a, b) => a.rank - b.rank || naturally(a.hit.names[0], b.hit.names[0]));
  const sections = [...new Set(everything(null).map((hit) => hit.section))];
  const groups = Map.groupBy(ranked, ({ hit }) => hit.section);
  const parts = [...groups]
    .sort(([a, [bestOfA]], [b, [bestOfB]]) => bestOfA.rank - bestOfB.rank || sections.indexOf(a) - sections.indexOf(b))
    .flatMap(([section, hits]) => {
      const rows = hits.map(({ hit }) => hit);
      return [
        html("h3", { class: "part" }, section, " ", quiet(numeral(rows.length))),
        table({ id: `found-${section}`, noun: section, rows, columns: HIT_COLUMNS, atFirst: 8, hasFilter: false }),
      ];
    });
  const nothing = [
    "No subject, target, namespace, finding or rule of this page matches ",
    html("bdi", {}, query),
    ". ",
    ...ofTheUnnamed(),
    " Data that is none of ",
    link(addressOf("paths"), "the targets"),
    ...withCode(" may still be reached: `--to` adds it."),
  ];
  const count = html("span", { role: "status" }, `${counted(found.length, "result")}. `);
  const content = [
    heading("Search", count, "Put a name in quotation marks to match it exactly."),
    report.isCut && notice("Some lists were cut short, and what they lost is not searched."),
    html("div", { id: "results" }, ...parts, !found.length && empty(...nothing)),
  ];
  return { title: `Search for ${query}`, content };
}
