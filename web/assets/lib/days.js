// Choosing the time that a chart shows: around now, or one of the viewer's days.

import { filter } from "./controls.js";
import { h } from "./dom.js";
import { hrefWith } from "./route.js";
import { DAY, inputValue, onDay, slotOf } from "./time.js";

/** @param {number} time */
const dayValue = (time) => inputValue(time).slice(0, 10);

/** @param {import("./route.js").View} view */
export function chosenPeriod({ query, now }) {
  const day = Date.parse(`${query.get("day")}T12:00`);
  if (Number.isNaN(day)) return { from: slotOf(now) - DAY, to: slotOf(now) + DAY, now, isDay: false };
  return { from: onDay(day), to: onDay(day, 1), now, isDay: true };
}

/** @param {ReturnType<typeof chosenPeriod>} period */
export function dayPicker({ from, now, isDay }) {
  const day = isDay ? from : now;
  const step = (/** @type {number} */ days, /** @type {string} */ sign, /** @type {string} */ label) =>
    h("a", { class: "button", href: hrefWith({ day: dayValue(onDay(day, days)) }), "aria-label": label }, sign);
  return [
    step(-1, "‹", "The day before"),
    filter("Day", "day", dayValue(day), "date"),
    step(1, "›", "The day after"),
    h("a", { class: "button", href: hrefWith({ day: "" }), "aria-current": !isDay && "true" }, "Now"),
  ];
}
