// Tenant isolation.

/** @type {Record<Answer, [tone: string, text: string]>} */
const ISOLATION = { yes: ["error", "reached"], unknown: ["unknown", "unknown"], no: ["good", "isolated"] };

/** @param {number} wanted The position of an item to lay out and give back. */
function showTenants(wanted = 0) {
  const list = html("ul", { class: "card rows" });
  const more = paged(list, report.tenants.items, tenantItem, wanted);
  fill(
    byId("tenants-body"),
    cutNotice(report.tenants, "tenants, those that others reach first", "lint"),
    list.children.length ? list : empty("No tenants: the inputs hold no TenantSet that has any."),
    more,
  );
  return list.children[wanted];
}

/** @param {Tenant} tenant */
function tenantItem({ set, name, account, data, answer, intrusions }) {
  const routes = html("div");
  const more = paged(routes, intrusions.items, ({ by, target, route }) =>
    foldedRoute(
      route,
      "Tenant ",
      html("strong", {}, by),
      ", as ",
      partyName(route.source),
      ": ",
      html("code", {}, target),
    ),
  );
  const about = html("span", { class: "quiet" }, `TenantSet ${set}, ServiceAccount ${account}`);
  const body = html(
    "div",
    {},
    html("div", {}, html("strong", {}, name), " ", about),
    ...data.map((prefix) => html("div", {}, html("code", {}, prefix))),
    !data.length && html("div", { class: "quiet" }, "It has no data of its own in S3."),
    routes,
    more,
    cutNotice(intrusions, "paths from other tenants", "reach --to TARGET"),
  );
  return html("li", {}, data.length ? badge(...ISOLATION[answer]) : badge("info", "no data"), body);
}
