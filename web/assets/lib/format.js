// Numbers and names for people.

const formats = [0, 1, 2, 3].map((digits) => new Intl.NumberFormat("en-GB", { maximumFractionDigits: digits }));
const short = new Intl.NumberFormat("en-GB", { notation: "compact", maximumSignificantDigits: 3 });
const cents = new Intl.NumberFormat("en-GB", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

/** @param {string} text */
const withTrueMinus = (text) => text.replace(/^-(?=[0.]*$)/, "").replace("-", "−");

/**
 * With about three digits that matter.
 * @param {number} value
 */
export function number(value) {
  const digits = [100, 10, 1, 0].findIndex((least) => Math.abs(value) >= least);
  return withTrueMinus(formats[Math.max(0, digits)].format(value));
}

/** @param {number} value */
export const compact = (value) => withTrueMinus(short.format(value));

/**
 * @param {number | null | undefined} value
 * @param {string} unit
 */
export function quantity(value, unit) {
  return value == null ? "–" : `${number(value)}\u00a0${unit}`;
}

/**
 * @param {number} amount
 * @param {string | null | undefined} currency
 */
export function money(amount, currency) {
  return withTrueMinus(cents.format(amount)) + (currency ? `\u00a0${currency}` : "");
}

/** The ledger counts millionths of the currency. */
export const MILLIONTH = 1e-6;

/** @param {string | null | undefined} currency */
export const priceUnit = (currency, energy = "MWh") => (currency ? `${currency}/${energy}` : `per ${energy}`);

/**
 * @param {number} amount
 * @param {string} noun
 */
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/**
 * Leaves a first word alone that is the name of a file or a field.
 * @param {string} text
 */
export const capitalised = (text) => text.replace(/^\p{Ll}(?=\p{Ll}*(?:[ ,:']|$))/u, (first) => first.toUpperCase());

/** @param {string | undefined} location */
export const place = (location) => location || "Whole grid";

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {number[]} values */
export const greatest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);

/** @param {number[]} values */
export const least = (values) => values.reduce((fewest, value) => Math.min(fewest, value), Infinity);
