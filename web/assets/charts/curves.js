// Supply and demand in one slot.

import { svg } from "../lib/dom.js";
import { greatest, least, quantity } from "../lib/format.js";
import { AXIS_HEIGHT, label, roundTicks, scale, valueAxis } from "./axes.js";
import { chart } from "./chart.js";
import { stepPath } from "./timeline.js";

const COLUMNS = 100;

/** @param {Api.CurveStep[]} curve */
function stepsOf(curve) {
  return curve.map(({ total, price }, index) => ({ from: curve[index - 1]?.total ?? 0, to: total, value: price }));
}

/**
 * @param {Api.Curves} curves
 * @param {string} unit Of prices.
 */
export function curvesChart({ supply, demand, price, outsidePrice }, unit) {
  const most = Math.max(0.01, greatest([...supply, ...demand].map(({ total }) => total)) * 1.05);
  const level = (/** @type {number | null} */ value) => (value === null ? [] : [{ from: 0, to: most, value }]);
  const series = [
    { name: "Supply", style: "planned", steps: stepsOf(supply) },
    { name: "Demand", style: "unmanaged", steps: stepsOf(demand) },
    { name: "Local price", style: "price", steps: level(price) },
    { name: "Outside price", style: "estimate", steps: level(outsidePrice) },
  ].filter(({ steps }) => steps.length);
  const describe = (/** @type {{column: number}} */ { column }) => {
    const energy = ((column + 0.5) / COLUMNS) * most;
    const values = series.map(({ name, style, steps }) => {
      return { name, style, value: quantity(steps.find(({ to }) => energy < to)?.value, unit) };
    });
    return { title: `At ${quantity(energy, "kWh")}`, values };
  };

  return chart("Supply and demand", series, (width) => {
    const plot = { left: 48, top: 30, width: width - 48, height: 260 };
    const prices = series.flatMap(({ steps }) => steps.map(({ value }) => value));
    const { y, marks } = valueAxis(plot, least(prices), greatest(prices), `Price, ${unit}`);
    const x = scale([0, most], plot.left, plot.width);
    const ticks = roundTicks(0, most * 0.95, Math.round(width / 130));
    const amounts = ticks.map((tick) => label(quantity(tick, "kWh"), x(tick), plot.top + plot.height + 18, "middle"));
    const paths = series.map(({ style, steps }) => svg("path", { d: stepPath(steps, x, y), class: `line ${style}` }));
    const picture = svg("svg", { width, height: plot.top + plot.height + AXIS_HEIGHT }, marks, amounts, paths);
    return { picture, plot, columns: COLUMNS, describe };
  });
}
