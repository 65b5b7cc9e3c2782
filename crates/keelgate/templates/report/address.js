// All that a reader has chosen stands in the URL, as in `#/paths?target=cluster-admin`, and nowhere else.
// Choices go by name, so a link still works in the next report. The slash keeps the browser from scrolling to an ID.

/** The view's name, and what is chosen in it. */
export function address() {
  const [view, query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  return { view: view || "overview", choices: new URLSearchParams(query) };
}

/** @param {string} name */
export const choice = (name) => address().choices.get(name) ?? "";

/** @type {(view: string, choices?: Record<string, string>) => string} */
export function addressOf(view, choices = {}) {
  const query = new URLSearchParams(Object.entries(choices).filter(([, value]) => value));
  // These are safe in a fragment, and names are full of them.
  const readable = String(query).replace(/%(3A|2F|40)/g, (escaped) => decodeURIComponent(escaped));
  return `#/${view}${readable && `?${readable}`}`;
}

/**
 * The present address, with some choices changed. An empty one is dropped.
 * @param {Record<string, string>} changes
 */
export function addressWith(changes) {
  const { view, choices } = address();
  return addressOf(view, { ...Object.fromEntries(choices), ...changes });
}

/**
 * Notes small choices, such as a filter, without making a stop for the Back button.
 * @param {Record<string, string>} changes
 */
export function note(changes) {
  const next = addressWith(changes);
  if (next !== location.hash) history.replaceState(history.state, "", next);
}
