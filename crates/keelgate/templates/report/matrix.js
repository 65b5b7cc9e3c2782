// The who-can matrix.

/** The scope that is no namespace's position. */
const CLUSTER_WIDE = -1;
const MOST_SHORTCUTS = 8;

/** @type {Record<Answer, string>} */
const CELL_WORDS = { yes: "yes", unknown: "unknown", no: "denied" };

function startMatrix() {
  const options = report.matrix.namespaces.items.map(({ name }, value) => html("option", { value }, name));
  fill(
    byId("scope"),
    html("option", { value: CLUSTER_WIDE }, "Cluster-wide"),
    options.length > 0 && html("optgroup", { label: "Namespaces" }, ...options),
  );
  for (const id of ["scope", "matrix-controllers"]) byId(id).addEventListener("change", () => showMatrix());
  showMatrix();
}

/** @type {(scope: number, row: Row) => void} */
function goToRow(scope, row) {
  controlById("scope").value = String(scope);
  if (row.builtIn) controlById("matrix-controllers").checked = true;
  showMatrix(row);
  byId("matrix").scrollIntoView();
  const element = document.querySelector(`#matrix tr[data-subject="${row.subject}"]`);
  goTo(element?.querySelector("button") ?? element);
}

/**
 * A namespace's own rows, and then the cluster-wide ones that hold there unchanged.
 * @param {Namespace} namespace
 */
function rowsIn({ rows }) {
  // A row that was cut may differ from the cluster-wide one, which therefore cannot stand in for it.
  if (rows.omitted > 0) return rows.items;
  const own = new Set(rows.items.map((row) => row.subject));
  const holdsHere = (/** @type {Row} */ row) =>
    !own.has(row.subject) && row.cells.slice(0, report.matrix.namespaced).some((cell) => cell !== null);
  return [...rows.items, ...report.matrix.cluster.items.filter(holdsHere)];
}

/** @param {Column} column */
const requestText = ({ verb, resource, group, subresource }) =>
  `${verb} ${resource}${group && `.${group}`}${subresource && `/${subresource}`}`;

/** @param {Row} [wanted] */
function showMatrix(wanted) {
  const { cluster, namespaces, namespaced } = report.matrix;
  /** @type {Namespace | undefined} */
  const namespace = namespaces.items[Number(controlById("scope").value)];
  const where = namespace ? `in namespace ${namespace.name}` : "cluster-wide";
  const columns = report.matrix.columns.slice(0, namespace ? namespaced : undefined);
  const all = namespace ? rowsIn(namespace) : cluster.items;
  const rows = all.filter((row) => !row.builtIn || controlById("matrix-controllers").checked);
  const hint = html(
    "p",
    { class: "quiet hint" },
    "Choose a cell, by click or arrow keys, to see what grants or denies it.",
  );
  const detail = html("div", { id: "cell", class: "detail", "aria-live": "polite" }, hint);

  /** @type {(row: Row, column: Column, cell: Cell) => HTMLElement} */
  const cellButton = (row, column, { answer, via, reason }) => {
    const explain = () => {
      body.querySelector("[aria-current]")?.removeAttribute("aria-current");
      element.setAttribute("aria-current", "true");
      const request = html("p", {}, html("code", {}, requestText(column)), ` ${where}`);
      const heading = html("h3", {}, badge(answer, CELL_WORDS[answer]), " ", partyName(row.subject));
      fill(
        detail,
        heading,
        request,
        reason && html("p", {}, reason),
        citations(via, answer === "no" ? "despite" : "by"),
      );
    };
    const element = button({ class: `badge ${answer}`, tabindex: -1 }, explain, CELL_WORDS[answer]);
    element.addEventListener("focus", explain);
    return element;
  };
  /** @param {Row} row */
  const tableRow = (row) => {
    const cells = columns.map((column, position) => {
      const cell = row.cells[position];
      return html("td", {}, cell !== null && cellButton(row, column, report.cells[cell]));
    });
    return html("tr", { "data-subject": row.subject }, html("th", { scope: "row" }, partyName(row.subject)), ...cells);
  };

  const body = html("tbody");
  const more = paged(body, rows, tableRow, wanted && rows.indexOf(wanted));
  body.querySelector("button")?.setAttribute("tabindex", "0");
  roving(body, cellBeside);
  const titles = columns.map((column) =>
    html("th", { scope: "col", title: requestText(column) }, column.title.replace(/ (?=\S+$)/, "\n")),
  );
  const head = html("thead", {}, html("tr", {}, html("th", { scope: "col" }, "Subject"), ...titles));
  const table = html("table", { class: "matrix", "aria-label": `Who can, ${where}` }, head, body);
  const legend = html(
    "p",
    { class: "legend" },
    html("span", {}, "An empty cell: no grant of its own, though a group of the subject may have one."),
    rows.length < all.length &&
      html("span", {}, `Folded away: ${numeral(all.length - rows.length)} of Kubernetes’ own controllers.`),
  );
  fill(
    byId("matrix-body"),
    cutNotice(namespaces, "namespaces", "who-can"),
    cutNotice(cluster, "subjects with cluster-wide rights, the most powerful first", "who-can"),
    namespace &&
      cutNotice(namespace.rows, "subjects with other rights here than cluster-wide, and no others", "who-can"),
    rows.length
      ? html("div", { class: "card" }, html("div", { class: "grid" }, table, more), legend, detail)
      : empty(`Nobody holds any of these rights ${where}${all.length ? ", but for Kubernetes’ own controllers" : ""}.`),
    !namespace && namespaceShortcuts(),
  );
}

/** The cluster-wide rows alone would hide that most rights are given in namespaces. */
function namespaceShortcuts() {
  const own = report.matrix.namespaces.items.map(({ name, rows }, scope) => {
    return { name, scope, count: rows.items.filter((row) => !row.builtIn).length + rows.omitted };
  });
  const busiest = own.filter(({ count }) => count > 0).sort((a, b) => b.count - a.count);
  const shortcuts = busiest.slice(0, MOST_SHORTCUTS).map(({ name, scope, count }) => {
    const show = () => {
      controlById("scope").value = String(scope);
      showMatrix();
      goTo(byId("scope"));
    };
    return button({ class: "shortcut" }, show, `${name} (${numeral(count)})`);
  });
  const rest = busiest.length > MOST_SHORTCUTS && `and ${numeral(busiest.length - MOST_SHORTCUTS)} more under Scope`;
  return busiest.length > 0 && html("p", { class: "aside" }, "Subjects with other rights in: ", ...shortcuts, rest);
}

/**
 * The nearest answer in a direction. Going up or down stops at every row that has one, so that all can be reached.
 * @type {(from: Element, key: string) => Element | undefined}
 */
function cellBeside(from, key) {
  const answersIn = (/** @type {Element | null} */ row) => [...(row?.querySelectorAll("button") ?? [])];
  const columnOf = (/** @type {Element} */ answer) => answer.closest("td")?.cellIndex ?? 0;
  /** @type {Element | null} */
  let row = from.closest("tr");
  if (key === "ArrowLeft") return answersIn(row).findLast((answer) => columnOf(answer) < columnOf(from));
  if (key === "ArrowRight") return answersIn(row).find((answer) => columnOf(answer) > columnOf(from));
  do row = (key === "ArrowUp" ? row?.previousElementSibling : row?.nextElementSibling) ?? null;
  while (row && !answersIn(row).length);
  const distance = (/** @type {Element} */ answer) => Math.abs(columnOf(answer) - columnOf(from));
  return answersIn(row).sort((a, b) => distance(a) - distance(b))[0];
}
