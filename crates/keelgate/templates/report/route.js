// A path as text.

/** @param {Route} route */
function routeSteps(route) {
  /** @param {Step} step */
  const item = (step) =>
    html(
      "li",
      {},
      step.text,
      citations(step.via),
      ...(step.doubts ?? []).map((doubt) => html("div", { class: "doubt" }, badge("unknown", "unknown"), " ", doubt)),
    );
  return html("ol", { class: "steps" }, ...route.steps.map((at) => item(report.steps[at])));
}

/**
 * A line that opens to show the steps.
 * @param {Route} route
 * @param {...Child} heading
 */
function foldedRoute(route, ...heading) {
  const length = html("span", { class: "quiet" }, counted(route.steps.length, "step"));
  const summary = html("summary", {}, badge(route.answer, route.answer), " ", ...heading, " ", length);
  return html("details", { class: "route" }, summary, routeSteps(route));
}

/** @param {Route} route */
function routeText(route) {
  const steps = route.steps.map((at) => report.steps[at]);
  return steps.map((step) => `${step.text} ${viaText(step.via)} ${step.doubts?.join(" ") ?? ""}`).join(" ");
}
