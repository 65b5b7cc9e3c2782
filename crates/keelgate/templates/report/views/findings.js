// What `keelgate lint` finds, by kind.

import { choice } from "../address.js";
import { selectBox } from "../controls.js";
import { report } from "../data.js";
import { badge, counted, cutNotice, empty, fill, heading, html, notice, numeral, place, quiet } from "../dom.js";
import { withLinks } from "../names.js";
import { filterBox, matcher, table } from "../table.js";

const SEVERITIES = ["error", "warning", "info"];

/** @param {Finding} finding */
export const findingText = ({ id, severity, message, fix, place }) => [message, id, severity, fix, place].join("\n");

/** @type {import("../table.js").Column<Finding>[]} */
const FINDING_COLUMNS = [
  {
    title: "Finding",
    style: "wide",
    cell: ({ message, fix }) => [html("div", {}, ...withLinks(message)), html("div", { class: "via" }, `Fix: ${fix}`)],
    text: ({ message }) => message,
  },
  {
    title: "Severity",
    style: "narrow",
    cell: ({ severity }) => badge(severity, severity),
    rank: ({ severity }) => SEVERITIES.indexOf(severity),
  },
  { title: "Place", style: "grant", cell: (finding) => place(finding.place), text: (finding) => finding.place },
];

/** @returns {View} */
export function findingsView() {
  const { items, suppressed, incomplete, kinds } = report.findings;
  const [groups, count] = [html("div", { id: "findings" }), html("span", { class: "count", role: "status" })];
  const layOut = () => {
    const [matches, kind, severity] = [matcher(choice("filter")), choice("kind"), choice("severity")];
    const kept = items.filter(
      (it) => (!kind || it.id === kind) && (!severity || it.severity === severity) && matches(findingText(it)),
    );
    const all = counted(items.length, "finding");
    fill(count, kept.length === items.length ? all : `${numeral(kept.length)} of ${all} match`);
    // They come the gravest first, and so do their kinds.
    const parts = [...Map.groupBy(kept, (it) => it.id)].flatMap(([id, rows]) => [
      html(
        "h3",
        { class: "part" },
        html("code", {}, id),
        " ",
        badge("info", numeral(rows.length)),
        " ",
        quiet(kinds[id]),
      ),
      table({
        id: `of-${id}`,
        noun: "findings",
        rows,
        columns: FINDING_COLUMNS,
        atFirst: kind ? 50 : 5,
        hasFilter: false,
      }),
    ]);
    fill(groups, ...parts);
  };
  layOut();
  /** @type {(all: string, values: string[]) => [string, string][]} */
  const options = (all, values) => [["", all], ...values.map((it) => /** @type {[string, string]} */ ([it, it]))];
  const tools = html(
    "div",
    { class: "tools card" },
    filterBox("filter", "Filter the findings", layOut),
    selectBox("kind", "Kind", options("Any", Object.keys(kinds))),
    selectBox("severity", "Severity", options("Any", SEVERITIES)),
    count,
  );
  const content = [
    heading("Findings", "Dangerous grants, and rules that cannot do what they say."),
    cutNotice(report.findings, "findings, the gravest first"),
    incomplete && notice(`There may be more: ${incomplete}.`),
    items.length ? tools : !incomplete && empty("No findings."),
    groups,
    suppressed > 0 && html("p", { class: "aside" }, `The inputs suppress ${counted(suppressed, "other finding")}.`),
  ];
  return { title: "Findings", content };
}
