import { thumbnail, thumbnailLegend, windowOf } from "../../charts/band.js";
import { get } from "../../lib/api.js";
import { button, filter, select } from "../../lib/controls.js";
import { h } from "../../lib/dom.js";
import { place, quantity, sum } from "../../lib/format.js";
import { roundButtons } from "../../lib/market.js";
import { choose, cursor, href } from "../../lib/route.js";
import { when } from "../../lib/time.js";
import { card, empty, heading, note, pager, table } from "../../lib/widgets.js";
import { createOffer } from "./forms.js";
import { oneOffer } from "./one.js";
import { STATES, stateBadge } from "./state.js";

const PAGE_SIZE = 25;

/** @param {import("../../lib/route.js").View} view */
export async function offers(view) {
  if (view.parts.length > 1) return oneOffer(view);
  const { query, now } = view;
  const [search, state] = [query.get("search"), query.get("state")];
  const choice = { search, state, after: cursor(query), order: "newest", limit: PAGE_SIZE, outline: true };
  /** @type {{flexOffer: Api.Offer[]} & Api.Paged} */
  const { flexOffer, next } = await get("/aggregator/flexoffers", choice);
  const create = button("New offer", () => createOffer(view));
  const onchange = (/** @type {{target: HTMLSelectElement}} */ event) => choose({ state: event.target.value });
  const filters = [
    filter("Search id, owner or location", "search", search),
    select([["", "Any state"], ...Object.entries(STATES)], state ?? "", { "aria-label": "State", onchange }),
  ];
  const nothing =
    search || state
      ? empty("offers", "No offer matches", "Try a shorter search, or another state.")
      : empty("offers", "No offers yet", "Homes' devices make them by themselves. To try one out, choose New offer.");
  const list = flexOffer.length ? [thumbnailLegend(), offerTable(flexOffer, now)] : nothing;
  return [
    heading("Offers", "Each says what a device needs, and how long it can wait.", create, roundButtons()),
    card("Newest first", [list, pager(query, next)], filters),
  ];
}

/**
 * The columns that draw an offer or a macro offer.
 * @param {number} now
 * @returns {import("../../lib/widgets.js").Column<{outline: Api.Outline | null}>[]}
 */
export function outlineColumns(now) {
  const picture = (/** @type {Api.Outline} */ outline) => {
    const ends = Object.values(windowOf(outline)).map((time) => h("span", {}, when(time, now)));
    return [thumbnail(outline, now), h("p", { class: "ends" }, ends)];
  };
  return [
    ["Window and schedule", ({ outline }) => outline && picture(outline), "picture"],
    ["Energy", ({ outline }) => quantity(outline?.schedule && sum(outline.schedule.energy), "kWh"), "number wide"],
  ];
}

/**
 * @param {Api.Offer[]} rows
 * @param {number} now
 */
function offerTable(rows, now) {
  const link = (/** @type {Api.Offer} */ { owner, id }) => h("a", { href: href("offers", owner, id) }, id);
  return table("Offers", rows, ({ owner, id }) => `${owner} ${id}`, [
    ["Offer", (offer) => [link(offer), note(offer.owner)]],
    ["Location", (offer) => place(offer.locationID), "wide"],
    ["State", (offer) => stateBadge(offer, now)],
    ...outlineColumns(now),
  ]);
}
