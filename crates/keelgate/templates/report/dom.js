// Building blocks. A string only ever becomes a text node or an attribute's value, and never markup.

/** Paper cannot be unfolded or paged through, so while this is set every list is laid out whole. */
export const paper = { isPrinting: false };

/**
 * @template {Element} E
 * @param {E} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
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
export const html = (tag, attributes = {}, ...children) =>
  fill(withAttributes(document.createElement(tag), attributes), ...children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), ...children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(attributes: Attributes, press: () => void, ...children: Child[]) => HTMLElement} */
export function button(attributes, press, ...children) {
  const element = html("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", press);
  return element;
}

/** @param {number} count */
export const numeral = (count) => count.toLocaleString("en");

/** @type {(count: number, one: string, many?: string) => string} */
export const counted = (count, one, many = `${one}s`) => `${numeral(count)} ${count === 1 ? one : many}`;

/** @type {(tone: string, text: string) => HTMLElement} */
export const badge = (tone, text) => html("span", { class: `badge ${tone}` }, text);

/** @param {...Child} children */
export const empty = (...children) => html("p", { class: "empty" }, ...children);

/** @param {string | null | undefined} text */
export const place = (text) => text && html("span", { class: "place" }, text);

/**
 * One of Keelgate's own sentences, which mark commands with backticks.
 * @param {string} text
 */
export const withCode = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? html("code", {}, part) : part));

/** @param {...Child} children */
export const notice = (...children) => html("p", { class: "notice" }, ...children);

/** @param {...Child} children */
export const quiet = (...children) => html("span", { class: "quiet" }, ...children);

/** @type {(href: string, ...children: Child[]) => HTMLElement} */
export const link = (href, ...children) => html("a", { href }, ...children);

/** @type {(title: Child, ...about: Child[]) => HTMLElement} */
export const heading = (title, ...about) =>
  html("div", { class: "head" }, html("h2", { tabindex: -1 }, title), about.length > 0 && html("p", {}, ...about));

/**
 * Says what a limit left out of the file, if anything.
 * @param {Limited<unknown>} list
 * @param {string} what
 */
export function cutNotice({ items, omitted }, what) {
  const kept = `This page has ${numeral(items.length)} of ${numeral(items.length + omitted)} ${what}. `;
  return omitted > 0 && notice(kept, ...withCode("Leave out `--limit` to get them all."));
}

/**
 * A line that opens. What it holds is laid out only then.
 * @param {Child[]} summary
 * @param {() => Child[]} content
 */
export function folded(summary, content, isOpen = false) {
  const details = html("details", {}, html("summary", {}, ...summary));
  const layOut = () => details.children.length === 1 && details.append(html("div", {}, ...content()));
  details.addEventListener("toggle", layOut);
  if (details.toggleAttribute("open", isOpen || paper.isPrinting)) layOut();
  return details;
}

/**
 * Moves the focus to an element, even one that the Tab key passes by.
 * @param {Element | null | undefined} element
 */
export function goTo(element) {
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
export function roving(container, neighbour) {
  container.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof Element) || !target.matches("[role=button], td > button")) return;
    container.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
    target.setAttribute("tabindex", "0");
  });
  container.addEventListener("keydown", (event) => {
    const { key, target, altKey, metaKey } = /** @type {KeyboardEvent} */ (event);
    if (!key.startsWith("Arrow") || altKey || metaKey || !(target instanceof Element)) return;
    if (!target.matches("[role=button], td > button")) return;
    event.preventDefault();
    goTo(neighbour(target, key));
  });
}
