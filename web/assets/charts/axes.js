// Scales, ticks and their labels.

import { svg } from "../lib/dom.js";
import { compact, number } from "../lib/format.js";
import { clock, DAY, HOUR, SLOT, timeFormat } from "../lib/time.js";

/** @typedef {import("./chart.js").Box} Box */

export const AXIS_HEIGHT = 24;
const HEADROOM = 1.08;
const PIXELS_PER_TIME_TICK = 64;
const dayAndMonth = timeFormat({ day: "numeric", month: "short" });
const monthAndYear = timeFormat({ month: "short", year: "numeric" });

/**
 * @param {[number, number]} domain
 * @param {number} start
 * @param {number} length
 */
export function scale([from, to], start, length) {
  return (/** @type {number} */ value) => Math.round((start + ((value - from) / (to - from)) * length) * 10) / 10;
}

/**
 * Round values from `low` to `high`.
 * @param {number} low
 * @param {number} high
 * @param {number} most About so many steps.
 */
export function roundTicks(low, high, most) {
  const rough = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 2.5, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

/**
 * @param {string} content
 * @param {number} x
 * @param {number} y
 * @param {string} classes
 */
export const label = (content, x, y, classes) => svg("text", { x, y, class: classes }, content);

/**
 * Lines across the plot at round values, with the unit above them.
 * @param {Box} plot
 * @param {number} low
 * @param {number} high
 * @param {string} title
 */
export function valueAxis(plot, low, high, title) {
  const [from, to] = [Math.min(0, low) * HEADROOM, Math.max(0, high) * HEADROOM];
  const top = to - from < 0.01 ? 1 : to;
  const ticks = roundTicks(from, top, Math.max(3, Math.round(plot.height / 40)));
  const y = scale([from, top], plot.top + plot.height, -plot.height);
  const lines = ticks.map((tick) => [
    svg("path", { d: `M${plot.left} ${y(tick)}h${plot.width}`, class: tick ? "rule" : "rule strong" }),
    label(Math.abs(tick) < 10_000 ? number(tick) : compact(tick), plot.left - 8, y(tick) + 4, "end"),
  ]);
  return { y, marks: svg("g", {}, lines, label(title, 0, plot.top - 12, "unit")) };
}

/** @type {Array<[length: number, isTick: (time: Date) => boolean]>} */
const TIME_STEPS = [
  [SLOT, () => true],
  [2 * SLOT, (time) => time.getMinutes() % 30 === 0],
  ...[1, 2, 3, 6, 12, 24].map(
    (hours) =>
      /** @type {[number, (time: Date) => boolean]} */ ([
        hours * HOUR,
        (time) => time.getMinutes() === 0 && time.getHours() % hours === 0,
      ]),
  ),
  [2 * DAY, (time) => isMidnight(time) && time.getDate() % 2 === 1 && time.getDate() < 31],
  [7 * DAY, (time) => isMidnight(time) && time.getDay() === 1],
  ...[1, 3, 12, 60].map(
    (months) =>
      /** @type {[number, (time: Date) => boolean]} */ ([
        months * 28 * DAY,
        (time) =>
          isMidnight(time) && time.getDate() === 1 && (time.getFullYear() * 12 + time.getMonth()) % months === 0,
      ]),
  ),
];

/** @param {Date} time */
const isMidnight = (time) => time.getHours() === 0 && time.getMinutes() === 0;

/**
 * Ticks go by the viewer's clock and lie at their true times, so a day of 25 hours is drawn longer than one of 23.
 * @param {Box} plot
 * @param {number} from
 * @param {number} to
 */
export function timeAxis(plot, from, to) {
  const x = scale([from, to], plot.left, plot.width);
  const shortest = ((to - from) / plot.width) * PIXELS_PER_TIME_TICK;
  const [step, isTick] = TIME_STEPS.find(([length]) => length >= shortest) ?? TIME_STEPS[TIME_STEPS.length - 1];
  const dayName = step > 7 * DAY ? monthAndYear : dayAndMonth;
  const marks = [];
  let previous = -Infinity;
  for (let time = Math.ceil(from / SLOT) * SLOT; time <= to; time += SLOT) {
    // An hour that the clocks show twice would crowd its twin.
    if (!isTick(new Date(time)) || time - previous < Math.min(step, DAY) * 0.6) continue;
    previous = time;
    const [isDay, at] = [isMidnight(new Date(time)), x(time)];
    const anchor = at > plot.left + plot.width - 16 ? "end" : "middle";
    marks.push(
      svg("path", { d: `M${at} ${plot.top}v${plot.height}`, class: isDay && step < DAY ? "rule strong" : "rule" }),
      label(
        isDay ? dayName(time) : clock(time),
        at,
        plot.top + plot.height + 18,
        `time ${anchor}${isDay ? " day" : ""}`,
      ),
    );
  }
  return { x, marks: svg("g", {}, marks) };
}
