// Describing a new device.

import { call, get } from "../../lib/api.js";
import { ask, field, kindsOf, numberField } from "../../lib/controls.js";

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

/** @param {Values} values */
function describe({ kind, name, ...typed }) {
  const id =
    name
      .trim()
      .toLowerCase()
      .replace(/[^\p{L}\p{N}]+/gu, "-")
      .replace(/^-|-$/g, "") || kind;
  const numbers = Object.fromEntries(Object.entries(typed).map(([key, value]) => [key, +value]));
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
  const fields = [field("Name", "name", { placeholder: "Washer" }), kindsOf("Kind", Object.fromEntries(kinds))];
  ask("Add a device", fields, "Add", async (values) => {
    // Rules go by the home's clock.
    if (!(await get("/agent/home", { owner })).timezone) {
      await call("PUT", "/agent/home", { owner }, { timezone: Intl.DateTimeFormat().resolvedOptions().timeZone });
    }
    await call("POST", "/agent/ders", { owner }, describe(values));
  });
}
