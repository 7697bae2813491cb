// What a device will do next, and why. A time is called the cheapest only where the prices bear that out.

import { lengthOf, powerSteps } from "../../charts/band.js";
import { capitalised, least, number, quantity, sum } from "../../lib/format.js";
import { duration, HOUR, SLOT, slotOf, when } from "../../lib/time.js";

/** @typedef {(time: number) => number} PriceAt NaN where there is no price. */

/** The planner proves its plans to within far less than this share of their cost. */
const AS_CHEAP = 0.01;
const BY_THE_GRID = "planned around prices and the room on the grid";

/**
 * @param {number} cost
 * @param {number} best
 */
const isAsCheap = (cost, best) => cost <= best + AS_CHEAP * Math.abs(best) + 1e-9;

/**
 * @param {import("../../charts/timeline.js").Step[]} steps
 * @param {PriceAt} priceAt
 */
const costOf = (steps, priceAt) =>
  sum(steps.map(({ from, to, value }) => (value * priceAt(from) * (to - from)) / HOUR));

/**
 * Whether no start that is still possible would cost less.
 * @param {Api.Outline} outline
 * @param {Api.Schedule} schedule
 * @param {PriceAt} priceAt
 * @param {number} now
 */
function isCheapestStart(outline, schedule, priceAt, now) {
  const [steps, start] = [powerSteps(outline, schedule), Date.parse(schedule.start)];
  const costs = [];
  const first = Math.max(Date.parse(outline.firstStart), Math.min(start, slotOf(now) + SLOT));
  for (let other = first; other <= Date.parse(outline.lastStart); other += SLOT) {
    costs.push(costOf(steps, (time) => priceAt(time - start + other)));
  }
  return isAsCheap(costOf(steps, priceAt), least(costs));
}

/**
 * Whether what is still to be charged lies in the cheapest of the slots that are left.
 * @param {Api.Outline} outline
 * @param {Api.Schedule} schedule
 * @param {PriceAt} priceAt
 * @param {number} now
 */
function isCheapestCharge(outline, schedule, priceAt, now) {
  const isLeft = (/** @type {{from: number}} */ { from }) => from > now;
  const planned = powerSteps(outline, schedule).filter(isLeft);
  const room = powerSteps(outline, { ...schedule, energy: outline.upper }).filter(isLeft);
  let needed = sum(planned.map(({ value }) => value));
  const best = room
    .toSorted((one, other) => priceAt(one.from) - priceAt(other.from))
    .map((step) => {
      const value = Math.min(step.value, needed);
      needed -= value;
      return { ...step, value };
    });
  return isAsCheap(costOf(planned, priceAt), costOf(best, priceAt));
}

/**
 * @param {Api.Device} device
 * @param {Api.Outline} outline
 * @param {Api.Schedule} schedule
 * @param {PriceAt} priceAt
 * @param {string} deadline
 * @param {number} now
 */
function reason({ kind, minC = 0, maxC = 0 }, outline, schedule, priceAt, deadline, now) {
  switch (kind) {
    case "appliance":
      return isCheapestStart(outline, schedule, priceAt, now)
        ? `the cheapest ${duration(lengthOf(outline)).replace(/^1 hour$/, "hour")} before ${deadline}`
        : `${BY_THE_GRID}, and done by ${deadline}`;
    case "ev": {
      const left = powerSteps(outline, schedule).filter(({ to }) => to > now);
      const energy = quantity(
        costOf(left, () => 1),
        "kWh",
      );
      return isCheapestCharge(outline, schedule, priceAt, now)
        ? `${energy} in the cheapest hours before ${deadline}`
        : `${energy} by ${deadline}, ${BY_THE_GRID}`;
    }
    case "battery":
      return "it charges while power is cheap, and gives that back when it is dear";
    case "solar":
      return "it produces all that it can, unless the price is negative or the grid is full";
    default:
      return `it heats ahead while power is cheap, and stays between ${number(minC)} and ${quantity(maxC, "°C")}`;
  }
}

/**
 * @param {Api.Device} device
 * @param {number} now
 */
function doing({ kind, setpoint: { powerKw }, status, offer }, now) {
  if (status.online === false) return "Offline";
  if (powerKw > 0 && kind === "appliance") return "Running";
  if (powerKw > 0)
    return `${kind === "ev" || kind === "battery" ? "Charging" : "Heating"} at ${quantity(powerKw, "kW")}`;
  if (powerKw < 0) return `${kind === "solar" ? "Producing" : "Giving"} ${quantity(-powerKw, "kW")}`;
  // Until then, its schedule is only what it would do if none came.
  if (offer && offer.state !== "assigned") return "Finding the best time";
  if (offer?.nextStart) return `Starts ${when(offer.nextStart, now).replace(/(^| )(\d\d:)/, "$1at $2")}`;
  if (kind === "ev" && status.pluggedIn === false) return "Not plugged in";
  return offer ? "Resting" : "Nothing planned";
}

/**
 * @param {Api.Device} device
 * @param {Api.Outline | null} outline
 * @param {Api.Prices} prices
 * @param {number} now
 * @returns {{headline: string, why: string}}
 */
export function explainPlan(device, outline, { prices }, now) {
  const [headline, { offer }] = [doing(device, now), device];
  if (!offer) return { headline, why: "" };
  const deadline = when(offer.deadline, now);
  if (offer.stateReason) return { headline, why: `${capitalised(offer.stateReason)}.` };
  if (offer.hurried || (device.kind === "appliance" && outline && outline.firstStart === outline.lastStart)) {
    return { headline, why: "It runs without waiting for a cheaper time." };
  }
  const isAhead = (/** @type {number} */ slot) => now <= slot && slot < Date.parse(offer.deadline);
  const ahead = prices.filter(({ start }) => isAhead(Date.parse(start)));
  if (offer.state !== "assigned" || !outline?.schedule) {
    const wait = ahead.every(({ estimated }) => estimated) ? "It waits for the prices of that time. " : "";
    return {
      headline,
      why: wait + (["appliance", "ev"].includes(device.kind) ? `It will be done by ${deadline}.` : ""),
    };
  }
  const known = new Map(prices.map(({ start, price }) => [Date.parse(start), price]));
  const why = reason(device, outline, outline.schedule, (time) => known.get(slotOf(time)) ?? NaN, deadline, now);
  const isGuess = ahead.some(({ estimated }) => estimated);
  return { headline, why: `${capitalised(why)}.${isGuess ? " Some of the prices are still estimates." : ""}` };
}
