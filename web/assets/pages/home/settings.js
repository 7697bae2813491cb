// Adding, changing and removing a device.

import { call, get, path } from "../../lib/api.js";
import { ask, button, closeDialogs, confirm, field, kindsOf, numberField } from "../../lib/controls.js";
import { h } from "../../lib/dom.js";
import { capitalised } from "../../lib/format.js";
import { note } from "../../lib/widgets.js";

/** @typedef {import("../../lib/controls.js").Values} Values */
/** @typedef {{label: string, numbers: Record<string, [label: string, usual: number]>, more?: object}} Kind */

/** A store is offered day after day, from when the next day's prices are usually out. */
const ALWAYS = { rules: [{ from: "14:00", until: "14:00" }] };

/** @type {Record<string, Kind>} */
const KINDS = {
  appliance: {
    label: "Washer, dryer or dishwasher",
    numbers: {
      powerKw: ["Mean power, kW", 0.6],
      minutes: ["Normal program, minutes", 120],
      quick: ["Quick program, minutes", 45],
    },
  },
  ev: {
    label: "Car",
    numbers: {
      powerKw: ["Charger, kW", 11],
      minPowerKw: ["Least power, kW", 4.1],
      energyKwh: ["Usual charge, kWh", 20],
    },
  },
  waterHeater: {
    label: "Water heater",
    numbers: {
      powerKw: ["Power, kW", 2],
      minPowerKw: ["Least power, kW", 2],
      litres: ["Litres", 200],
      dailyKwh: ["Use in a day, kWh", 6],
      minC: ["Coldest, °C", 50],
      maxC: ["Hottest, °C", 65],
    },
    more: ALWAYS,
  },
  heatPump: {
    label: "Heat pump",
    numbers: {
      powerKw: ["Power, kW", 3],
      cop: ["Heat per kWh drawn", 3.5],
      capacityKwhPerK: ["House holds, kWh per °C", 8],
      lossKwPerK: ["House loses, kW per °C", 0.2],
      outsideC: ["Outside, °C", 8],
      minC: ["Coldest, °C", 20],
      maxC: ["Warmest, °C", 23],
    },
    more: ALWAYS,
  },
  battery: {
    label: "Battery",
    numbers: {
      powerKw: ["Power, kW", 5],
      capacityKwh: ["Capacity, kWh", 10],
      storedKwh: ["Stored now, kWh", 5],
      efficiency: ["Efficiency each way", 0.95],
    },
    more: ALWAYS,
  },
};

/** @param {Api.Device} device */
export const nameOf = ({ name, id }) => name || capitalised(id.replaceAll("-", " "));

/** @param {Values} typed */
const numbersOf = (typed) => Object.fromEntries(Object.entries(typed).map(([key, value]) => [key, +value]));

/** @param {Values} values */
function describe({ kind, name, ...typed }) {
  const id =
    name
      .trim()
      .toLowerCase()
      .replace(/[^\p{L}\p{N}]+/gu, "-")
      .replace(/^-|-$/g, "") || kind;
  const numbers = numbersOf(typed);
  if (kind !== "appliance") return { id, name, kind, ...numbers, ...KINDS[kind].more };
  const { powerKw, minutes, quick } = numbers;
  const programs = [
    { name: "normal", minutes, powerKw },
    { name: "quick", minutes: quick, powerKw },
  ];
  return { id, name, kind, programs };
}

/** @param {string} owner */
export function addDevice(owner) {
  const fieldsOf = (/** @type {Kind} */ { numbers }) =>
    Object.entries(numbers).map(([name, [label, usual]]) => numberField(label, name, usual));
  const kinds = Object.entries(KINDS).map(([name, kind]) => [
    name,
    { label: kind.label, fields: () => fieldsOf(kind) },
  ]);
  const fields = [
    field("Name", "name", { placeholder: "Washer" }),
    kindsOf("Kind", Object.fromEntries(kinds)),
    note("This plans the device. To switch it, a plug or a charger must follow the plan, as by MQTT."),
  ];
  ask("Add a device", fields, "Add", async (values) => {
    // Rules go by the home's clock.
    if (!(await get("/agent/home", { owner })).timezone) {
      await call("PUT", "/agent/home", { owner }, { timezone: Intl.DateTimeFormat().resolvedOptions().timeZone });
    }
    await call("POST", "/agent/ders", { owner }, describe(values)).catch((error) => {
      throw /exists already/.test(error.message) ? new Error("There is a device of that name already") : error;
    });
  });
}

/**
 * Changes some fields of a device as it is now, which may not be as it was shown.
 * @param {Api.Device} device
 * @param {object} changes
 */
async function change({ id, owner }, changes) {
  const address = path`/agent/ders/${id}`;
  await call("PUT", address, { owner }, { ...(await get(address, { owner })), ...changes });
}

/**
 * The agent forgets only a device that has no offer, and rules would make one after another.
 * @param {Api.Device} device
 */
async function remove(device) {
  const [address, query] = [path`/agent/ders/${device.id}`, { owner: device.owner }];
  await change(device, { rules: [] });
  for (let { offer } = await get(address, query); offer; { offer } = await get(address, query)) {
    await call("DELETE", path`/agent/flexoffers/${offer.id}`, query);
  }
  await call("DELETE", address, query);
}

/** @param {Api.Device} device */
export function editDevice(device) {
  const fields = Object.entries(device).flatMap(([name, value]) => {
    const label = KINDS[device.kind]?.numbers[name]?.[0];
    return label && typeof value === "number" ? [numberField(label, name, value)] : [];
  });
  const askToRemove = () => {
    closeDialogs();
    confirm(`Remove ${nameOf(device)}?`, "It stops, and is no longer planned. Its bills stay.", "Remove", () =>
      remove(device),
    );
  };
  const body = [
    field("Name", "name", { value: nameOf(device) }),
    fields.length > 0 && h("div", { class: "fields" }, fields),
    h("div", {}, button("Remove this device", askToRemove)),
  ];
  ask("Settings", body, "Save", ({ name, ...typed }) => change(device, { name, ...numbersOf(typed) }));
}
