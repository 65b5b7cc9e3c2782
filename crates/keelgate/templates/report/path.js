// A path as text.

import { citationsText, partyText } from "./data.js";
import { badge, counted, folded, html, quiet } from "./dom.js";
import { citedLines, partyLink, withLinks } from "./names.js";

/** @param {string} doubt */
export const doubtLine = (doubt) => html("div", { class: "doubt" }, badge("unknown", "unknown"), " ", doubt);

/** @param {Route} route */
export function pathSteps(route) {
  /** @param {Step} step */
  const item = ({ text, to, citations, doubts }) => {
    const sentence = html("div", { class: "sentence" }, ...withLinks(text), to !== null && partyLink(to));
    return html("li", {}, sentence, ...citedLines(citations), ...doubts.map(doubtLine));
  };
  return html("ol", { class: "steps" }, ...route.steps.map(item));
}

/**
 * The kinds of a path's steps, as a line that opens to show them.
 * @param {Route} route
 */
export function foldedPath(route) {
  if (!route.steps.length) return quiet("It is the target.");
  const kinds = route.steps.map((step) => step.kind).join(" → ");
  return folded([counted(route.steps.length, "step"), " ", quiet(kinds)], () => [pathSteps(route)]);
}

/** @param {Route} route */
export const pathText = (route) =>
  route.steps
    .map(({ kind, text, to, citations, doubts }) =>
      [kind, text + (to === null ? "" : partyText(to)), citationsText(citations), ...doubts].join(" "),
    )
    .join(" ");
