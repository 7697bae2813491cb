// One device on the household's page.

import { thumbnail, windowOf } from "../../charts/band.js";
import { call, path } from "../../lib/api.js";
import { ask, button, chips, confirm, field, form, SMALL, submitButton } from "../../lib/controls.js";
import { h, svg } from "../../lib/dom.js";
import { capitalised, quantity } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { clock, HOUR, inputValue, iso, MINUTE, nextHour, SLOT, slotOf, when } from "../../lib/time.js";
import { badge, note } from "../../lib/widgets.js";
import { explainPlan } from "./why.js";

/** When people get up, come home and go to bed. */
const USUAL_HOURS = [7, 17, 22];
const SOON = 3 * HOUR;

/**
 * @param {Api.Device} device
 * @param {Api.Outline | null} outline
 * @param {Api.Prices} prices
 * @param {number} now
 */
export function deviceCard(device, outline, prices, now) {
  const { id, kind, status, offer } = device;
  const { headline, why } = explainPlan(device, outline, prices, now);
  const isOn = device.setpoint.powerKw !== 0 && status.online !== false;
  const measured = [quantity(status.temperatureC, "°C"), quantity(status.storedKwh, "kWh stored")];
  const ends =
    outline && [windowOf(outline).from, offer?.deadline ?? now].map((time) => h("span", {}, when(time, now)));
  return h(
    "section",
    { class: `card device${isOn ? " on" : ""}`, "data-key": id, "aria-label": nameOf(device) },
    h(
      "header",
      {},
      h("div", { class: "avatar" }, kind === "appliance" ? drum() : icon(kind)),
      h("div", {}, h("h2", {}, nameOf(device)), h("p", { class: "doing" }, headline)),
      measured.filter((text) => text !== "–").map((text) => badge(text)),
    ),
    why && note(why),
    outline && h("div", {}, thumbnail(outline, now), h("p", { class: "ends" }, ends)),
    kind === "appliance" && !offer ? booking(device, now) : actions(device, outline, isOn, now),
  );
}

/** @param {Api.Device} device */
const nameOf = ({ name, id }) => name || capitalised(id.replaceAll("-", " "));

function drum() {
  const holes = [0, 120, 240].map((angle) => svg("circle", { cy: -6.5, r: 2.6, transform: `rotate(${angle})` }));
  return svg(
    "svg",
    { class: "washer", viewBox: "-20 -27 40 48", "aria-hidden": "true" },
    svg("rect", { x: -18, y: -25, width: 36, height: 44, rx: 5 }),
    svg("path", { d: "M-12-19.5h8M11-19.5h.01" }),
    svg("circle", { r: 13 }),
    svg("g", { class: "drum" }, holes),
  );
}

/**
 * @param {Api.Device} device
 * @param {Record<string, string>} wish
 */
const startNow = ({ id, owner }, wish = {}) => call("POST", path`/agent/ders/${id}/start`, { owner, ...wish });

/**
 * Gives the device's offer a new window, or makes one.
 * @param {Api.Device} device
 * @param {number} from
 * @param {number} to
 * @param {Record<string, string>} wish
 */
function offerWindow({ id, owner, offer }, from, to, wish) {
  return call("POST", path`/agent/flexoffers/${offer?.id ?? id}/${iso(from)}/${iso(to)}`, { owner, ...wish });
}

/** @param {Api.Program} program */
const lengthOf = ({ energyKwh, minutes }) => (minutes ? minutes * MINUTE : (energyKwh?.length ?? 0) * SLOT);

/**
 * A program, a time and the button: three taps.
 * @param {Api.Device} device
 * @param {number} now
 */
function booking(device, now) {
  const programs = device.programs ?? [];
  if (!programs.length) return [note("It has no programs yet."), removeButton(device)];
  const longest = Math.max(...programs.map(lengthOf));
  const soon = -slotOf(-now - Math.max(SOON, longest + HOUR));
  const usual = USUAL_HOURS.map((hour) => nextHour(hour, now + longest + SLOT));
  const times = [...new Set([soon, ...usual])].sort((one, other) => one - other);
  // The keys are the times themselves, so one that has passed is replaced and never silently changed.
  const deadlines = times.map((time) => /** @type {[string, string]} */ ([`${time}`, when(time, now)]));
  const book = (/** @type {Record<string, string>} */ { program, deadline }) =>
    offerWindow(device, now, +deadline, { program });
  const chosenProgram = (/** @type {{currentTarget: HTMLButtonElement}} */ { currentTarget }) => ({
    program: `${new FormData(currentTarget.form ?? undefined).get("program")}`,
  });
  const otherTime = (/** @type {Record<string, string>} */ wish) =>
    ask(nameOf(device), deadlineField("Done by", soon), "Book", ({ to }) =>
      offerWindow(device, now, Date.parse(to), wish),
    );
  return form(book, [
    chips(
      "Program",
      "program",
      programs.map(({ name }) => [name, capitalised(name)]),
    ),
    chips("Done by", "deadline", deadlines),
    h(
      "div",
      { class: "actions" },
      submitButton("Book"),
      button("Other time", (event) => otherTime(chosenProgram(event))),
      button("Start now", (event) => startNow(device, chosenProgram(event))),
      removeButton(device),
    ),
  ]);
}

/**
 * @param {string} label
 * @param {number | string} time
 */
const deadlineField = (label, time) => field(label, "to", { type: "datetime-local", value: inputValue(time) });

/**
 * @param {Api.Device} device
 * @param {Api.Outline | null} outline
 * @param {number} now
 */
function setTarget(device, outline, now) {
  const energy = field("Energy to add, kWh", "energyKwh", {
    type: "number",
    min: 0,
    step: "any",
    value: device.energyKwh,
  });
  const fields = [energy, deadlineField("Ready by", device.offer?.deadline ?? nextHour(USUAL_HOURS[0], now + HOUR))];
  ask(nameOf(device), fields, "Set target", async ({ energyKwh, to }) => {
    // A window that opens later, when the car is due home, keeps its start.
    const opens = outline ? Date.parse(outline.firstStart) : now;
    await offerWindow(device, now < opens && opens < Date.parse(to) ? opens : now, Date.parse(to), { energyKwh });
    return `${quantity(+energyKwh, "kWh")} by ${clock(to)}`;
  });
}

/** @param {Api.Device} device */
function removeButton(device) {
  const remove = () => call("DELETE", path`/agent/ders/${device.id}`, { owner: device.owner });
  const question = () =>
    confirm(`Remove ${nameOf(device)}?`, "It is no longer planned. Its bills stay.", "Remove", remove);
  return button(icon("remove"), question, {
    class: `${SMALL.class} quiet last`,
    "aria-label": "Remove",
    title: "Remove",
  });
}

/**
 * @param {Api.Device} device
 * @param {Api.Outline | null} outline
 * @param {boolean} isOn
 * @param {number} now
 */
function actions(device, outline, isOn, now) {
  const { id, owner, kind, offer } = device;
  // Heaters, batteries and panels go on by themselves without a plan.
  const stops = isOn && (kind === "appliance" || kind === "ev");
  const consequence = `${stops ? "It stops now" : "It no longer follows this plan"}. A daily rule takes over again next time.`;
  const verb = stops ? "Stop" : "Call off";
  const cancel = () =>
    confirm(`${verb} ${nameOf(device)}?`, consequence, verb, () =>
      call("POST", path`/agent/ders/${id}/cancel`, { owner }),
    );
  const canStart = kind === "appliance" ? !isOn : kind !== "solar";
  return h(
    "div",
    { class: "actions" },
    kind === "ev" && button("Set target", () => setTarget(device, outline, now)),
    canStart && button("Start now", () => startNow(device)),
    offer ? button(verb, cancel) : removeButton(device),
  );
}
