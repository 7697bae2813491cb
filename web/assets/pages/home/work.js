// Giving a device work, starting it and calling it off.

import { call, path } from "../../lib/api.js";
import { ask, button, chips, confirm, form, numberField, submitButton, timeField } from "../../lib/controls.js";
import { h } from "../../lib/dom.js";
import { capitalised, quantity } from "../../lib/format.js";
import { HOUR, iso, MINUTE, nextHour, SLOT, slotOf, when } from "../../lib/time.js";
import { note } from "../../lib/widgets.js";
import { nameOf } from "./settings.js";

/** @typedef {import("../../lib/controls.js").Values} Values */

/** When people get up, come home and go to bed. */
const USUAL_HOURS = [7, 17, 22];
const SOON = 3 * HOUR;

/**
 * @param {Api.Device} device
 * @param {Values} wish
 */
async function startNow({ id, owner, status }, wish = {}) {
  await call("POST", path`/agent/ders/${id}/start`, { owner, ...wish });
  return status.pluggedIn === false ? "It starts once it is plugged in" : undefined;
}

/**
 * @param {string} id Of a device, to make a new offer, or of an offer, to change that.
 * @param {number} from
 * @param {number} to
 * @param {Values} query
 */
async function offerWindow(id, from, to, query) {
  if (!(to > from)) throw new Error("That time has passed");
  await call("POST", path`/agent/flexoffers/${id}/${iso(from)}/${iso(to)}`, query);
}

/** @param {Api.Program} program */
const lengthOf = ({ energyKwh, minutes }) => (minutes ? minutes * MINUTE : (energyKwh?.length ?? 0) * SLOT);

/**
 * A program, a time and the button: three taps.
 * @param {Api.Device} device
 * @param {number} now
 */
export function booking(device, now) {
  const { id, owner, programs = [] } = device;
  if (!programs.length) return note("It has no programs yet.");
  const longest = Math.max(...programs.map(lengthOf));
  const soon = -slotOf(-now - Math.max(SOON, longest + HOUR));
  const usual = USUAL_HOURS.map((hour) => nextHour(hour, now + longest + SLOT));
  const times = [...new Set([soon, ...usual])].sort((one, other) => one - other);
  /** @type {Array<[string, string]>} */
  const deadlines = times.map((time) => [`${time}`, when(time, now)]);
  /** @type {Array<[string, string]>} */
  const names = programs.map(({ name }) => [name, capitalised(name)]);

  const book = (/** @type {Values} */ { program, deadline }) => offerWindow(id, now, +deadline, { owner, program });
  const chosen = (/** @type {{currentTarget: HTMLButtonElement}} */ { currentTarget }) => ({
    program: `${new FormData(currentTarget.form ?? undefined).get("program")}`,
  });
  const otherTime = (/** @type {Values} */ wish) =>
    ask(nameOf(device), timeField("Done by", "to", soon), "Book", ({ to }) =>
      offerWindow(id, now, Date.parse(to), { owner, ...wish }),
    );
  const buttons = [
    submitButton("Book"),
    button("Other time", (event) => otherTime(chosen(event))),
    button("Start now", (event) => startNow(device, chosen(event))),
  ];
  return form(book, [
    chips("Program", "program", names, programs[0].name),
    // The times change as the day goes on, and a new one that came chosen would undo the user's choice.
    chips("Done by", "deadline", deadlines, null),
    h("div", { class: "actions" }, buttons),
  ]);
}

/**
 * @param {Api.Device} device
 * @param {number} now
 */
function setTarget(device, now) {
  const { id, owner, offer } = device;
  const fields = [
    numberField("The whole charge, kWh", "energyKwh", offer?.energyKwh ?? device.energyKwh ?? 0),
    timeField("Ready by", "to", offer?.deadline ?? nextHour(USUAL_HOURS[0], now + HOUR)),
  ];
  ask(nameOf(device), fields, "Set target", async ({ energyKwh, to }) => {
    // A window that opens later, when the car is due home, keeps its start. A need before then is an extra charge.
    const [deadline, opens] = [Date.parse(to), Math.max(now, offer?.opens ? Date.parse(offer.opens) : now)];
    if (offer && deadline > opens) await offerWindow(offer.id, opens, deadline, { owner, energyKwh });
    else await offerWindow(id, now, deadline, { owner, energyKwh });
    return `${quantity(+energyKwh, "kWh")} by ${when(deadline, now)}`;
  });
}

/**
 * @param {Api.Device} device
 * @param {boolean} isOn
 * @param {number} now
 */
export function actions(device, isOn, now) {
  const { owner, kind, offer, rules } = device;
  // Heaters, batteries and panels go on by themselves without a plan.
  const stops = isOn && (kind === "appliance" || kind === "ev");
  const consequence = [
    stops ? "It stops now." : "It no longer follows this plan.",
    rules && "Its rules hold again next time.",
  ];
  const verb = stops ? "Stop" : "Call off";
  // By the offer's id, since the device may have gone on to its next one while the question is open.
  const withdraw = () => call("DELETE", path`/agent/flexoffers/${offer?.id ?? ""}`, { owner });
  const canStart = kind === "appliance" ? !isOn : kind !== "solar";
  return h(
    "div",
    { class: "actions" },
    kind === "ev" && button("Set target", () => setTarget(device, now)),
    canStart && button("Start now", () => startNow(device)),
    offer && button(verb, () => confirm(`${verb} ${nameOf(device)}?`, consequence.join(" "), verb, withdraw)),
  );
}
