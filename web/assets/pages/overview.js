import { priceLane, slotSteps, timeline } from "../charts/timeline.js";
import { get } from "../lib/api.js";
import { chosenPeriod, dayPicker } from "../lib/days.js";
import { h } from "../lib/dom.js";
import { capitalised, greatest, money, number, place, quantity, sum } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { lastRound, periodQuery, pricesOf, roundButtons } from "../lib/market.js";
import { href } from "../lib/route.js";
import { HOUR, SLOT, when } from "../lib/time.js";
import { card, heading, linkButton, note, tiles } from "../lib/widgets.js";

const MOST_ALERTS = 20;

/** @param {import("../lib/route.js").View} view */
export async function overview(view) {
  const period = chosenPeriod(view);
  /** @type {[{slots: Api.LoadSlot[]}, Api.Prices, Api.Round | undefined, {alerts: Api.Alert[]} & Api.Paged]} */
  const [{ slots }, prices, round, alerts] = await Promise.all([
    get("/market/load", periodQuery(period)),
    pricesOf(period),
    lastRound(),
    get("/market/alerts", { limit: MOST_ALERTS }),
  ]);
  const picture = timeline("Price and load", period, [priceLane(prices), loadLane(slots)]);
  return [
    heading("Overview", "Devices that can wait run when power is cheap and the grid has room.", roundButtons()),
    round ? figures(round, slots, prices) : firstSteps(prices.prices.length > 0),
    card("Price and load", picture, dayPicker(period)),
    card("Alerts", alertList(alerts, round, view.now)),
  ];
}

/**
 * @param {Api.LoadSlot[]} slots
 * @returns {import("../charts/timeline.js").Lane}
 */
function loadLane(slots) {
  const exportLimit = slotSteps(slots, ({ exportLimitKw }) => (exportLimitKw === null ? null : -exportLimitKw));
  const series = [
    { name: "Planned", style: "planned", isArea: true, steps: slotSteps(slots, (slot) => slot.plannedKw) },
    { name: "Unmanaged", style: "unmanaged", steps: slotSteps(slots, (slot) => slot.unmanagedKw) },
    { name: "Metered", style: "metered", steps: slotSteps(slots, (slot) => slot.meteredKw) },
    { name: "Limit", style: "limit", isLimit: true, steps: slotSteps(slots, (slot) => slot.importLimitKw) },
    { name: "Export limit", style: "limit", isLimit: true, steps: exportLimit },
  ];
  return { title: "Load", unit: "kW", height: 260, series };
}

/**
 * @param {Api.Round} round
 * @param {Api.LoadSlot[]} slots
 * @param {Api.Prices} prices
 */
function figures({ offers, firm, waiting, missedSaving }, slots, { prices, currency }) {
  const known = new Map(prices.map(({ start, price }) => [start, price]));
  const megawattHours = (/** @type {number} */ kw) => (kw / 1000) * (SLOT / HOUR);
  const saving = sum(
    slots.map((slot) => megawattHours(slot.unmanagedKw - slot.plannedKw) * (known.get(slot.start) ?? 0)),
  );
  const unmanagedPeak = quantity(greatest(slots.map((slot) => slot.unmanagedKw)), "kW");
  // Rounded down, since it is a promise.
  const proved = Math.max(0, Math.floor((1 - missedSaving) * 1000 + 1e-6) / 10);
  return tiles(
    ["Saving", money(saving, currency), "in the hours shown, by waiting"],
    ["Peak", quantity(greatest(slots.map((slot) => slot.plannedKw)), "kW"), `against ${unmanagedPeak} unmanaged`],
    ["Last round, proved", `${number(proved)}%`, "of the best possible saving"],
    ["Live offers", number(offers + firm + waiting), `${number(offers + waiting)} of them still open`],
  );
}

/** @param {boolean} hasPrices */
function firstSteps(hasPrices) {
  const steps = [
    [
      hasPrices ? "Prices are in" : "Give the market prices",
      "Drop in a file from your exchange or supplier.",
      "Add prices",
      href("market"),
    ],
    ["Enroll a home", "It gets a link for its phone, and adds its devices there.", "Enroll", href("systems")],
    [
      "Make an offer",
      "A flex-offer says what a device needs, and how long it can wait.",
      "Go to offers",
      href("offers"),
    ],
  ];
  const items = steps.map(([title, advice, verb, address]) =>
    h("li", {}, h("b", {}, title), note(advice), linkButton(verb, address)),
  );
  return card("Nothing has been planned yet", h("ol", { class: "steps" }, items));
}

/**
 * @param {{alerts: Api.Alert[]} & Api.Paged} holding
 * @param {Api.Round | undefined} round
 * @param {number} now
 */
function alertList({ alerts, next }, round, now) {
  const item = (/** @type {string} */ title, /** @type {import("../lib/dom.js").Child} */ detail) =>
    h("li", { class: "bad" }, icon("alert"), h("p", {}, h("b", {}, title), " ", detail));
  const items = alerts.map(({ rule, owner, device, location, began, detail }) => {
    const subject = [rule, owner, device, location === undefined ? "" : place(location)].filter(Boolean).join(" · ");
    return item(subject, `${capitalised(detail)}. Since ${when(began, now)}.`);
  });
  const overloads = round?.overloads.filter(({ start }) => Date.parse(start) >= now) ?? [];
  if (overloads.length) {
    const excess = quantity(sum(overloads.map(({ kwh }) => kwh)), "kWh");
    const link = h("a", { href: href("grid") }, "See where");
    items.push(item("Overload", [`The plan is ${excess} over a limit, from ${when(overloads[0].start, now)}. `, link]));
  }
  if (round?.unknownLocations.length) {
    const names = round.unknownLocations.slice(0, 5).join(", ");
    items.push(item("Unknown locations", `Offers name places that are not in the grid file, such as ${names}.`));
  }
  const calm = h("li", { class: "good" }, icon("check"), h("p", {}, "Nothing needs attention."));
  return [
    h("ul", { class: "alerts" }, items.length ? items : calm),
    next && note(`These are the oldest ${MOST_ALERTS}.`),
  ];
}
