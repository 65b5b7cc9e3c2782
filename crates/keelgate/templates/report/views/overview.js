// The first screen: what to change, the invariants, and the figures that lead to the other views.

import { addressOf } from "../address.js";
import { CLUSTER_ADMIN, partyText, report, totalOf } from "../data.js";
import { badge, counted, empty, folded, heading, html, link, notice, numeral, place, quiet, withCode } from "../dom.js";
import { cited, partyLink, subjectNamed, targetLink, withLinks } from "../names.js";
import { storedRoute } from "../steps.js";
import { routeColumns, table } from "../table.js";
import { blindnessTo, tallyOf } from "./paths.js";
import { mayMissIntrusions } from "./tenants.js";

/** @type {Record<Invariant["state"], string>} */
const STATE_TONES = { fails: "error", unknown: "unknown", holds: "good" };
/** More names than this are folded away. */
const MOST_NAMED = 3;

/** @returns {View} */
export function overviewView() {
  const { bindings, roles, policies, principals, firstAlternative } = report.about;
  const read = [
    counted(bindings, "binding"),
    counted(roles, "role"),
    counted(policies, "Policy", "Policies"),
    counted(principals, "IAM user or role", "IAM users and roles"),
  ];
  const alternatives =
    firstAlternative &&
    ` The inputs hold ${report.graphs.length} alternatives, and an answer is unknown where they differ. These counts are of ${firstAlternative}.`;
  const content = [
    html("div", { class: "tiles" }, adminsTile(), findingsTile(), tenantsTile(), chainTile()),
    html(
      "div",
      { class: "columns" },
      html("section", { id: "changes" }, ...report.changes.flatMap(changesPart)),
      html("section", { id: "invariants" }, ...invariantsPart()),
    ),
    html("p", { class: "aside" }, `From ${read.join(", ")}, and Kubernetes’ defaults.`, alternatives),
  ];
  return { title: "Overview", content };
}

/** @type {(href: string, figure: string, caption: string, isAlarming?: boolean) => HTMLElement} */
const tile = (href, figure, caption, isAlarming = false) =>
  html("a", { href, class: isAlarming ? "tile alarming" : "tile" }, html("strong", {}, figure), " ", caption);

function adminsTile() {
  const { all, yes, unknown } = tallyOf(CLUSTER_ADMIN);
  const caption = unknown
    ? `${numeral(yes)} can become cluster-admin, and ${numeral(unknown)} may`
    : `can become cluster-admin${blindnessTo(CLUSTER_ADMIN) || report.about.unreadLogins ? ", and more may" : ""}`;
  return tile(addressOf("paths", { target: report.targetNames[CLUSTER_ADMIN] }), counted(all, "source"), caption);
}

function findingsTile() {
  const { errors, warnings, incomplete } = report.findings;
  const total = totalOf(report.findings);
  const kinds = `${counted(errors, "error")}, ${counted(warnings, "warning")}, ${numeral(total - errors - warnings)} info`;
  return tile(
    addressOf("findings"),
    counted(total, "finding"),
    incomplete ? "and there may be more" : kinds,
    errors > 0,
  );
}

function tenantsTile() {
  const [{ reached, unknown }, total] = [report.tenants, totalOf(report.tenants)];
  if (!total) return tile(addressOf("paths"), counted(totalOf(report.targets), "target"), "each with the paths to it");
  const more = mayMissIntrusions() && reached < total ? "more" : unknown && `${numeral(unknown)} more`;
  const caption = `can be reached by another${more ? `, and ${more} may` : ""}`;
  return tile(addressOf("tenants"), `${numeral(reached)} of ${counted(total, "tenant")}`, caption, reached > 0);
}

function chainTile() {
  const { entries } = report.chain;
  const isInForce = (/** @type {Rule} */ rule) => rule.effect === "Deny" && !rule.dryRun && !rule.hasExpired;
  const rules = entries.flatMap((entry) => entry.rules).filter(isInForce);
  const caption = `in force, in a chain of ${counted(entries.length, "entry", "entries")}`;
  return tile(addressOf("chain"), counted(rules.length, "Deny rule"), caption);
}

/** @type {(changes: Changes, position: number) => Child[]} */
function changesPart({ target, items, isIncomplete }, position) {
  const name = report.targetNames[target];
  const about = [
    "So that fewer get to ",
    targetLink(name),
    ". Each holds by itself, and was checked by computing again.",
    report.graphs.length > 1 && " Remove a grant in every alternative that defines it.",
  ];
  const none = [
    "No binding, Allow or IAM statement was found whose removal closes a source. It has ",
    link(addressOf("paths", { target: name }), counted(tallyOf(target).all, "source")),
    blindnessTo(target) ? " that are known." : ".",
  ];
  return [
    position === 0 ? heading("What to change", ...about) : html("p", { class: "quiet next" }, ...about),
    isIncomplete && notice("The analysis ran out of its budget, so there may be better changes."),
    items.length ? html("ol", { class: "card rows entries" }, ...items.map(changeItem)) : empty(...none),
  ];
}

/** @type {(change: Change, position: number) => HTMLElement} */
function changeItem({ remove, closes }, position) {
  const removals = remove.map(({ citation, owner }, at) => {
    const whose = owner ? ["from ", subjectNamed("", owner), " "] : [];
    return html("div", { class: "removal" }, html("strong", {}, at ? "and " : "Remove "), ...whose, ...cited(citation));
  });
  const names = () => closes.flatMap((party) => [", ", partyLink(party)]).slice(1);
  const count = badge("good", `closes ${counted(closes.length, "source")}`);
  const closed = closes.length > MOST_NAMED ? folded([count], names) : html("div", {}, count, " ", ...names());
  const body = html("div", {}, ...removals, html("div", { class: "closes" }, closed));
  return html("li", {}, html("span", { class: "number" }, String(position + 1)), body);
}

function invariantsPart() {
  const { items, passedRequests, problems } = report.invariants;
  const failing = items.filter((it) => it.state !== "holds").length;
  const state = `${numeral(failing)} failing, ${numeral(items.length - failing)} holding.`;
  const none = "The inputs hold none. An AccessTest with `reach` and `only` says who alone may get to a target.";
  const passed = `${counted(passedRequests, "test")} of a single request ${passedRequests === 1 ? "passes" : "pass"}.`;
  return [
    heading("Invariants", items.length ? state : "Who alone may get to a target."),
    ...problems.map((problem) => notice(`The AccessTests cannot be run: ${problem}`)),
    items.length > 0 && html("ul", { class: "card rows" }, ...items.map(invariantItem)),
    !items.length && !problems.length && empty(...withCode(none)),
    passedRequests > 0 && html("p", { class: "aside" }, passed),
  ];
}

/** @type {(invariant: Invariant, position: number) => HTMLElement} */
function invariantItem({ name, place: where, state, failure, target, routes }, position) {
  /** @type {import("../table.js").Column<Route>[]} */
  const columns = [
    { title: "Source", cell: (route) => partyLink(route.source), text: (route) => partyText(route.source) },
    ...routeColumns((/** @type {Route} */ route) => route),
  ];
  const sources = () => [
    table({ id: `invariant-${position}`, noun: "sources", rows: routes.map(storedRoute), columns, atFirst: 10 }),
  ];
  const body = html(
    "div",
    {},
    html("div", {}, html("strong", {}, name), " ", place(where)),
    html("div", { class: "via" }, ...(failure ? withLinks(failure) : [target && targetLink(target)])),
    routes.length > 0 && folded([quiet(counted(routes.length, "path"))], sources),
  );
  return html("li", {}, badge(STATE_TONES[state], state), body);
}
