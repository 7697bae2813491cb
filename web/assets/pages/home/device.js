// One device on the household's page.

import { thumbnail, windowOf } from "../../charts/band.js";
import { button } from "../../lib/controls.js";
import { h, svg } from "../../lib/dom.js";
import { quantity } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { when } from "../../lib/time.js";
import { badge, note } from "../../lib/widgets.js";
import { editDevice, nameOf } from "./settings.js";
import { explainPlan } from "./why.js";
import { actions, booking } from "./work.js";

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
  const badges = measured.filter((text) => text !== "–").map((text) => [" ", badge(text)]);
  const ends =
    outline && [windowOf(outline).from, offer?.deadline ?? now].map((time) => h("span", {}, when(time, now)));
  return h(
    "section",
    { class: `card device${isOn ? " on" : ""}`, "data-key": id, "aria-label": nameOf(device) },
    h(
      "header",
      {},
      h("div", { class: "avatar" }, kind === "appliance" ? drum() : icon(kind)),
      h("div", {}, h("h2", {}, nameOf(device), badges), h("p", { class: "doing" }, headline)),
      button(icon("settings"), () => editDevice(device), { class: "button quiet last", "aria-label": "Settings" }),
    ),
    why && note(why),
    outline && h("div", {}, thumbnail(outline, now), h("p", { class: "ends" }, ends)),
    kind === "appliance" && !offer ? booking(device, now) : actions(device, isOn, now),
  );
}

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
