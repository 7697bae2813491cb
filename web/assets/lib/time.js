// Times are milliseconds since 1970, and are shown in the viewer's zone.

export const MINUTE = 60_000;
export const SLOT = 15 * MINUTE;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** @typedef {number | string} Time */

/** @param {Intl.DateTimeFormatOptions} options */
export function timeFormat(options) {
  const format = new Intl.DateTimeFormat("en-GB", options);
  return (/** @type {Time} */ time) => format.format(new Date(time));
}

/** @type {Intl.DateTimeFormatOptions} */
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
/** @type {Intl.DateTimeFormatOptions} */
const DATE = { weekday: "short", day: "numeric", month: "short" };

export const clock = timeFormat(CLOCK);
export const date = timeFormat(DATE);
export const fullDate = timeFormat({ day: "numeric", month: "short", year: "numeric" });
export const dateAndClock = timeFormat({ ...DATE, ...CLOCK });
/** The zone tells apart the two hours that the clocks show twice. */
export const withZone = timeFormat({ ...DATE, ...CLOCK, timeZoneName: "short" });

/** @param {Time} time */
export const iso = (time) => new Date(time).toISOString();

/** @param {number} time */
export const slotOf = (time) => Math.floor(time / SLOT) * SLOT;

/**
 * An hour of the viewer's day, so many days on. Such a day can last 23 or 25 hours.
 * @param {Time} time
 */
export function onDay(time, days = 0, hour = 0) {
  const at = new Date(time);
  return new Date(at.getFullYear(), at.getMonth(), at.getDate() + days, hour).getTime();
}

/**
 * When the viewer's clock next shows this hour.
 * @param {number} hour
 * @param {number} after
 */
export function nextHour(hour, after) {
  return onDay(after, onDay(after, 0, hour) > after ? 0 : 1, hour);
}

/**
 * The value of a `datetime-local` input. It begins with that of a `date` and of a `month` input.
 * @param {Time} time
 */
export function inputValue(time) {
  const at = new Date(time);
  return iso(at.getTime() - at.getTimezoneOffset() * MINUTE).slice(0, 16);
}

/**
 * As short as can be understood: "07:00", "tomorrow 07:00" or "Fri 9 Apr, 07:00".
 * @param {Time} time
 * @param {number} now
 */
export function when(time, now) {
  const day = ["yesterday ", "", "tomorrow "].find((_, index) => onDay(time) === onDay(now, index - 1));
  return day === undefined ? dateAndClock(time) : day + clock(time);
}

/** @param {number} length */
export function duration(length) {
  const minutes = Math.round(length / MINUTE);
  const [hours, rest] = [Math.floor(minutes / 60), minutes % 60];
  if (hours === 0) return `${rest} minutes`;
  return rest ? `${hours} h ${rest} min` : `${hours} ${hours === 1 ? "hour" : "hours"}`;
}
