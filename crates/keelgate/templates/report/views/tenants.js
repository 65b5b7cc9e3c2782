// Tenant isolation.

import { partyText, report } from "../data.js";
import { badge, cutNotice, empty, heading, html, quiet } from "../dom.js";
import { partyLink, targetLink } from "../names.js";
import { foldedPath, pathText } from "../path.js";
import { ANSWER_ORDER } from "../routes.js";
import { storedRoute } from "../steps.js";
import { naturally, table } from "../table.js";

/** @type {Record<Answer, [tone: string, text: string]>} */
const ISOLATION = { yes: ["error", "reached"], unknown: ["unknown", "unknown"], no: ["good", "isolated"] };

/** What was not read may hold a path, or let a tenant's role log in. */
export const mayMissIntrusions = () => report.about.doubts.length > 0 || Boolean(report.about.unreadLogins);

/** @param {Tenant} tenant */
function stateOf({ data, answer }) {
  if (!data.length) return badge("info", "no data");
  return badge(...ISOLATION[answer === "no" && mayMissIntrusions() ? "unknown" : answer]);
}

/** @param {Intrusion} intrusion */
function intrusionLine({ by, target, route }) {
  const who = ["Tenant ", html("strong", {}, by), ", as ", partyLink(route.source), ": ", targetLink(target)];
  return html(
    "div",
    { class: "intrusion" },
    badge(route.answer, route.answer),
    " ",
    ...who,
    foldedPath(storedRoute(route)),
  );
}

/** @type {import("../table.js").Column<Tenant>[]} */
const TENANT_COLUMNS = [
  {
    title: "Tenant",
    cell: ({ name, set, account, role }) => [
      html("strong", {}, name),
      quiet(` of TenantSet ${set}`),
      ...[account, role].map((party) => html("div", { class: "via" }, partyLink(party))),
    ],
    text: ({ name, set, account, role }) => [name, set, partyText(account), partyText(role)].join(" "),
  },
  { title: "State", style: "narrow", cell: stateOf, rank: ({ answer }) => ANSWER_ORDER[answer] },
  {
    title: "Its data, and who else gets there",
    style: "wide",
    cell: ({ data, intrusions }) => [
      ...data.map((prefix) => html("div", {}, html("code", {}, prefix))),
      ...intrusions.items.map(intrusionLine),
      cutNotice(intrusions, "paths from other tenants"),
    ],
    text: ({ data, intrusions }) =>
      [...data, ...intrusions.items.map(({ by, route }) => `${by} ${pathText(storedRoute(route))}`)].join(" "),
  },
];

/** @returns {View} */
export function tenantsView() {
  const rows = report.tenants.items.toSorted(
    (a, b) => ANSWER_ORDER[a.answer] - ANSWER_ORDER[b.answer] || naturally(a.name, b.name),
  );
  const content = [
    heading("Tenant isolation", "Whether one tenant’s service account or role can get to another’s data, by any path."),
    cutNotice(report.tenants, "tenants, those that others reach first"),
    rows.length
      ? table({ id: "tenants", noun: "tenants", rows, columns: TENANT_COLUMNS })
      : empty("No tenants: the inputs hold no TenantSet that has any."),
  ];
  return { title: "Tenant isolation", content };
}
