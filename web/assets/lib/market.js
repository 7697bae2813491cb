// What several pages ask of the market and the aggregator.

import { call, get } from "./api.js";
import { button, PRIMARY } from "./controls.js";
import { count } from "./format.js";
import { iso } from "./time.js";

/** @param {{from: number, to: number}} period */
export const periodQuery = ({ from, to }) => ({ from: iso(from), to: iso(to) });

/**
 * The outside prices. Those of an empty period still name the currency.
 * @param {{from: number, to: number}} period
 * @returns {Promise<Api.Prices>}
 */
export const pricesOf = (period = { from: 0, to: 0 }) => get("/market/prices", periodQuery(period));

/**
 * The last round that had anything to plan.
 * @returns {Promise<Api.Round | undefined>}
 */
export async function lastRound() {
  return (await get("/aggregator/rounds", { order: "newest", limit: 1 })).rounds[0];
}

export function roundButtons() {
  const aggregate = async () => {
    const { offers, macroOffers } = await call("POST", "/aggregator/aggregate");
    return `Merged ${count(offers, "offer")} into ${count(macroOffers, "macro offer")}`;
  };
  const schedule = async () => {
    const { offers, waiting } = await call("POST", "/aggregator/schedule");
    return `Scheduled ${count(offers, "offer")}${waiting ? `. Waiting for prices: ${waiting}` : ""}`;
  };
  return [button("Aggregate now", aggregate), button("Schedule now", schedule, PRIMARY)];
}
