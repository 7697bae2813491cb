// One offer: its picture and its history.

import { bandChart, lengthOf, periodAround, windowOf } from "../../charts/band.js";
import { get, path } from "../../lib/api.js";
import { button } from "../../lib/controls.js";
import { h } from "../../lib/dom.js";
import { capitalised, place, quantity, sum } from "../../lib/format.js";
import { pricesOf } from "../../lib/market.js";
import { href } from "../../lib/route.js";
import { dateAndClock, duration, SLOT, when } from "../../lib/time.js";
import { card, facts, heading, note } from "../../lib/widgets.js";
import { editOffer, keeperOf, withdrawOffer } from "./forms.js";
import { stateBadge } from "./state.js";

/** @param {import("../../lib/route.js").View} view */
export async function oneOffer({ parts: [owner, id], now }) {
  /** @type {[Api.Offer, {start: string, energy: number}[]]} */
  const [offer, elapsed] = await Promise.all([
    get(path`/aggregator/flexoffers/${id}`, { owner, outline: true }),
    get(path`/aggregator/flexoffers/${id}/elapsed`, { owner }),
  ]);
  const { outline } = offer;
  const [prices, round] = await Promise.all([
    pricesOf(outline ? periodAround(outline) : undefined),
    offer.round ? get("/aggregator/rounds", { after: offer.round - 1, limit: 1 }) : undefined,
  ]);
  const actions = keeperOf(offer)
    ? [button("Edit", () => editOffer(offer)), button("Withdraw", () => withdrawOffer(offer))]
    : note("The home's own agent runs it, so it is changed there.");
  const subtitle = [
    stateBadge(offer, now),
    " from ",
    h("a", { href: href("home", owner) }, owner),
    ` · ${place(offer.locationID)}`,
  ];
  return [
    heading(id, subtitle, offer.live && actions),
    offer.stateReason && h("p", { class: "card" }, `${capitalised(offer.stateReason)}.`),
    outline && card("Window and schedule", [terms(outline, now), bandChart("The offer", outline, prices, now)]),
    card("History", history(offer, elapsed, round?.rounds[0], now)),
  ];
}

/**
 * @param {Api.Outline} outline
 * @param {number} now
 */
export function terms(outline, now) {
  const { from, to } = windowOf(outline);
  const wait = Date.parse(outline.lastStart) - from;
  return facts(
    ["Not before", when(from, now)],
    ["Done by", when(to, now)],
    wait ? ["Its start can wait", duration(wait)] : ["It can vary its power for", duration(to - from)],
    ["Scheduled", quantity(outline.schedule && sum(outline.schedule.energy), "kWh")],
  );
}

/**
 * @param {Api.Offer} offer
 * @param {{start: string, energy: number}[]} elapsed
 * @param {Api.Round | undefined} round
 * @param {number} now
 */
function history({ outline, received, state, stateReason, round: number }, elapsed, round, now) {
  /** @type {Array<[time: number | undefined, text: string]>} */
  const events = [];
  if (elapsed.length) {
    const energy = quantity(sum(elapsed.map((slot) => slot.energy)), "kWh");
    const end = when(Date.parse(elapsed[elapsed.length - 1].start) + SLOT, now);
    events.push([Date.parse(elapsed[0].start), `Earlier versions of the offer were scheduled ${energy}, up to ${end}`]);
  }
  if (received) events.push([Date.parse(received), elapsed.length ? "Offered again" : "Offered"]);
  if (outline?.schedule) {
    const start = Date.parse(outline.schedule.start);
    const planned = round?.round === number ? Date.parse(round.time) : undefined;
    events.push(
      [planned, number ? `Given this schedule by round ${number}` : "Its device chose the schedule itself"],
      [start, "The schedule begins"],
      [start + lengthOf(outline), "The schedule ends"],
    );
  } else {
    events.push([undefined, capitalised(stateReason ?? (state === "accepted" ? "waiting for a round" : state))]);
  }
  const item = (/** @type {[number | undefined, string]} */ [time, text]) =>
    h("li", { class: (time ?? now) > now && "coming" }, h("time", {}, time && dateAndClock(time)), text);
  return h("ol", { class: "history" }, events.map(item));
}
