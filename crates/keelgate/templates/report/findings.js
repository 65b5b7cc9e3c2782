// What `keelgate lint` finds.

/** @param {number} wanted The position of an item to lay out and give back. */
function showFindings(wanted = 0) {
  const { items, suppressed } = report.findings;
  const list = html("ul", { class: "card rows" });
  const more = paged(list, items, findingItem, wanted);
  fill(
    byId("findings-body"),
    cutNotice(report.findings, "findings, the gravest first", "lint"),
    items.length ? list : empty("No findings."),
    more,
    suppressed > 0 && html("p", { class: "aside" }, `The inputs suppress ${counted(suppressed, "other finding")}.`),
  );
  return list.children[wanted];
}

/** @param {Finding} finding */
function findingItem(finding) {
  const body = html(
    "div",
    {},
    html("div", {}, finding.message),
    html("div", { class: "quiet" }, `Fix: ${finding.fix}`),
    html("div", {}, html("code", {}, finding.id), " ", place(finding.place)),
  );
  return html("li", {}, badge(finding.severity, finding.severity), body);
}
