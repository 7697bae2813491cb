// A flex-offer as a picture: its window, the power that it may draw, and its schedule on top.

import { svg } from "../lib/dom.js";
import { greatest, least, sum } from "../lib/format.js";
import { dateAndClock, HOUR } from "../lib/time.js";
import { scale } from "./axes.js";
import { legend } from "./chart.js";
import { priceLane, stepPath, timeline } from "./timeline.js";

/** @typedef {import("./timeline.js").Series} Series */

const WINDOW = { name: "When it may run", style: "window" };
const BAND = { name: "What it may draw", style: "band" };
const UNMANAGED = { name: "Unmanaged", style: "unmanaged" };
const SCHEDULE = { name: "Schedule", style: "planned" };

/** @param {Api.Outline} outline */
export const lengthOf = (outline) => sum(outline.seconds) * 1000;

/** @param {Api.Outline} outline */
export function windowOf(outline) {
  return { from: Date.parse(outline.firstStart), to: Date.parse(outline.lastStart) + lengthOf(outline) };
}

/**
 * The power in each slice.
 * @param {Api.Outline} outline
 * @param {Api.Schedule} schedule
 * @param {number[]} [lower] Energy from which each step reaches up.
 * @returns {import("./timeline.js").Step[]}
 */
export function powerSteps({ seconds }, { start, energy }, lower) {
  let to = Date.parse(start);
  return seconds.map((length, index) => {
    const [from, perHour] = [to, HOUR / (length * 1000)];
    to += length * 1000;
    return { from, to, value: energy[index] * perHour, low: lower && lower[index] * perHour };
  });
}

/**
 * @param {Api.Outline} outline
 * @returns {Series[]}
 */
function seriesOf(outline) {
  const { schedule, unmanaged, lower, upper } = outline;
  const band = powerSteps(outline, { start: schedule?.start ?? outline.firstStart, energy: upper }, lower);
  const reach = band.flatMap(({ value, low = 0 }) => [0, value, low]);
  // The window shows even if nothing may be drawn in it, as while a car is away.
  const window = { ...windowOf(outline), value: greatest(reach) || (least(reach) ? 0 : 1), low: least(reach) };
  return [
    { ...WINDOW, isArea: true, isBackdrop: true, steps: [window] },
    { ...BAND, isArea: true, steps: band },
    { ...UNMANAGED, isArea: true, steps: powerSteps(outline, unmanaged) },
    { ...SCHEDULE, isArea: true, steps: schedule ? powerSteps(outline, schedule) : [] },
  ];
}

/**
 * The window with a margin, for which to load prices.
 * @param {Api.Outline} outline
 */
export function periodAround(outline) {
  const { from, to } = windowOf(outline);
  const margin = Math.min(HOUR, (to - from) / 8);
  return { from: from - margin, to: to + margin };
}

/**
 * @param {string} name
 * @param {Api.Outline} outline
 * @param {Api.Prices} prices
 * @param {number} now
 * @param {boolean} isMerged A macro offer's default schedule is a plan already, and says nothing of unmanaged load.
 */
export function bandChart(name, outline, prices, now, isMerged = false) {
  const series = seriesOf(outline).filter(({ style }) => !isMerged || style !== UNMANAGED.style);
  const power = { title: "Power", unit: "kW", height: 200, series };
  return timeline(name, { ...periodAround(outline), now }, [priceLane(prices), power]);
}

/**
 * The same in small, for a list.
 * @param {Api.Outline} outline
 * @param {number} now
 */
export function thumbnail(outline, now) {
  const [width, height] = [300, 40];
  const series = seriesOf(outline).filter(({ style }) => style !== UNMANAGED.style);
  const { from, to, value, low = 0 } = series[0].steps[0];
  const [x, y] = [scale([from, to], 0, width), scale([low, value], height - 2, 4 - height)];
  const paths = series.map(({ style, steps }) =>
    svg("path", { d: stepPath(steps, x, y, true), class: `area ${style}` }),
  );
  return svg(
    "svg",
    { class: "thumbnail", viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img" },
    svg("title", {}, `From ${dateAndClock(from)} to ${dateAndClock(to)}`),
    paths,
    from <= now && now <= to && svg("path", { d: `M${x(now)} 0v${height}`, class: "now" }),
  );
}

export const thumbnailLegend = () => legend([WINDOW, BAND, SCHEDULE]);
