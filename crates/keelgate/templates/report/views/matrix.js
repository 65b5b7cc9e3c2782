// Subjects by sensitive actions, cluster-wide or in one namespace.

import { addressOf, choice, note } from "../address.js";
import { controllersBox, selectBox, showsControllers } from "../controls.js";
import { citationsText, parties, partyText, report } from "../data.js";
import { badge, button, cutNotice, empty, fill, heading, html, link, numeral, paper, roving } from "../dom.js";
import { cited, citedLines, namespacesByName, partyLink } from "../names.js";
import { naturally, table } from "../table.js";

const MOST_SHORTCUTS = 8;

/** @type {Record<Answer, string>} */
const CELL_WORDS = { yes: "yes", unknown: "unknown", no: "denied" };

/**
 * A namespace's own rows, and the cluster-wide ones that hold there unchanged.
 * @param {Namespace} namespace
 */
function rowsIn({ rows }) {
  const own = new Set(rows.items.map(([party]) => party));
  const all = [...rows.items, ...report.matrix.cluster.items.filter(([party]) => !own.has(party))];
  return all.filter(([, cells]) => cells.slice(0, report.matrix.namespaced).some((cell) => cell !== null));
}

/** @param {MatrixColumn} column */
const requestText = ({ verb, resource, group, subresource }) =>
  `${verb} ${resource}${group && `.${group}`}${subresource && `/${subresource}`}`;

/** @type {(row: MatrixRow, column: number) => Cell | undefined} */
const cellOf = ([, cells], column) => report.cells[cells[column] ?? -1];

/** @returns {View} */
export function matrixView() {
  const { cluster, namespaces } = report.matrix;
  const name = choice("namespace");
  const namespace = namespacesByName.get(name);
  const where = name ? `in namespace ${name}` : "cluster-wide";
  /** @type {[string, string][]} */
  const scopes = [...namespacesByName.keys()].sort(naturally).map((it) => [it, it]);
  const scope = selectBox("namespace", "Scope", [["", "Cluster-wide"], ...scopes], { cell: "", "holders.rows": "" });
  const content = [
    heading(`Who can, ${where}`, "Sensitive rights that subjects hold directly, as the whole chain decides them."),
    cutNotice(namespaces, "namespaces"),
    cutNotice(cluster, "subjects with cluster-wide rights, the most powerful first"),
    namespace && cutNotice(namespace.rows, "subjects with other rights here than cluster-wide"),
    !name && namespaceShortcuts(),
    name && !namespace ? empty("This page has no answer for that namespace. ", scope) : matrix(namespace, where, scope),
  ];
  return { title: `Who can, ${where}`, content };
}

/** @type {(namespace: Namespace | undefined, where: string, scope: HTMLElement) => HTMLElement} */
function matrix(namespace, where, scope) {
  const actions = report.matrix.columns.slice(0, namespace ? report.matrix.namespaced : undefined);
  const all = namespace ? rowsIn(namespace) : report.matrix.cluster.items;
  const cellsOf = (/** @type {MatrixRow} */ row) =>
    actions.map((_, at) => cellOf(row, at)).filter((it) => it !== undefined);
  const power = (/** @type {MatrixRow} */ row) => cellsOf(row).filter(([answer]) => answer !== "no").length;
  const rows = all
    .filter(([, , isBuiltIn]) => !isBuiltIn || showsControllers())
    .sort((a, b) => power(b) - power(a) || naturally(partyText(a[0]), partyText(b[0])));
  const hint = html("p", { class: "quiet" }, "Choose a cell, by click or arrow keys, to see what grants or denies it.");
  const detail = html("div", { id: "cell", class: "detail", "aria-live": "polite" }, hint);

  /** @type {(row: MatrixRow, column: number) => Child} */
  function cellButton(row, column) {
    const [answer, citations = [], reason] = cellOf(row, column) ?? [];
    if (!answer) return null;
    const name = `${actions[column].title} ${parties[row[0]].key}`;
    const explain = () => {
      card.querySelector("td > [aria-current]")?.removeAttribute("aria-current");
      show();
      note({ cell: name });
      // The explanation stays at the foot of the window, and must not lie over its own cell.
      element.style.scrollMarginBottom = `${detail.offsetHeight}px`;
      element.scrollIntoView({ block: "nearest", inline: "nearest" });
    };
    const show = () => {
      element.setAttribute("aria-current", "true");
      fill(
        detail,
        html("h3", {}, badge(answer, CELL_WORDS[answer]), " ", partyLink(row[0])),
        html("p", {}, html("code", {}, requestText(actions[column])), ` ${where}`),
        reason !== undefined && html("p", {}, report.texts[reason]),
        ...citedLines(citations, answer === "no" ? "despite" : "by"),
      );
    };
    const element = button({ class: `badge ${answer}`, tabindex: -1 }, explain, CELL_WORDS[answer]);
    element.addEventListener("focus", explain);
    if (name === chosen) show();
    return element;
  }

  const chosen = choice("cell");
  const grantsOf = (/** @type {MatrixRow} */ row) => [...new Set(cellsOf(row).flatMap(([, citations]) => citations))];
  /** @type {import("../table.js").Column<MatrixRow>[]} */
  const columns = [
    {
      title: "Subject",
      // On paper no cell can be chosen.
      cell: (row) => [
        partyLink(row[0]),
        ...(paper.isPrinting ? grantsOf(row) : []).map((it) => html("div", { class: "via" }, ...cited(it))),
      ],
      text: (row) => `${partyText(row[0])}\n${citationsText(grantsOf(row))}`,
    },
    ...actions.map(({ title }, at) => ({
      title,
      cell: (/** @type {MatrixRow} */ row) => cellButton(row, at),
      rank: (/** @type {MatrixRow} */ row) => ["yes", "unknown", "no", undefined].indexOf(cellOf(row, at)?.[0]),
    })),
  ];
  const card = table({
    id: "holders",
    noun: "subjects",
    rows,
    columns,
    controls: [scope, controllersBox(all.filter(([, , isBuiltIn]) => isBuiltIn).length)],
    onLayOut: (body) =>
      (body.querySelector("[aria-current]") ?? body.querySelector("button"))?.setAttribute("tabindex", "0"),
  });
  roving(card, cellBeside);
  const legend = "An empty cell: no grant of its own, though a group of the subject may have one.";
  card.classList.add("matrix");
  card
    .querySelector(".tools")
    ?.after(html("p", { class: "legend sideways" }, `${actions.length} columns: scroll sideways →`));
  card.append(html("p", { class: "legend" }, legend), detail);
  return card;
}

/** The cluster-wide rows alone would hide that most rights are given in namespaces. */
function namespaceShortcuts() {
  const own = report.matrix.namespaces.items.map(({ name, rows }) => ({
    name,
    count: rows.items.filter(([, , isBuiltIn]) => !isBuiltIn).length + rows.omitted,
  }));
  const busiest = own.filter(({ count }) => count > 0).sort((a, b) => b.count - a.count || naturally(a.name, b.name));
  const shortcuts = busiest
    .slice(0, MOST_SHORTCUTS)
    .flatMap(({ name }) => [", ", link(addressOf("who-can", { namespace: name }), name)]);
  const rest = busiest.length > MOST_SHORTCUTS && ` and ${numeral(busiest.length - MOST_SHORTCUTS)} more under Scope`;
  return busiest.length > 0 && html("p", { class: "aside" }, "More is granted in ", ...shortcuts.slice(1), rest, ".");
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
