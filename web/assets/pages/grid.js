import { byLoad, byPrice, heatMap, limitAt } from "../charts/heat.js";
import { get } from "../lib/api.js";
import { filter } from "../lib/controls.js";
import { h } from "../lib/dom.js";
import { count, greatest, place, priceUnit, quantity, sum } from "../lib/format.js";
import { pricesOf } from "../lib/market.js";
import { cursor, hrefWith } from "../lib/route.js";
import { HOUR, SLOT, when } from "../lib/time.js";
import { badge, card, empty, heading, note, pager, table } from "../lib/widgets.js";
import { gridUpload } from "./market/upload.js";

const PAGE_SIZE = 30;

/** @param {import("../lib/route.js").View} view */
export async function grid({ query, now }) {
  const search = query.get("search");
  /** @type {[Api.Locations, Api.Prices]} */
  const [page, { currency }] = await Promise.all([
    get("/market/load/locations", { search, limit: PAGE_SIZE, after: cursor(query) }),
    pricesOf(),
  ]);
  const [unit, showsPrices] = [priceUnit(currency), query.has("prices")];
  const choice = (/** @type {string} */ label, /** @type {boolean} */ prices) => {
    const address = hrefWith({ prices: prices ? "1" : "", after: query.getAll("after") });
    return h("a", { class: "button", href: address, "aria-current": prices === showsPrices && "true" }, label);
  };
  const controls = [choice("Load", false), choice("Congestion price", true), filter("Search", "search", search)];
  const isUnset = page.count === 1 && page.locations[0]?.importLimitKw.every((limit) => limit === null);
  const map = page.locations.length
    ? heatMap(page, showsPrices ? byPrice(page.locations, unit) : byLoad(), unit)
    : empty("grid", "No location matches", "Try a shorter search.");
  const state = page.overloaded ? badge(`${page.overloaded} overloaded`, "bad") : badge("No overloads", "good");
  const explanation = note(
    "The tightest come first. Where a limit is full, a congestion price keeps further load away.",
  );
  return [
    heading("Grid", [state, ` among ${count(page.count, "location")}, in the next 24 hours.`]),
    isUnset
      ? card("Limits", empty("grid", "The grid has no limits yet", "Add a grid file below, and plans will keep to it."))
      : card("Locations by time", [map, explanation, pager(query, page.next)], controls),
    pressure(page, unit, now),
    card("Replace the grid", gridUpload()),
  ];
}

/**
 * The locations of this page whose limits matter.
 * @param {Api.Locations} page
 * @param {string} unit
 * @param {number} now
 */
function pressure({ start, locations }, unit, now) {
  const rows = locations.flatMap((at) => {
    const overloadFrom = at.overloadKw.findIndex((kw) => kw > 0);
    const first = overloadFrom >= 0 ? overloadFrom : at.congestionPrice.findIndex((price) => Math.abs(price) >= 0.005);
    return first >= 0 ? [{ at, first, overload: sum(at.overloadKw) * (SLOT / HOUR) }] : [];
  });
  const strongest = (/** @type {number[]} */ prices) => {
    const size = greatest(prices.map(Math.abs));
    return prices.find((price) => Math.abs(price) === size);
  };
  const list = table("Congestion and overloads", rows, ({ at }) => at.name, [
    ["Location", ({ at }) => place(at.name)],
    ["From", ({ first }) => when(Date.parse(start) + first * SLOT, now)],
    ["Planned", ({ at, first }) => quantity(at.plannedKw[first], "kW"), "number wide"],
    ["Limit", ({ at, first }) => quantity(limitAt(at, first), "kW"), "number wide"],
    ["Congestion price, at most", ({ at }) => quantity(strongest(at.congestionPrice), unit), "number"],
    ["Overload", ({ overload }) => (overload ? badge(quantity(overload, "kWh"), "bad") : "–"), "number"],
  ]);
  return rows.length > 0 && card("Congestion and overloads", list);
}
