// The parts that pages are laid out with.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { href, hrefWith } from "./route.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @param {string} title
 * @param {Child} subtitle
 * @param {Child[]} actions
 */
export function heading(title, subtitle, ...actions) {
  return h(
    "header",
    { class: "heading" },
    h("div", {}, h("h1", { tabindex: -1 }, title), h("p", {}, subtitle)),
    h("div", { class: "actions" }, actions),
  );
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {Child} [actions]
 */
export function card(title, body, actions) {
  return h(
    "section",
    { class: "card", "data-key": title },
    h("header", {}, h("h2", {}, title), h("div", { class: "actions" }, actions)),
    body,
  );
}

/** @param {Array<[label: string, value: string, note: Child]>} figures */
export function tiles(...figures) {
  const tile = (/** @type {[string, string, Child]} */ [label, value, note]) =>
    h("div", { class: "tile" }, h("dt", {}, label), h("dd", { class: "figure" }, value), h("dd", {}, note));
  return h("dl", { class: "tiles" }, figures.map(tile));
}

/** @param {Array<[label: string, value: Child]>} pairs */
export function facts(...pairs) {
  const fact = (/** @type {[string, Child]} */ [label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value));
  return h("dl", { class: "facts" }, pairs.map(fact));
}

/**
 * What stands where there is nothing to show yet.
 * @param {string} picture
 * @param {string} title
 * @param {Child} advice
 * @param {Child} [action]
 */
export function empty(picture, title, advice, action) {
  const text = [h("p", { class: "title" }, title), h("p", {}, advice)];
  return h("div", { class: "empty", "data-key": "empty" }, icon(picture), text, action);
}

/** @param {Child} text */
export const note = (text) => h("p", { class: "note" }, text);

/**
 * @param {string} text
 * @param {"good" | "warning" | "bad" | "plain"} tone
 */
export const badge = (text, tone = "plain") => h("span", { class: `badge ${tone}` }, text);

/**
 * @param {string} label
 * @param {string} address
 * @param {string} [kind]
 */
export const linkButton = (label, address, kind = "") => h("a", { class: `button ${kind}`, href: address }, label);

/**
 * A link that saves a text as a file.
 * @param {string} name
 * @param {string} text
 */
export function fileLink(name, text) {
  const address = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  return h("a", { class: "button", href: address, download: name }, name);
}

/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, classes?: string]} Column
 * The class `number` aligns right, and `wide` leaves the column out on a phone.
 */

/**
 * @template Row
 * @param {string} label
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} key
 * @param {Column<Row>[]} columns
 */
export function table(label, rows, key, columns) {
  const head = columns.map(([title, , classes]) => h("th", { class: classes, scope: "col" }, title));
  const cells = (/** @type {Row} */ row) => columns.map(([, cell, classes]) => h("td", { class: classes }, cell(row)));
  const body = rows.map((row) => h("tr", { "data-key": key(row) }, cells(row)));
  return h(
    "div",
    { class: "scroller", tabindex: 0, role: "group", "aria-label": label, "data-key": "table" },
    h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)),
  );
}

/**
 * @param {URLSearchParams} query
 * @param {string | null | undefined} next
 */
export function pager(query, next) {
  const cursors = query.getAll("after");
  if (!cursors.length && !next) return null;
  const step = (/** @type {string} */ label, /** @type {string[] | false} */ after) =>
    h("a", { class: "button", href: after && hrefWith({ after }), role: "link", "aria-disabled": `${!after}` }, label);
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    step("Previous", cursors.length > 0 && cursors.slice(0, -1)),
    h("span", {}, `Page ${cursors.length + 1}`),
    step("Next", !!next && [...cursors, next]),
  );
}

/**
 * A page of several parts, of which the address picks one.
 * @param {string} page
 * @param {import("./route.js").View} view
 * @param {Record<string, [label: string, part: (view: import("./route.js").View) => Promise<Child>]>} parts
 */
export async function tabs(page, view, parts) {
  const names = Object.keys(parts);
  const chosen = names.includes(view.parts[0]) ? view.parts[0] : names[0];
  const tab = (/** @type {string} */ name) =>
    h("a", { href: href(page, name), "aria-current": name === chosen && "page" }, parts[name][0]);
  return [
    h("nav", { class: "tabs", "aria-label": "Parts of this page" }, names.map(tab)),
    h("div", { class: "stack", "data-key": chosen }, await parts[chosen][1](view)),
  ];
}
