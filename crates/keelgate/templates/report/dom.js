// Building blocks. A string only ever becomes a text node or an attribute's value, and never markup.

/**
 * @typedef {Node | string | false | null | undefined} Child
 * @typedef {Record<string, string | number>} Attributes
 */

/** How many items of a long list are laid out at a time. */
const PAGE = 25;

/**
 * @template {Element} E
 * @param {E} element
 * @param {...Child} children
 */
function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => child || []));
  return element;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 */
function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => HTMLElement} */
const html = (tag, attributes = {}, ...children) =>
  fill(withAttributes(document.createElement(tag), attributes), ...children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
const svg = (tag, attributes = {}, ...children) =>
  fill(withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), ...children);

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
const controlById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @type {(attributes: Attributes, press: () => void, ...children: Child[]) => HTMLElement} */
function button(attributes, press, ...children) {
  const element = html("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", press);
  return element;
}

/** @param {number} count */
const numeral = (count) => count.toLocaleString("en");

/** @type {(count: number, one: string, many?: string) => string} */
const counted = (count, one, many = `${one}s`) => `${numeral(count)} ${count === 1 ? one : many}`;

/** @type {(tone: string, text: string) => HTMLElement} */
const badge = (tone, text) => html("span", { class: `badge ${tone}` }, text);

/** @param {...Child} children */
const empty = (...children) => html("p", { class: "empty" }, ...children);

/** @param {string | null | undefined} text */
const place = (text) => text && html("span", { class: "place" }, text);

/**
 * One of Keelgate's own sentences, which mark commands with backticks.
 * @param {string} text
 */
const withCode = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? html("code", {}, part) : part));

/** @param {number} party */
function partyName(party) {
  const { kind, name } = report.parties[party];
  return html("span", { class: "party" }, html("span", { class: "kind" }, kind), " ", html("bdi", {}, name));
}

/** @type {(via: number[], preposition?: string) => HTMLElement} */
function citations(via, preposition = "by") {
  const cite = (/** @type {Citation} */ it) =>
    html("div", { class: "via" }, `${preposition} ${it.text} `, place(it.place));
  return html("div", {}, ...via.map((at) => cite(report.citations[at])));
}

/**
 * Says what a limit left out of the file, if anything.
 * @param {Limited<unknown>} list
 * @param {string} what
 * @param {string} command The one that gives the rest.
 */
function cutNotice(list, what, command) {
  const kept = `This page has ${numeral(list.items.length)} of ${numeral(totalOf(list))} ${what}. Raise `;
  const advice = [html("code", {}, "--limit"), ", or run ", html("code", {}, `keelgate ${command}`), "."];
  return list.omitted > 0 && html("p", { class: "notice" }, kept, ...advice);
}

/**
 * Lays out the first items in a list, and gives a button for more.
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {(item: T, position: number) => HTMLElement} render
 * @param {number} [wanted] The position of an item that must be laid out.
 * @param {number} [atFirst]
 */
function paged(list, items, render, wanted = 0, atFirst = PAGE) {
  let shown = 0;
  /** @param {number} count */
  const extend = (count) => {
    const added = items.slice(shown, shown + count).map((item, offset) => render(item, shown + offset));
    list.append(...added);
    shown += added.length;
    more.hidden = shown === items.length;
    more.textContent = `Show more (${numeral(items.length - shown)} not shown)`;
    return added;
  };
  const more = button({ class: "more" }, () => {
    const [next] = extend(4 * PAGE);
    goTo(next.querySelector(":scope > :is(summary, button)") ?? next);
  });
  extend(Math.max(atFirst, wanted + 1));
  return more;
}

/**
 * Moves the focus to an element, even one that the Tab key passes by.
 * @param {Element | null | undefined} element
 */
function goTo(element) {
  if (!(element instanceof HTMLElement || element instanceof SVGElement)) return;
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/**
 * Makes a set of elements one stop of the Tab key, in which the arrow keys move.
 * @param {Element} container
 * @param {(from: Element, key: string) => Element | null | undefined} neighbour
 */
function roving(container, neighbour) {
  container.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof Element) || !target.matches("[role=button], button")) return;
    container.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
    target.setAttribute("tabindex", "0");
  });
  container.addEventListener("keydown", (event) => {
    const { key, target, altKey, metaKey } = /** @type {KeyboardEvent} */ (event);
    if (!key.startsWith("Arrow") || altKey || metaKey || !(target instanceof Element)) return;
    event.preventDefault();
    goTo(neighbour(target, key));
  });
}
