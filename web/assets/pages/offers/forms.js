// Creating, editing and withdrawing an offer.

import { windowOf } from "../../charts/band.js";
import { call, get, path } from "../../lib/api.js";
import { ask, confirm, field, kindsOf, labelled, numberField, timeField } from "../../lib/controls.js";
import { h } from "../../lib/dom.js";
import { href } from "../../lib/route.js";
import { DAY, HOUR, inputValue, iso, MINUTE, SLOT, slotOf } from "../../lib/time.js";

/** @typedef {import("../../lib/controls.js").Values} Values */

/** The aggregator takes no longer offer, and the slices of one would take a while to make. */
const LONGEST = 31 * DAY;
/** What the aggregator has added to an offer as it was sent. */
const ADDED = ["owner", "state", "stateReason", "der", "flexOfferSchedule"];

/**
 * A field that was left alone keeps its time, which matters in the hour that the clocks show twice.
 * @param {string} typed
 * @param {number | string} before
 */
const timeTyped = (typed, before) => iso(typed === inputValue(before) ? before : typed);

/** @param {string} text */
const jsonField = (text) => labelled("JSON", h("textarea", { name: "json", rows: 10, spellcheck: "false" }, text));

/**
 * @param {number} length
 * @param {(hours: number) => {lower: number, upper: number}} bounds Of a slice that runs for so long.
 */
function slices(length, bounds) {
  if (!(length > 0 && length <= LONGEST)) throw new Error("An offer must end after it begins, within 31 days");
  return Array.from({ length: Math.ceil(length / SLOT) }, (_, index) => ({
    energyConstraintList: [bounds(Math.min(SLOT, length - index * SLOT) / HOUR)],
  }));
}

/**
 * @param {number} now
 * @returns {Record<string, {label: string, fields: () => import("../../lib/dom.js").Child, offer: (values: Values) => object}>}
 */
function kinds(now) {
  const window = () => [
    timeField("Not before", "from", slotOf(now) + 2 * SLOT),
    timeField("Done by", "to", slotOf(now) + 12 * HOUR),
  ];
  return {
    appliance: {
      label: "An appliance, which runs without a break",
      fields: () => [numberField("Power, kW", "kw", 2), numberField("Minutes", "minutes", 90), window()],
      offer({ kw, minutes, from, to }) {
        const profile = slices(+minutes * MINUTE, (hours) => ({ lower: +kw * hours, upper: +kw * hours }));
        const lastStart = Date.parse(to) - profile.length * SLOT;
        if (lastStart < Date.parse(from)) throw new Error("It cannot be done by then");
        return { startAfterTime: iso(from), startBeforeTime: iso(lastStart), flexOfferProfileConstraints: profile };
      },
    },
    charging: {
      label: "A car, which can pause and charge slowly",
      fields: () => [numberField("Most power, kW", "kw", 11), numberField("Energy, kWh", "kwh", 20), window()],
      offer({ kw, kwh, from, to }) {
        const start = -slotOf(-Date.parse(from));
        const profile = slices(slotOf(Date.parse(to)) - start, (hours) => ({ lower: 0, upper: +kw * hours }));
        return {
          startAfterTime: iso(start),
          startBeforeTime: iso(start),
          flexOfferProfileConstraints: profile,
          totalEnergyConstraint: { lower: +kwh, upper: +kwh },
        };
      },
    },
    json: { label: "Any flex-offer, as JSON", fields: () => jsonField(""), offer: ({ json }) => JSON.parse(json) },
  };
}

/**
 * Throws the reason if the offer is rejected.
 * @param {string} keeper
 * @param {string} owner
 * @param {object} offer
 * @returns {Promise<{id: string, state: string}>}
 */
async function send(keeper, owner, offer) {
  const [answer] = (await call("POST", path`/${keeper}/flexoffers`, { owner }, offer)).flexOffer;
  if (!answer || answer.state === "rejected") throw new Error(answer?.stateReason ?? "That holds no offer");
  return answer;
}

/** @param {import("../../lib/route.js").View} view */
export function createOffer({ now, session }) {
  const all = kinds(now);
  const fields = [field("Owner", "owner", { value: session.name }), kindsOf("Kind", all)];
  ask("New offer", fields, "Send", async (values) => {
    const owner = values.owner.trim().toLowerCase();
    const { id } = await send("aggregator", owner, all[values.kind].offer(values));
    location.assign(href("offers", owner, id));
    return "The offer is accepted, and gets its schedule in the next round";
  });
}

/**
 * The service at which an offer is changed. There is none here for one that a home's own agent runs.
 * @param {Api.Offer} offer
 */
export function keeperOf({ agent }) {
  return agent === null ? "aggregator" : agent.includes("@") ? null : agent.split(".")[0];
}

/** @param {Api.Offer} offer */
export async function editOffer(offer) {
  const [{ id, owner, der, outline }, keeper] = [offer, keeperOf(offer) ?? ""];
  const title = `Edit ${id}`;
  if (der && outline) {
    // The agent has the window to the minute, but tells only that of a device's current offer.
    /** @type {Api.Device} */
    const { offer: own } = await get(path`/${keeper}/ders/${der}`, { owner });
    const { from, to } = own?.id === id && own.opens ? { from: own.opens, to: own.deadline } : windowOf(outline);
    return ask(title, [timeField("Not before", "from", from), timeField("Done by", "to", to)], "Save", (values) => {
      const [start, end] = [timeTyped(values.from, from), timeTyped(values.to, to)];
      return call("POST", path`/${keeper}/flexoffers/${id}/${start}/${end}`, { owner });
    });
  }
  const sent = await get(path`/${keeper}/flexoffers/${id}`, { owner });
  // An offer that gives its window in another way is edited as JSON alone.
  const times = Object.entries({ startAfterTime: "Earliest start", startBeforeTime: "Latest start" }).filter(
    ([name]) => typeof sent[name] === "string" && /(Z|[+-]\d\d:\d\d)$/.test(sent[name]),
  );
  const apart = ["id", ...ADDED, ...times.map(([name]) => name)];
  const rest = Object.fromEntries(Object.entries(sent).filter(([name]) => !apart.includes(name)));
  const fields = [
    times.map(([name, label]) => timeField(label, name, sent[name])),
    jsonField(JSON.stringify(rest, null, 1)),
  ];
  ask(title, fields, "Save", async (values) => {
    const window = Object.fromEntries(times.map(([name]) => [name, timeTyped(values[name], sent[name])]));
    const { state } = await send(keeper, owner, { ...JSON.parse(values.json), ...window, id });
    if (state === "canceled") return "An offer without slices is withdrawn";
    return "The offer is changed, and gets a new schedule in the next round";
  });
}

/** @param {Api.Offer} offer */
export function withdrawOffer(offer) {
  const { id, owner } = offer;
  confirm(`Withdraw ${id}?`, "It loses its schedule, and a device that is running it stops.", "Withdraw", () =>
    call("DELETE", path`/${keeperOf(offer) ?? ""}/flexoffers/${id}`, { owner }),
  );
}
