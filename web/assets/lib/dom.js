// Building elements, and bringing the page up to date without disturbing focus or what has been typed.
// Text only ever becomes a text node or an attribute's value, so nothing that a user wrote can be markup.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Array<Child>} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** @type {WeakMap<EventTarget, Record<string, (event: Event) => unknown>>} */
const handlers = new WeakMap();

/** @param {Event} event */
function dispatch(event) {
  if (event.currentTarget) handlers.get(event.currentTarget)?.[event.type]?.(event);
}

/**
 * @param {Element} element
 * @param {Record<string, (event: Event) => unknown>} byType
 */
function listen(element, byType) {
  handlers.set(element, byType);
  for (const type of Object.keys(byType)) element.addEventListener(type, dispatch);
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  return child || child === 0 ? [document.createTextNode(String(child))] : [];
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes A function is a handler, and is named like `onclick`.
 * @param {Children} children
 */
function fill(element, attributes, children) {
  /** @type {Record<string, (event: Event) => unknown>} */
  const byType = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") byType[name.slice(2)] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  listen(element, byType);
  element.append(...nodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Node} node */
function keyOf(node) {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : null}`;
}

/**
 * Makes the children of `parent` like `wanted`, and keeps each node that has the same tag and `data-key`.
 * @param {Element} parent
 * @param {Child} wanted
 */
export function patch(parent, wanted) {
  /** @type {Map<string, Node[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.get(keyOf(node))?.push(node)) spare.set(keyOf(node), [node]);
  }
  const kept = nodes(wanted).map((node) => update(spare.get(keyOf(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) parent.removeChild(node);
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Node | undefined} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!old) return fresh;
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    // These two say what the user has done.
    if (!fresh.hasAttribute(name) && name !== "open" && name !== "aria-busy") old.removeAttribute(name);
  }
  const isNewValue = old.getAttribute("value") !== fresh.getAttribute("value") && old !== document.activeElement;
  if (isNewValue && old instanceof HTMLInputElement) old.value = fresh.getAttribute("value") ?? "";
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const chosen = fresh instanceof HTMLSelectElement && fresh.value;
  listen(old, handlers.get(fresh) ?? {});
  if ("takeOver" in old && old.takeOver instanceof Function) old.takeOver(fresh);
  else patch(old, [...fresh.childNodes]);
  if (chosen !== false && old instanceof HTMLSelectElement && !old.matches(":focus")) old.value = chosen;
  return old;
}
