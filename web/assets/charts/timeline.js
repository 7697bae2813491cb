// Values over time, in lanes that share one time axis.

import { svg } from "../lib/dom.js";
import { greatest, least, number, priceUnit, quantity } from "../lib/format.js";
import { SLOT, slotOf, withZone } from "../lib/time.js";
import { AXIS_HEIGHT, label, timeAxis, valueAxis } from "./axes.js";
import { chart } from "./chart.js";

/** @typedef {{from: number, to: number, value: number, low?: number}} Step An area reaches from `low`, or zero. */

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} style
 * @property {Step[]} steps In order.
 * @property {boolean} [isArea]
 * @property {boolean} [isLimit] It is left out while it is far from the other values, which it would flatten.
 * @property {boolean} [isBackdrop] It has no values to tell.
 */

/** @typedef {{title: string, unit: string, height: number, series: Series[]}} Lane */

const LEFT = 48;
const ABOVE_LANE = 30;
const FAR = 2.5;

/**
 * @template {{start: string}} Row
 * @param {Row[]} rows One for each slot.
 * @param {(row: Row) => number | null} valueIn
 * @returns {Step[]}
 */
export function slotSteps(rows, valueIn) {
  return rows.flatMap((row) => {
    const [from, value] = [Date.parse(row.start), valueIn(row)];
    return value == null ? [] : [{ from, to: from + SLOT, value }];
  });
}

/**
 * @param {Api.Prices} prices
 * @param {number} height
 * @returns {Lane}
 */
export function priceLane({ currency, prices }, height = 80) {
  const part = (/** @type {boolean} */ estimated) =>
    slotSteps(prices, (row) => (Boolean(row.estimated) === estimated ? row.price : null));
  const series = [
    { name: "Price", style: "price", isArea: true, steps: part(false) },
    { name: "Estimated price", style: "estimate", steps: part(true) },
  ];
  return { title: "Price", unit: priceUnit(currency), height, series };
}

/**
 * The outline of steps, which is broken where there is a gap.
 * @param {Step[]} steps
 * @param {(time: number) => number} x
 * @param {(value: number) => number} y
 * @param {boolean} isArea
 */
export function stepPath(steps, x, y, isArea = false) {
  let [path, back] = ["", ""];
  steps.forEach(({ from, to, value, low = 0 }, index) => {
    path += `${steps[index - 1]?.to === from ? "V" : `M${x(from)} `}${y(value)}H${x(to)}`;
    if (isArea) back = `V${y(low)}H${x(from)}${back}`;
    if (isArea && steps[index + 1]?.from !== to) [path, back] = [`${path}${back}Z`, ""];
  });
  return path;
}

/**
 * @param {Series[]} all
 * @returns {Series[]}
 */
function worthDrawing(all) {
  const values = all.filter((series) => !series.isLimit).flatMap(valuesOf);
  const [low, high] = [Math.min(0, least(values)) * FAR, Math.max(0, greatest(values)) * FAR];
  const near = (/** @type {Series} */ series) => series.steps.filter(({ value }) => low <= value && value <= high);
  return all.map((series) => (series.isLimit ? { ...series, steps: near(series) } : series));
}

/** @param {Series} series */
const valuesOf = (series) => series.steps.flatMap(({ value, low = 0 }) => [value, low]);

/**
 * @param {Series} series
 * @param {string} unit
 * @param {number} slot
 */
function reading({ name, style, steps, isBackdrop }, unit, slot) {
  const step = !isBackdrop && steps.find(({ from, to }) => from <= slot + SLOT / 2 && slot + SLOT / 2 < to);
  if (!step) return [];
  const range = step.low === undefined || step.low === step.value ? "" : `${number(step.low)} to `;
  return [{ name, style, value: range + quantity(step.value, unit) }];
}

/**
 * @param {string} name
 * @param {{from: number, to: number, now?: number}} period
 * @param {Lane[]} given
 */
export function timeline(name, period, given) {
  const [from, to, now] = [slotOf(period.from), -slotOf(-period.to), period.now ?? -Infinity];
  const inView = (/** @type {Series} */ series) => ({
    ...series,
    steps: series.steps
      .filter((step) => step.to > from && step.from < to)
      .map((step) => ({ ...step, from: Math.max(step.from, from), to: Math.min(step.to, to) })),
  });
  const lanes = given
    .map((lane) => ({ ...lane, drawn: worthDrawing(lane.series.map(inView)).filter(({ steps }) => steps.length) }))
    .filter(({ drawn }, index) => drawn.length || index === given.length - 1);
  const describe = (/** @type {{column: number}} */ { column }) => ({
    title: withZone(from + column * SLOT),
    values: lanes.flatMap(({ series, unit }) => series.flatMap((one) => reading(one, unit, from + column * SLOT))),
  });
  const keys = lanes.flatMap(({ drawn }) => drawn);

  return chart(name, keys, (width) => {
    let bottom = 0;
    const boxes = lanes.map(({ height }) => {
      const top = bottom + ABOVE_LANE;
      bottom = top + Math.round(width < 500 ? height * 0.75 : height) + 8;
      return { left: LEFT, top, width: width - LEFT, height: bottom - 8 - top };
    });
    const plot = { ...boxes[0], height: bottom - 8 - ABOVE_LANE };
    const { x, marks } = timeAxis(plot, from, to);
    const pictures = lanes.map(({ title, unit, drawn }, index) => {
      const values = drawn.flatMap(valuesOf);
      const axis = valueAxis(boxes[index], least(values), greatest(values), `${title}, ${unit}`);
      const paths = drawn.map(({ style, steps, isArea }) => [
        isArea && svg("path", { d: stepPath(steps, x, axis.y, true), class: `area ${style}` }),
        svg("path", { d: stepPath(steps, x, axis.y), class: `line ${style}` }),
      ]);
      return svg("g", {}, axis.marks, paths);
    });
    const nowLine = from <= now &&
      now <= to && [
        svg("path", { d: `M${x(now)} ${plot.top - 6}v${plot.height + 6}`, class: "now" }),
        x(now) > 130 && label("now", Math.min(x(now), width - 14), plot.top - 12, "middle now"),
      ];
    const picture = svg("svg", { width, height: plot.top + plot.height + AXIS_HEIGHT }, marks, pictures, nowLine);
    return { picture, plot, columns: (to - from) / SLOT, describe };
  });
}
