// Controls that change the address, and so make a stop for the Back button.

import { addressWith, choice } from "./address.js";
import { html, numeral } from "./dom.js";

/**
 * The browser must not fill these in on Back: the URL alone says what is chosen.
 * @type {(tag: string, name: string, attributes?: Attributes) => HTMLInputElement}
 */
const control = (tag, name, attributes = {}) =>
  /** @type {HTMLInputElement} */ (html(tag, { id: name, autocomplete: "off", ...attributes }));

/**
 * @param {string} name The choice's name in the URL.
 * @param {string} label
 * @param {[value: string, text: string][]} options
 * @param {Record<string, string>} [dropped] Choices that mean nothing once this one changes.
 */
export function selectBox(name, label, options, dropped = {}) {
  const select = control("select", name);
  for (const [value, text] of options) select.append(html("option", { value }, text));
  select.value = choice(name);
  select.addEventListener("change", () => location.assign(addressWith({ ...dropped, [name]: select.value })));
  return html("label", {}, label, " ", select);
}

export const showsControllers = () => choice("controllers") === "shown";

/**
 * The checkbox for Kubernetes' own controllers, if there are any to show.
 * @param {number} count
 */
export function controllersBox(count) {
  const box = control("input", "controllers", { type: "checkbox" });
  box.checked = showsControllers();
  box.addEventListener("change", () => location.assign(addressWith({ controllers: box.checked ? "shown" : "" })));
  return count > 0 && html("label", {}, box, `Also show ${numeral(count)} of Kubernetes’ and AWS’s own`);
}
