// The frame of every chart. It draws at its real width, and shows values under the pointer or the arrow keys.

import { h, patch } from "../lib/dom.js";

/** @typedef {{column: number, row: number}} Cell */
/** @typedef {{name: string, style: string}} Key */
/** @typedef {{left: number, top: number, width: number, height: number}} Box */

/**
 * @typedef {object} Drawing
 * @property {Element} picture
 * @property {Box} plot The part of the picture that the cells share evenly.
 * @property {number} columns
 * @property {number} [rows]
 * @property {(cell: Cell) => {title: string, values: Array<Key & {value: string}>}} describe
 */

/** @type {Record<string, [number, number]>} */
const STEPS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
  Home: [-Infinity, 0],
  End: [Infinity, 0],
};
const GAP = 10;

const resizes = new ResizeObserver((entries) => {
  // Drawing changes the height, which an observer must not do within its own call.
  requestAnimationFrame(() => {
    for (const { target } of entries) if (target instanceof Chart) target.render();
  });
});

class Chart extends HTMLElement {
  /** @type {((width: number) => Drawing) | undefined} */
  draw;
  /** @type {Drawing | undefined} */
  #drawing;
  /** @type {Cell | undefined} */
  #cell;
  #canvas = h("div", { "aria-hidden": "true" });
  #cursor = h("div", { class: "cursor", hidden: true });
  #tip = h("div", { class: "tip", role: "status" });

  constructor() {
    super();
    this.addEventListener("pointermove", (event) => this.#point(event));
    this.addEventListener("pointerdown", (event) => this.#point(event));
    this.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.#show(undefined));
    this.addEventListener("pointercancel", () => this.#show(undefined));
    this.addEventListener("blur", () => this.#show(undefined));
    this.addEventListener("keydown", (event) => this.#step(event));
  }

  connectedCallback() {
    this.append(this.#canvas, this.#cursor, this.#tip);
    this.render();
    resizes.observe(this);
  }

  disconnectedCallback() {
    resizes.unobserve(this);
  }

  /** @param {Chart} fresh */
  takeOver(fresh) {
    this.draw = fresh.draw;
    this.render();
  }

  render() {
    if (!this.clientWidth) return;
    this.#drawing = this.draw?.(this.clientWidth);
    patch(this.#canvas, this.#drawing?.picture);
    this.#show(this.#cell);
  }

  /** @param {PointerEvent} event */
  #point({ clientX, clientY }) {
    if (!this.#drawing) return;
    const [{ plot, columns, rows = 1 }, own] = [this.#drawing, this.getBoundingClientRect()];
    const column = Math.floor(((clientX - own.left - plot.left) / plot.width) * columns);
    this.#show({ column, row: Math.floor(((clientY - own.top - plot.top) / plot.height) * rows) });
  }

  /** @param {KeyboardEvent} event */
  #step(event) {
    if (event.key === "Escape") this.#show(undefined);
    const step = STEPS[event.key];
    if (!step || (step[1] && !this.#drawing?.rows)) return;
    event.preventDefault();
    const from = this.#cell ?? { column: -1, row: 0 };
    this.#show({ column: from.column + step[0], row: from.row + step[1] });
  }

  /** @param {Cell | undefined} wanted */
  #show(wanted) {
    this.#cursor.hidden = !wanted;
    this.#cell = undefined;
    if (!wanted || !this.#drawing) return this.#tip.replaceChildren();
    const { plot, columns, rows = 1, describe } = this.#drawing;
    const cell = { column: within(wanted.column, columns - 1), row: within(wanted.row, rows - 1) };
    this.#cell = cell;
    const { title, values } = describe(cell);
    const lines = values.map((key) => h("p", {}, swatch(key), h("b", {}, key.value)));
    patch(this.#tip, [h("p", { class: "title" }, title), lines]);

    const [width, height] = [plot.width / columns, plot.height / rows];
    const [left, top] = [plot.left + cell.column * width, plot.top + cell.row * height];
    setBox(this.#cursor, { left, top, width: Math.max(1, width), height });
    const beside = left < this.clientWidth / 2 ? left + width + GAP : left - GAP - this.#tip.offsetWidth;
    setBox(this.#tip, {
      left: within(beside, this.clientWidth - this.#tip.offsetWidth),
      top: within(rows > 1 ? top + height + GAP : top, this.clientHeight - this.#tip.offsetHeight),
    });
  }
}

customElements.define("vme-chart", Chart);

/**
 * @param {number} value
 * @param {number} most
 */
const within = (value, most) => Math.max(0, Math.min(value, most));

/**
 * @param {HTMLElement} element
 * @param {Partial<Box>} box
 */
function setBox(element, box) {
  for (const [side, pixels] of Object.entries(box)) element.style.setProperty(side, `${pixels}px`);
}

/** @param {Key} key */
const swatch = ({ name, style }) => h("span", { class: "key" }, style && h("i", { class: style }), name);

/** @param {Key[]} keys */
export const legend = (keys) => h("p", { class: "legend" }, keys.map(swatch));

/**
 * @param {string} label
 * @param {Key[]} keys
 * @param {(width: number) => Drawing} draw
 */
export function chart(label, keys, draw) {
  const frame = Object.assign(new Chart(), { draw, tabIndex: 0, role: "group" });
  frame.ariaLabel = `${label}. The arrow keys read its values`;
  return h("figure", {}, legend(keys), frame);
}
