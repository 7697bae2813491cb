import { priceLane, slotSteps, timeline } from "../charts/timeline.js";
import { get } from "../lib/api.js";
import { chosenPeriod, dayPicker } from "../lib/days.js";
import { h } from "../lib/dom.js";
import { capitalised, count, greatest, money, number, place, quantity, sum } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { lastRound, periodQuery, roundButtons } from "../lib/market.js";
import { href } from "../lib/route.js";
import { HOUR, SLOT, when } from "../lib/time.js";
import { card, heading, linkButton, note, tiles } from "../lib/widgets.js";

/** @typedef {{alerts: Api.Alert[]} & Api.Paged} Alerts */
/** @typedef {[title: string, detail: import("../lib/dom.js").Child]} Warning */

const MOST_ALERTS = 20;
const LOCATIONS_NAMED = 3;

/** @param {import("../lib/route.js").View} view */
export async function overview(view) {
  const period = chosenPeriod(view);
  /** @type {[{currency: string | null, slots: Api.LoadSlot[]}, Api.Round | undefined, Api.Counts, Api.Locations, Alerts]} */
  const [{ currency, slots }, round, counts, grid, alerts] = await Promise.all([
    get("/market/load", periodQuery(period)),
    lastRound(),
    get("/aggregator/counts"),
    get("/market/load/locations", { limit: LOCATIONS_NAMED + 1 }),
    get("/market/alerts", { limit: MOST_ALERTS }),
  ]);
  const picture = timeline("Price and load", period, [priceLane({ currency, prices: slots }), loadLane(slots)]);
  const lacksPrices = !period.isDay && slots.every(({ start, estimated }) => estimated || Date.parse(start) < view.now);
  /** @type {Array<Warning | false>} */
  const warnings = [
    grid.overloaded > 0 && overloadWarning(grid),
    lacksPrices &&
      counts.unscheduled > 0 && [
        "No prices",
        [
          `There are none for the coming hours, so ${count(counts.unscheduled, "offer")} cannot be planned. `,
          h("a", { href: href("market") }, "Add prices"),
        ],
      ],
    !!round?.unknownLocations.length && [
      "Unknown locations",
      `The last round had offers at places that are not in the grid file, such as ${round.unknownLocations[0]}.`,
    ],
    ...alerts.alerts.map((alert) => ruleWarning(alert, view.now)),
  ];
  return [
    heading("Overview", "Devices that can wait run when power is cheap and the grid has room.", roundButtons()),
    round ? figures(round, counts, slots, currency) : firstSteps(!lacksPrices),
    card("Price and load", picture, dayPicker(period)),
    card("Alerts", [
      warningList(warnings.filter((warning) => warning !== false)),
      alerts.next && note(`These are the oldest ${MOST_ALERTS}.`),
    ]),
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
 * @param {Api.Counts} counts
 * @param {Api.LoadSlot[]} slots
 * @param {string | null} currency
 */
function figures({ missedSaving }, { live, unscheduled }, slots, currency) {
  const megawattHours = (/** @type {number} */ kw) => (kw / 1000) * (SLOT / HOUR);
  const saving = sum(slots.map((slot) => megawattHours(slot.unmanagedKw - slot.plannedKw) * (slot.price ?? 0)));
  const unmanagedPeak = quantity(greatest(slots.map((slot) => slot.unmanagedKw)), "kW");
  // Rounded down, since it is a promise.
  const proved = Math.max(0, Math.floor((1 - missedSaving) * 1000 + 1e-6) / 10);
  return tiles(
    ["Saving", money(saving, currency), "in the hours shown, by waiting"],
    ["Peak", quantity(greatest(slots.map((slot) => slot.plannedKw)), "kW"), `against ${unmanagedPeak} unmanaged`],
    ["Last round, proved", `${number(proved)}%`, "of the best possible saving"],
    [
      "Live offers",
      number(live),
      unscheduled ? `${number(unscheduled)} without a schedule yet` : "none waits for a schedule",
    ],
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
 * @param {Api.Locations} grid
 * @returns {Warning}
 */
function overloadWarning({ overloaded, locations }) {
  const names = locations.filter(({ overloadKw }) => sum(overloadKw) > 0).map(({ name }) => place(name));
  const more = overloaded > names.length ? ` and ${overloaded - names.length} more` : "";
  const link = h("a", { href: href("grid") }, "See when");
  return ["Overload", [`Within a day, the plan passes a limit at: ${names.join(", ")}${more}. `, link]];
}

/**
 * @param {Api.Alert} alert
 * @param {number} now
 * @returns {Warning}
 */
function ruleWarning({ rule, owner, device, location, began, detail }, now) {
  const subject = [rule, owner, device, location === undefined ? "" : place(location)].filter(Boolean).join(" · ");
  return [subject, `${capitalised(detail)}. Since ${when(began, now)}.`];
}

/** @param {Warning[]} warnings */
function warningList(warnings) {
  const items = warnings.map(([title, detail]) =>
    h("li", {}, icon("alert"), h("p", {}, h("b", {}, title), " ", detail)),
  );
  const calm = h("li", { class: "good" }, icon("check"), h("p", {}, "Nothing needs attention."));
  return h("ul", { class: "alerts" }, items.length ? items : calm);
}
