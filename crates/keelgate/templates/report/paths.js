// The section in which a target is chosen, and its paths are shown.

/** More sources than this make a picture that nobody reads. */
const MOST_DRAWN = 30;

function startPaths() {
  const targets = report.paths.items;
  for (const [family, members] of Map.groupBy(targets, (target) => target.family)) {
    const options = members.map((target) => html("option", { value: targets.indexOf(target) }, target.name));
    byId("target").append(html("optgroup", { label: family }, ...options));
  }
  // The longest path is the one that a reader is least likely to know of.
  const depths = targets.map((target) => longest(target.routes.items.filter((it) => !it.builtIn))?.steps.length ?? 0);
  const deepest = depths.indexOf(depths.reduce((a, b) => Math.max(a, b), 0));
  const asked = targets.findIndex((target) => target.asked);
  controlById("target").value = String(asked < 0 ? deepest : asked);
  for (const id of ["target", "paths-controllers"]) byId(id).addEventListener("change", () => showPaths());
  showPaths();
}

/** @param {Route[]} routes */
const longest = (routes) => routes.toSorted((a, b) => b.steps.length - a.steps.length).at(0);

/**
 * @param {number} target
 * @param {Route} [route]
 */
function goToPath(target, route) {
  controlById("target").value = String(target);
  if (route?.builtIn) controlById("paths-controllers").checked = true;
  showPaths(route);
  byId("paths").scrollIntoView();
  goTo(route ? document.querySelector('.node[tabindex="0"]') : byId("target"));
}

/** @param {Route} [wanted] */
function showPaths(wanted) {
  const target = report.paths.items[Number(controlById("target").value)];
  const routes = target.routes.items.filter((route) => !route.builtIn || controlById("paths-controllers").checked);
  const folded = target.routes.items.length - routes.length;
  const tally = html(
    "p",
    { class: "tally" },
    html("strong", {}, counted(target.yes, "source")),
    target.yes === 1 ? " reaches " : " reach ",
    html("code", {}, target.name),
    target.unknown > 0 && `, and ${numeral(target.unknown)} more may`,
    ". ",
    folded > 0 && html("span", { class: "quiet" }, `Folded away: ${numeral(folded)} of Kubernetes’ own controllers.`),
  );
  const first = wanted ?? longest(routes);
  const nobody = folded ? "Nobody else that the inputs name." : "Nobody that the inputs name gets here.";
  fill(
    byId("paths-body"),
    cutNotice(report.paths, "targets", "report --to TARGET"),
    tally,
    cutNotice(target.routes, "sources of this target, the certain and the nearest first", "reach --to TARGET"),
    ...(first ? [pathsFigure(target, routes, first), pathsAsText(target, routes)] : [empty(nobody)]),
  );
}

/** @type {(target: Target, routes: Route[], first: Route) => HTMLElement} */
function pathsFigure(target, routes, first) {
  const drawn = [...new Set([first, ...routes])].slice(0, MOST_DRAWN);
  const detail = html("div", { id: "path", class: "detail", "aria-live": "polite" });
  const picture = drawGraph(target, drawn, first, (route) => {
    fill(detail, html("h3", {}, badge(route.answer, route.answer), " ", partyName(route.source)), routeSteps(route));
  });
  const legend = html(
    "p",
    { class: "legend" },
    html("span", {}, html("span", { class: "stroke" }), "the inputs allow it"),
    html("span", {}, html("span", { class: "stroke unknown" }), "unknown"),
    html("span", { class: "hint" }, "Choose a box, by click or arrow keys, to read its path."),
    drawn.length < routes.length &&
      html(
        "strong",
        {},
        `${drawn.length} of ${numeral(routes.length)} sources are drawn. The list below has the rest.`,
      ),
  );
  return html("div", { class: "card" }, html("div", { class: "graph" }, picture), legend, detail);
}

/** @type {(target: Target, routes: Route[]) => HTMLElement} */
function pathsAsText(target, routes) {
  const list = html("div");
  const more = paged(list, routes, (route) => {
    const item = foldedRoute(route, partyName(route.source));
    item.append(
      button({ class: "draw" }, () => goToPath(report.paths.items.indexOf(target), route), "Show in the graph"),
    );
    return item;
  });
  return html(
    "details",
    { id: "sources" },
    html("summary", {}, `Every path as text (${numeral(routes.length)})`),
    list,
    more,
  );
}
