import { lengthOf, powerSteps } from "../../charts/band.js";
import { capitalised } from "../../lib/format.js";
import { badge } from "../../lib/widgets.js";

/**
 * The states that an aggregator keeps, in plain words.
 * @type {Record<string, string>}
 */
export const STATES = { accepted: "Waiting", assigned: "Scheduled", rejected: "Rejected", canceled: "Withdrawn" };

/**
 * @param {Api.Offer} offer
 * @param {number} now
 */
export function stateBadge({ state, outline }, now) {
  const name = STATES[state] ?? capitalised(state);
  if (state !== "assigned" || !outline?.schedule) {
    return badge(name, state === "rejected" ? "bad" : state === "accepted" ? "warning" : "plain");
  }
  const start = Date.parse(outline.schedule.start);
  const hasDrawn = powerSteps(outline, outline.schedule).some(({ from, value }) => from <= now && value !== 0);
  return now >= start + lengthOf(outline) ? badge("Finished") : badge(hasDrawn ? "Under way" : name, "good");
}
