// What the answers leave out.

import { report } from "../data.js";
import { cutNotice, heading, html, withCode } from "../dom.js";

/** @returns {View} */
export function coverageView() {
  const { coverage, warnings } = report;
  const list = (/** @type {Child[][]} */ lines) =>
    html("ul", { class: "remarks" }, ...lines.map((line) => html("li", {}, ...line)));
  const content = [
    heading("Coverage", "What was not read, was assumed, or is not modelled. It holds for every answer on this page."),
    list(coverage.map(withCode)),
    warnings.items.length > 0 && html("h3", { class: "part" }, "Warnings about the inputs"),
    warnings.items.length > 0 && list(warnings.items.map((line) => [line])),
    cutNotice(warnings, "warnings"),
  ];
  return { title: "Coverage", content };
}
