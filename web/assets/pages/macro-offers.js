import { bandChart, periodAround, thumbnailLegend } from "../charts/band.js";
import { get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, money, number, place } from "../lib/format.js";
import { lastRound, pricesOf, roundButtons } from "../lib/market.js";
import { cursor, href } from "../lib/route.js";
import { when } from "../lib/time.js";
import { card, empty, heading, pager, table, tiles } from "../lib/widgets.js";
import { terms } from "./offers/one.js";
import { outlineColumns } from "./offers/page.js";

const PAGE_SIZE = 25;
const MEMBERS_PER_PAGE = 120;

/** @param {import("../lib/route.js").View} view */
export async function macroOffers(view) {
  if (view.parts.length) return oneMacroOffer(view);
  const { query, now } = view;
  /** @type {[{flexOffer: Api.MacroOffer[]} & Api.Paged, Api.Round | undefined, Api.Prices]} */
  const [{ flexOffer, next }, round, { currency }] = await Promise.all([
    get("/aggregator/aggfos", { outline: true, limit: PAGE_SIZE, after: cursor(query) }),
    lastRound(),
    pricesOf(),
  ]);
  const rows = table("Macro offers", flexOffer, ({ id }) => id, [
    ["Macro offer", ({ id }) => h("a", { href: href("macro-offers", id) }, id)],
    ["Location", (offer) => place(offer.locationID), "wide"],
    ["Members", (offer) => number(offer.members), "number"],
    ...outlineColumns(now),
  ]);
  const nothing = empty("macro-offers", "No macro offers", "Each round makes them of the offers that are still open.");
  return [
    heading("Macro offers", "Many offers, merged into a few that the market can clear quickly.", roundButtons()),
    round && cost(round, currency, now),
    card("The latest", [flexOffer.length ? [thumbnailLegend(), rows] : nothing, pager(query, next)]),
  ];
}

/**
 * @param {Api.Round} round
 * @param {string | null | undefined} currency
 * @param {number} now
 */
function cost({ offers, macroOffers, saving, directSaving, time }, currency, now) {
  const lost = Math.max(0, directSaving - saving);
  const share =
    directSaving > 0 ? `${number((100 * lost) / directSaving)}% of the saving` : "there was nothing to save";
  return tiles(
    ["Merged", `${number(offers)} → ${number(macroOffers)}`, `in the last round, ${when(time, now)}`],
    ["Saving without merging", money(directSaving, currency), "had each offer been planned by itself"],
    ["Saving", money(saving, currency), "of the schedules that the devices got"],
    ["Cost of merging", money(lost, currency), share],
  );
}

/** @param {import("../lib/route.js").View} view */
async function oneMacroOffer({ parts: [id], query, now }) {
  const first = Number(cursor(query)) || 0;
  /** @type {[Api.MacroOffer, {members: {owner: string, id: string}[]}]} */
  const [{ outline, locationID }, { members }] = await Promise.all([
    get(path`/aggregator/aggfos/${id}`, { outline: true }),
    get(path`/aggregator/aggfos/${id}`),
  ]);
  const prices = await pricesOf(periodAround(outline));
  const links = members
    .slice(first, first + MEMBERS_PER_PAGE)
    .map(({ owner, id }) => h("li", {}, h("a", { href: href("offers", owner, id) }, id), h("span", {}, owner)));
  const next = first + MEMBERS_PER_PAGE < members.length ? `${first + MEMBERS_PER_PAGE}` : null;
  return [
    heading(id, `${count(members.length, "offer")} · ${place(locationID)}. Each round merges them anew.`),
    card("Window and schedule", [terms(outline, now), bandChart("The macro offer", outline, prices, now, true)]),
    card("Members", [h("ul", { class: "members" }, links), pager(query, next)]),
  ];
}
