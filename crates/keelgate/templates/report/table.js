// A table that sorts, filters, and says how much of it is shown. Those choices stand in the URL.

import { choice, note } from "./address.js";
import { remembered } from "./data.js";
import { badge, button, fill, goTo, html, numeral, paper } from "./dom.js";
import { foldedPath, pathText } from "./path.js";
import { ANSWER_ORDER } from "./routes.js";

/**
 * @template R
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: R) => Child | Child[]} cell
 * @property {(row: R) => string} [text] What the filter looks at, and what sorts the rows unless there is a `rank`.
 * @property {(row: R) => number} [rank]
 * @property {string} [style] A class for its cells.
 */

/** So that `team-2` comes before `team-10`. */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;

/**
 * One spelling for all that a reader takes for the same: in any case, with accents composed or not, and a service
 * account as `NAMESPACE/NAME` or by its user name.
 * @param {string} text
 */
export const plainly = (text) =>
  text
    .normalize()
    .toLowerCase()
    .replace(/system:serviceaccount:([^\s:]+):/g, "$1/");

/**
 * A test of whether a text has all the words of a query. A word in quotation marks must be a whole name, with or
 * without its namespace or path.
 * @param {string} query
 * @returns {(text: string) => boolean}
 */
export function matcher(query) {
  const tests = [...query.matchAll(/"([^"]+)"|\S+/g)].map(([word, name]) => {
    const wanted = plainly(name ?? word);
    // Half of an account's user name is only found as it is written.
    if (!name)
      return (/** @type {string} */ text) => text.toLowerCase().includes(wanted) || plainly(text).includes(wanted);
    const whole = new RegExp(`(^|[\\s"/])${wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}[,.:;]?($|[\\s"])`);
    return (/** @type {string} */ text) => whole.test(plainly(text));
  });
  return (text) => tests.every((test) => test(text));
}

/**
 * A box whose text is a choice in the URL.
 * @type {(name: string, label: string, onChange: () => void) => HTMLElement}
 */
export function filterBox(name, label, onChange) {
  const attributes = { type: "search", class: "filter", "aria-label": label, placeholder: label, autocomplete: "off" };
  const input = /** @type {HTMLInputElement} */ (html("input", { ...attributes, value: choice(name) }));
  input.addEventListener("input", () => {
    note({ [name]: input.value });
    onChange();
  });
  return input;
}

/**
 * @template R
 * @param {object} options
 * @param {string} options.id Its element's, and the start of the names of its choices.
 * @param {string} options.noun What the rows are, in the plural.
 * @param {R[]} options.rows In the order that they have until the reader sorts them.
 * @param {Column<R>[]} options.columns The first heads its row.
 * @param {number} [options.atFirst] How many rows are laid out until the reader asks for more.
 * @param {boolean} [options.hasFilter]
 * @param {Child[]} [options.controls] They stand beside the filter.
 * @param {(body: HTMLElement) => void} [options.onLayOut]
 */
export function table({ id, noun, rows, columns, atFirst = 50, hasFilter = true, controls = [], onLayOut }) {
  const [filter, sort, shown] = ["filter", "sort", "rows"].map((name) => `${id}.${name}`);
  const textOf = remembered((/** @type {R} */ row) => columns.map((column) => column.text?.(row) ?? "").join("\n"));
  const [body, count] = [html("tbody"), html("span", { class: "count", role: "status" })];
  const more = html("p", { class: "more" });

  function chosenRows() {
    const matches = matcher(choice(filter));
    const kept = choice(filter).trim() ? rows.filter((row) => matches(textOf(row))) : rows;
    const [, minus, title] = choice(sort).match(/^(-?)(.*)$/s) ?? [];
    const { rank, text } = columns.find((column) => column.title === title) ?? {};
    const sign = minus ? -1 : 1;
    if (rank) return kept.toSorted((a, b) => sign * (rank(a) - rank(b)));
    return text ? kept.toSorted((a, b) => sign * naturally(text(a), text(b))) : kept;
  }

  /** @param {R} row */
  function tableRow(row) {
    const cells = columns.map(({ cell, style = "" }, at) =>
      html(at ? "td" : "th", at ? { class: style } : { class: style, scope: "row" }, ...[cell(row)].flat()),
    );
    return html("tr", {}, ...cells);
  }

  function layOut() {
    const kept = chosenRows();
    const laidOut = paper.isPrinting ? kept : kept.slice(0, Math.max(Number(choice(shown)) || 0, atFirst));
    body.replaceChildren();
    for (const row of laidOut) body.append(tableRow(row));
    const all = `${numeral(rows.length)} ${noun}`;
    fill(count, kept.length === rows.length ? all : `${numeral(kept.length)} of ${all} match “${choice(filter)}”`);
    /** @param {number} wanted */
    const show = (wanted) => () => {
      note({ [shown]: String(wanted) });
      layOut();
      goTo(body.children[laidOut.length]);
    };
    more.hidden = laidOut.length === kept.length;
    fill(
      more,
      `Showing ${numeral(laidOut.length)} of ${numeral(kept.length)}. `,
      kept.length > laidOut.length + 200 && button({}, show(laidOut.length + 200), "Show 200 more"),
      button({ class: "all" }, show(kept.length), "Show all"),
    );
    heads.forEach((head, at) => {
      const order = [columns[at].title, `-${columns[at].title}`].indexOf(choice(sort));
      head.ariaSort = ["ascending", "descending"][order] ?? null;
    });
    onLayOut?.(body);
  }

  const heads = columns.map(({ title, text, rank, style = "" }) => {
    const turn = () => {
      note({ [sort]: choice(sort) === title ? `-${title}` : title });
      layOut();
    };
    return html("th", { scope: "col", class: style }, text || rank ? button({ class: "sort" }, turn, title) : title);
  });
  layOut();
  const grid = html("table", { "aria-label": noun }, html("thead", {}, html("tr", {}, ...heads)), body);
  const tools = html("div", { class: "tools" }, filterBox(filter, `Filter the ${noun}`, layOut), ...controls, count);
  return html("div", { id, class: "table card" }, hasFilter && tools, html("div", { class: "grid" }, grid), more);
}

/**
 * The two columns that show a route: its answer, and its path.
 * @template R
 * @param {(row: R) => Route} routeOf
 * @returns {Column<R>[]}
 */
export const routeColumns = (routeOf) => [
  {
    title: "Answer",
    style: "narrow",
    cell: (row) => badge(routeOf(row).answer, routeOf(row).answer),
    text: (row) => routeOf(row).answer,
    rank: (row) => ANSWER_ORDER[routeOf(row).answer],
  },
  {
    title: "Path",
    style: "wide",
    cell: (row) => foldedPath(routeOf(row)),
    text: (row) => pathText(routeOf(row)),
    rank: (row) => routeOf(row).steps.length,
  },
];
