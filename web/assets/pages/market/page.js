import { curvesChart } from "../../charts/curves.js";
import { priceLane, timeline } from "../../charts/timeline.js";
import { call, get } from "../../lib/api.js";
import { button, filter, SMALL } from "../../lib/controls.js";
import { chosenPeriod, dayPicker } from "../../lib/days.js";
import { h } from "../../lib/dom.js";
import { capitalised, number, priceUnit, quantity, sum } from "../../lib/format.js";
import { pricesOf } from "../../lib/market.js";
import { cursor, hrefWith } from "../../lib/route.js";
import { dateAndClock, inputValue, iso, SLOT, slotOf, when, withZone } from "../../lib/time.js";
import { badge, card, empty, facts, heading, pager, table, tabs } from "../../lib/widgets.js";
import { statements } from "./statements.js";
import { gridUpload, priceUpload } from "./upload.js";

/** @typedef {import("../../lib/route.js").View} View */

const PAGE_SIZE = 25;
/** @type {Record<string, string>} */
const CAUSES = { change: "A change", position: "Macro offers", meeting: "Traders met", request: "On request" };

/** @param {View} view */
export async function market(view) {
  const clear = async () => `Clearing ${(await call("POST", "/market/clear")).clearing} is done`;
  return [
    heading(
      "Market",
      "One price for each quarter-hour and place, and the bills that follow.",
      button("Clear now", clear),
    ),
    await tabs("market", view, {
      prices: ["Prices", prices],
      curves: ["Supply and demand", curves],
      clearings: ["Clearings", clearings],
      statements: ["Statements", statements],
    }),
  ];
}

/** @param {View} view */
async function prices(view) {
  const period = chosenPeriod(view);
  /** @type {[Api.Prices, Api.PriceSource]} */
  const [known, source] = await Promise.all([pricesOf(period), get("/market/prices/source")]);
  const picture = known.prices.length
    ? timeline("Prices", period, [priceLane(known, 220)])
    : empty("market", "No prices for this time", "Add a price file below. Offers wait until there are prices.");
  const time = (/** @type {string | null | undefined} */ at) => (at ? when(at, view.now) : "–");
  const fetching = source.source && [
    facts(
      ["Fetched from", source.source],
      ["Last success", time(source.lastSuccess)],
      ["Next try", time(source.nextTry)],
    ),
    source.lastError && h("p", { class: "error" }, capitalised(source.lastError)),
  ];
  return [
    card("Outside prices", [picture, fetching], dayPicker(period)),
    h("div", { class: "pair" }, card("Add prices", priceUpload(view.now)), card("Replace the grid", gridUpload())),
  ];
}

/** @param {View} view */
async function curves({ query, now }) {
  const [chosen, location] = [Date.parse(query.get("start") ?? ""), query.get("location")];
  const start = Number.isNaN(chosen) ? slotOf(now) + 2 * SLOT : slotOf(chosen);
  /** @type {[Api.Locations, Api.Prices]} */
  const [{ locations }, { currency }] = await Promise.all([
    get("/market/load/locations", { search: location, limit: PAGE_SIZE, to: iso(slotOf(now) + 8 * SLOT) }),
    pricesOf(),
  ]);
  const place = (locations.find(({ name }) => name === (location ?? "")) ?? locations[0])?.name;
  const step = (/** @type {number} */ slots, /** @type {string} */ sign, /** @type {string} */ label) =>
    h("a", { class: "button", href: hrefWith({ start: iso(start + slots * SLOT) }), "aria-label": label }, sign);
  const controls = [
    step(-1, "‹", "The slot before"),
    filter("Slot", "start", inputValue(start), "datetime-local"),
    step(1, "›", "The slot after"),
    filter("Location", "location", location),
  ];
  if (place === undefined)
    return card("One slot", empty("grid", "No location matches", "Try a shorter name."), controls);
  /** @type {Api.Curves} */
  const slot = await get("/market/curves", { start: iso(start), location: place });
  const unit = priceUnit(currency);
  const figures = facts(
    [place || "Whole grid", withZone(start)],
    ["Local price", quantity(slot.price, unit)],
    [slot.estimated ? "Outside price, estimated" : "Outside price", quantity(slot.outsidePrice, unit)],
    ["Base load and offers", quantity(slot.fixed, "kWh")],
    ["Bought", quantity(sum(slot.demand.map(({ accepted }) => accepted)), "kWh")],
    ["Sold", quantity(sum(slot.supply.map(({ accepted }) => accepted)), "kWh")],
  );
  const advice =
    "Generators and traders bid with POST /market/bids. Until then, the outside grid buys and sells it all.";
  const hasBids = slot.supply.length + slot.demand.length > 0;
  const picture = hasBids ? curvesChart(slot, unit) : empty("market", "Nobody has bid for this slot", advice);
  return card("One slot", [figures, picture], controls);
}

/** @param {View} view */
async function clearings({ query }) {
  /** @type {{clearings: Api.Clearing[]} & Api.Paged} */
  const page = await get("/market/clearings", { order: "newest", limit: PAGE_SIZE, after: cursor(query) });
  const replay = async (/** @type {number} */ number) => {
    const { same } = await call("POST", `/market/clearings/${number}/replay`);
    return `Cleared again from its stored inputs, clearing ${number} gives ${same ? "the same" : "another"} result`;
  };
  const list = table("Clearings", page.clearings, ({ clearing }) => clearing, [
    ["Number", ({ clearing }) => clearing],
    ["Time", ({ time }) => dateAndClock(time)],
    ["Cause", ({ cause }) => CAUSES[cause], "wide"],
    ["Macro offers", ({ macroOffers }) => number(macroOffers), "number wide"],
    ["Bids", ({ plainBids }) => number(plainBids), "number wide"],
    ["Bought", ({ bought }) => quantity(bought, "kWh"), "number wide"],
    ["Sold", ({ sold }) => quantity(sold, "kWh"), "number wide"],
    ["Overload", ({ overload }) => (overload ? badge(quantity(overload, "kWh"), "bad") : "–"), "number"],
    ["Check", ({ clearing }) => button("Replay", () => replay(clearing), SMALL), "number"],
  ]);
  const nothing = empty(
    "market",
    "Nothing has been cleared yet",
    "The market clears once it has prices, and offers or bids.",
  );
  return card("Newest first", [page.clearings.length ? list : nothing, pager(query, page.next)]);
}
