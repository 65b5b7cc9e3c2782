// The list of targets, and who gets to one of them.

import { addressOf, choice, note } from "../address.js";
import { controllersBox, showsControllers } from "../controls.js";
import { CLUSTER_ADMIN, parties, partyText, remembered, report, targetsByName } from "../data.js";
import { badge, counted, cutNotice, empty, fill, heading, html, link, notice, numeral, withCode } from "../dom.js";
import { drawGraph } from "../drawing.js";
import { partyLink, targetLink } from "../names.js";
import { pathSteps } from "../path.js";
import { ANSWER_ORDER, routesTo } from "../routes.js";
import { naturally, routeColumns, table } from "../table.js";

/** More sources than this make a picture that nobody reads. */
const MOST_DRAWN = 24;

/** How many sources a target has, without Kubernetes' and AWS's own. */
export const tallyOf = remembered((/** @type {number} */ target) => {
  const routes = routesTo(target).filter((route) => !route.isBuiltIn);
  const yes = routes.filter((route) => route.answer === "yes").length;
  return { all: routes.length, yes, unknown: routes.length - yes };
});

/**
 * Why finding no route to a target proves nothing, if that is so.
 * @param {number} target
 */
export const blindnessTo = (target) => report.texts[report.targets.items[target][1] ?? -1];

/** @returns {View} */
export function pathsView() {
  const name = choice("target");
  if (!name) return { title: "Paths", content: targetList() };
  const target = targetsByName.get(name);
  const back = html("p", { class: "back" }, link(addressOf("paths"), "All targets"));
  const absent = () => empty(...withCode("This page has no answer for that target. `--to` adds one to a report."));
  const answer = target === undefined ? [absent()] : targetAnswer(target);
  return { title: name, content: [back, heading(html("span", {}, "Who gets to ", html("bdi", {}, name))), ...answer] };
}

function targetList() {
  const { targets, targetNames } = report;
  const family = (/** @type {number} */ target) => targets.items[target][0];
  const rank = (/** @type {number} */ target) =>
    targets.asked.includes(target) ? 0 : target === CLUSTER_ADMIN ? 1 : 2;
  const rows = [...targets.items.keys()].sort(
    (a, b) => rank(a) - rank(b) || naturally(family(a), family(b)) || naturally(targetNames[a], targetNames[b]),
  );
  /** @param {number} target */
  const sources = (target) => {
    const { all, unknown } = tallyOf(target);
    if (!all && blindnessTo(target)) return "unknown";
    return unknown ? `${numeral(all)} (${numeral(unknown)} unknown)` : numeral(all);
  };
  /** @type {import("../table.js").Column<number>[]} */
  const columns = [
    { title: "Target", cell: (target) => targetLink(targetNames[target]), text: (target) => targetNames[target] },
    { title: "Kind", style: "narrow", cell: family, text: family },
    { title: "Sources", style: "narrow", cell: sources, rank: (target) => -tallyOf(target).all },
  ];
  return [
    heading("Paths", "Choose a target to see who can get to it, across IAM, RBAC, the chain and IRSA."),
    cutNotice(targets, "targets"),
    table({ id: "targets", noun: "targets", rows, columns }),
  ];
}

/** @param {number} target */
function targetAnswer(target) {
  const all = routesTo(target).sort(
    (a, b) =>
      ANSWER_ORDER[a.answer] - ANSWER_ORDER[b.answer] ||
      a.steps.length - b.steps.length ||
      naturally(partyText(a.source), partyText(b.source)),
  );
  const own = all.filter((route) => route.isBuiltIn).length;
  const routes = all.filter((route) => !route.isBuiltIn || showsControllers());
  const yes = routes.filter((route) => route.answer === "yes").length;
  const blindness = blindnessTo(target);
  // The top of the page already says what holds for every target.
  const isSaid = routes.length > 0 && report.about.doubts.includes(blindness);
  const lead = routes.length ? "There may be more" : "That is unknown";
  const caveat = blindness && !isSaid && notice(...withCode(`${lead}: ${blindness}.`));
  const controllers = html("div", { class: "controls" }, controllersBox(own));
  if (!routes.length) {
    const nobody = `Nobody that the inputs name gets there${own ? ", but for Kubernetes’ and AWS’s own" : ""}.`;
    return [caveat || empty(nobody), controllers];
  }
  const split = yes < routes.length && `: ${numeral(yes)} for certain, and ${numeral(routes.length - yes)} unknown`;
  const tally = html("p", { class: "tally" }, html("strong", {}, counted(routes.length, "source")), split, ".");
  /** @type {import("../table.js").Column<Route>[]} */
  const columns = [
    { title: "Source", cell: (route) => partyLink(route.source), text: (route) => partyText(route.source) },
    ...routeColumns((/** @type {Route} */ route) => route),
  ];
  return [
    html("div", { class: "line" }, tally, controllers),
    caveat,
    pathsFigure(report.targetNames[target], routes),
    table({ id: "sources", noun: "sources", rows: routes, columns }),
  ];
}

/** @type {(target: string, routes: Route[]) => Child} */
function pathsFigure(target, routes) {
  const drawable = routes.filter((route) => route.steps.length);
  // The longest path is the one that a reader is least likely to know of.
  const longest = drawable.toSorted(
    (a, b) => ANSWER_ORDER[a.answer] - ANSWER_ORDER[b.answer] || b.steps.length - a.steps.length,
  )[0];
  const wanted = choice("source");
  const first = drawable.find((route) => parties[route.source].key === wanted) ?? longest;
  if (!first) return null;
  const drawn = [...new Set([first, longest, ...drawable])].slice(0, MOST_DRAWN);
  const detail = html("div", { id: "path", class: "detail", "aria-live": "polite" });
  const picture = drawGraph(target, drawn, first, (route, isByReader) => {
    if (isByReader) note({ source: parties[route.source].key });
    fill(detail, html("h3", {}, badge(route.answer, route.answer), " ", partyLink(route.source)), pathSteps(route));
  });
  const rest = `${drawn.length} of ${numeral(routes.length)} sources are drawn. The table has them all.`;
  const legend = html(
    "p",
    { class: "legend" },
    html("span", {}, html("span", { class: "stroke" }), "the inputs allow it"),
    html("span", {}, html("span", { class: "stroke unknown" }), "unknown"),
    html("span", { class: "hint" }, "Choose a box, by click or arrow keys, to read its path."),
    drawn.length < drawable.length && html("strong", {}, rest),
  );
  return html("div", { class: "card figure" }, html("div", { class: "graph" }, picture), legend, detail);
}
