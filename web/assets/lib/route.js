// The address after `#` holds all that says what is shown, so any view can be reloaded or passed on.

/**
 * What a page is given.
 * @typedef {object} View
 * @property {string[]} parts The path after the page's name.
 * @property {URLSearchParams} query
 * @property {Api.Session} session
 * @property {number} now The market's time, which may be simulated.
 */

export function currentRoute() {
  const [address, search] = location.hash.replace(/^#\/?/, "").split("?");
  // This reads a broken escape as it stands, where `decodeURIComponent` would throw.
  const decode = (/** @type {string} */ part) => new URLSearchParams(`part=${part}`).get("part") ?? "";
  const [page, ...parts] = address.split("/").map(decode);
  return { page, parts, query: new URLSearchParams(search) };
}

/** @param {string[]} parts */
export const href = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

/**
 * This page with other choices. A list goes back to its first page, unless `after` is among them.
 * @param {Record<string, string | string[]>} changes
 */
export function hrefWith(changes) {
  const { page, parts, query } = currentRoute();
  for (const [name, values] of Object.entries({ after: [], ...changes })) {
    query.delete(name);
    for (const value of [values].flat().filter(Boolean)) query.append(name, value);
  }
  return href(page, ...parts) + (query.size ? `?${query}` : "");
}

/**
 * Changes a filter, without an entry in the browser's history.
 * @param {Record<string, string>} changes
 */
export const choose = (changes) => location.replace(hrefWith(changes));

/**
 * The address keeps the cursors of all pages up to this one, so that there is a way back.
 * @param {URLSearchParams} query
 */
export const cursor = (query) => query.getAll("after").at(-1);

/** Has the page loaded again now. */
export const refresh = () => window.dispatchEvent(new Event("refresh"));
