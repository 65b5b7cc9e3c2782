// Searches the data rather than the page, most of which is laid out only on demand.

/** @typedef {{section: string, title: string, context: string, text: string, go: () => void}} Hit */

const HITS_AT_FIRST = 6;

/** @type {Hit[] | undefined} */
let searchIndex;

/** @returns {Hit[]} */
function everything() {
  /** @type {Hit[]} */
  const hits = [];
  /** @type {(section: string, title: string, context: string, rest: string, go: () => void) => void} */
  const add = (section, title, context, rest, go) => {
    hits.push({ section, title, context, text: `${title} ${context} ${rest}`.toLowerCase(), go });
  };
  report.paths.items.forEach((target, at) => {
    add("Targets", target.name, counted(target.yes + target.unknown, "source"), "", () => goToPath(at));
  });
  report.paths.items.forEach((target, at) => {
    for (const route of target.routes.items) {
      const context = `${route.answer === "yes" ? "reaches" : "may reach"} ${target.name}`;
      add("Paths", partyText(route.source), context, routeText(route), () => goToPath(at, route));
    }
  });
  /** @type {(scope: number, where: string, rows: Limited<Row>) => void} */
  const addRows = (scope, where, rows) => {
    for (const row of rows.items) {
      const held = row.cells.flatMap((at, column) =>
        at === null ? [] : [{ ...report.cells[at], ...report.matrix.columns[column] }],
      );
      const rights = held.map(({ answer, title }) => (answer === "yes" ? title : `${title} (${CELL_WORDS[answer]})`));
      const rest = held.map((cell) => `${requestText(cell)} ${viaText(cell.via)} ${cell.reason ?? ""}`).join(" ");
      add("Who can", partyText(row.subject), `${where}: ${rights.join(", ")}`, rest, () => goToRow(scope, row));
    }
  };
  addRows(CLUSTER_WIDE, "cluster-wide", report.matrix.cluster);
  report.matrix.namespaces.items.forEach(({ name, rows }, at) => addRows(at, `in ${name}`, rows));
  report.tenants.items.forEach(({ name, set, account, data, intrusions }, at) => {
    const rest = intrusions.items.map(({ by, route }) => `${by} ${routeText(route)}`).join(" ");
    add("Tenants", name, data.join(", "), `${set} ${account} ${rest}`, () => goTo(showTenants(at)));
  });
  report.findings.items.forEach(({ id, severity, message, fix, place }, at) => {
    add("Findings", message, `${severity}, ${id}`, `${fix} ${place}`, () => goTo(showFindings(at)));
  });
  report.chain.entries.forEach((entry, at) => {
    const rest = [...entry.conditions, entry.failurePolicy, entry.place].join(" ");
    add("Chain", entry.name, entry.kind, rest, () => goTo(byId(`entry-${at}`)));
    entry.rules.forEach((rule, number) => {
      const rest = [rule.matches, rule.except, rule.when, rule.reason, rule.place].flat(3).join(" ");
      add("Chain", rule.name, `${rule.effect} rule of ${entry.name}`, rest, () => goTo(byId(`rule-${at}-${number}`)));
    });
  });
  for (const line of [...report.coverage, ...report.warnings.items]) {
    add("Coverage", line, "", "", () => goTo(byId("coverage")));
  }
  return hits;
}

/** @type {(section: string, hits: Hit[]) => HTMLElement} */
function hitsOf(section, hits) {
  /** @param {Hit} hit */
  const item = ({ title, context, go }) =>
    html(
      "li",
      {},
      button({ class: "hit" }, go, html("span", {}, title), " ", html("span", { class: "quiet" }, context)),
    );
  const list = html("ul", { class: "hits" });
  const more = paged(list, hits, item, 0, HITS_AT_FIRST);
  return html(
    "div",
    {},
    html("h3", {}, section, " ", html("span", { class: "kind" }, numeral(hits.length))),
    list,
    more,
  );
}

function search() {
  const query = controlById("search").value.trim();
  byId("results").hidden = !query;
  if (!query) {
    for (const id of ["results-body", "announcement"]) fill(byId(id));
    return;
  }
  const words = query.toLowerCase().split(/\s+/);
  const found = (searchIndex ??= everything()).filter(({ text }) => words.every((word) => text.includes(word)));
  // What has the words in its title comes before what only mentions them.
  const inTitle = (/** @type {Hit} */ hit) => words.filter((word) => hit.title.toLowerCase().includes(word)).length;
  const sections = [...Map.groupBy(found, (hit) => hit.section)];
  fill(
    byId("results-body"),
    ...sections.map(([section, hits]) =>
      hitsOf(
        section,
        hits.sort((a, b) => inTitle(b) - inTitle(a)),
      ),
    ),
    !found.length && empty("Nothing on this page matches ", html("bdi", {}, query), "."),
    report.isCut && html("p", { class: "notice" }, "Some lists were cut short, and what they lost is not searched."),
  );
  fill(byId("announcement"), counted(found.length, "result"));
  scrollTo(0, 0);
}

function startSearch() {
  const input = controlById("search");
  input.addEventListener("input", search);
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter" || event.key === "ArrowDown") {
      event.preventDefault();
      goTo(document.querySelector(".hit"));
    } else if (event.key === "Escape") {
      input.value = "";
      search();
    }
  });
  byId("results").addEventListener("keydown", (event) => {
    const stops = [input, ...document.querySelectorAll("#results button:not([hidden])")];
    const here = stops.findIndex((stop) => stop === event.target);
    const next = new Map([
      ["ArrowDown", here + 1],
      ["ArrowUp", here - 1],
      ["Escape", 0],
    ]).get(event.key);
    if (next === undefined) return;
    event.preventDefault();
    goTo(stops[next]);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target === input) return;
    if (event.target instanceof HTMLSelectElement) return;
    event.preventDefault();
    input.focus();
    input.select();
  });
}
