// Price and grid files: the market says how it has read one, and uses it only once that is confirmed.

import { priceLane, timeline } from "../../charts/timeline.js";
import { call, Refusal } from "../../lib/api.js";
import { ask, labelled, perform, select, suggestingField } from "../../lib/controls.js";
import { h } from "../../lib/dom.js";
import { count, greatest, least, number, place, priceUnit } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { clock, duration, fullDate } from "../../lib/time.js";
import { facts, note, table } from "../../lib/widgets.js";

/** @typedef {import("../../lib/dom.js").Child} Child */
/** @typedef {{address: string, verb: string, done: string, describe: (read: any) => Child}} Kind */

const LARGEST_FILE = 256 * 2 ** 20;
const LOCATIONS_SHOWN = 12;

/** @param {number} now */
export const priceUpload = (now) =>
  dropZone(
    "Price file",
    "ENTSO-E, Nord Pool, Energinet, SMARD, aWATTar, Energy-Charts, Octopus, Tibber or start,price",
    {
      address: "/market/prices",
      verb: "Use these prices",
      done: "The market has the new prices",
      describe: (read) => describePrices(read, now),
    },
  );

export const gridUpload = () =>
  dropZone("Grid file", "A table of start, location, base_kw, import_limit_kw and export_limit_kw", {
    address: "/market/grid",
    verb: "Use this grid",
    done: "The market has the new grid",
    describe: describeGrid,
  });

/**
 * The input covers the zone, so the browser itself takes a click, a key and a drop.
 * @param {string} label
 * @param {string} hint
 * @param {Kind} kind
 */
function dropZone(label, hint, kind) {
  const onchange = (/** @type {{target: HTMLInputElement}} */ { target }) =>
    perform(target.parentElement ?? target, async () => {
      const file = target.files?.[0];
      // Or the same file could not be chosen again, after it has been mended.
      target.value = "";
      if (!file) return;
      if (file.size > LARGEST_FILE) throw new Error(`${file.name} is larger than 256 MB`);
      // A copy, so that what is used is what was shown.
      await preview(kind, new File([await file.arrayBuffer()], file.name), {});
    });
  const input = h("input", { type: "file", "aria-label": label, title: "", onchange });
  return h(
    "div",
    { class: "drop" },
    icon("upload"),
    h("b", {}, `Drop a ${label.toLowerCase()} here, or choose one`),
    note(hint),
    input,
  );
}

/**
 * @param {Kind} kind
 * @param {File} file
 * @param {Record<string, string>} choices The area or the time zone, where the file does not tell.
 */
async function preview(kind, file, choices) {
  try {
    const read = await call("PUT", kind.address, { ...choices, preview: true }, file);
    const use = () => call("PUT", kind.address, choices, file).then(() => kind.done);
    ask(`How ${file.name} was read`, kind.describe(read), kind.verb, use);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const { needs, choices: options = [] } = error.problem;
    if (!needs || needs in choices) throw new Error(`${file.name}: ${error.message}`);
    ask(`${file.name} needs a choice`, choiceOf(needs, options), "Read it", ({ choice }) =>
      preview(kind, file, { ...choices, [needs]: choice.trim() }),
    );
  }
}

/**
 * @param {string} needs
 * @param {string[]} options
 */
function choiceOf(needs, options) {
  if (needs === "area") {
    const areas = select(
      options.map((area) => [area, area]),
      "",
      { name: "choice" },
    );
    return [h("p", {}, "It has prices for several areas."), labelled("Area", areas)];
  }
  const zones = suggestingField("Time zone", "choice", ["UTC", ...Intl.supportedValuesOf("timeZone")]);
  return [h("p", {}, "Its times name no zone, such as UTC or Europe/Paris."), zones];
}

/**
 * @param {Api.PricesRead} read
 * @param {number} now
 */
function describePrices(read, now) {
  const [from, to] = [Date.parse(read.from), Date.parse(read.to)];
  const values = read.prices.map(({ price }) => price);
  const moment = (/** @type {number} */ time) => `${fullDate(time)}, ${clock(time)}`;
  return [
    facts(
      ["Layout", read.layout],
      ["Area", read.area ?? "Not stated"],
      ["Unit in the file", read.unit ?? "Not stated"],
      ["Step", duration(read.stepSeconds * 1000)],
      ["From", moment(from)],
      ["To", moment(to)],
      ["Prices", `${number(least(values))} to ${number(greatest(values))} ${priceUnit(read.currency)}`],
    ),
    timeline("The file's prices", { from, to }, [priceLane(read, 140)]),
    to <= now && h("p", { class: "error" }, "These prices are all in the past, so no offer can be planned on them."),
    note("They are added to the known prices, and replace those for the same times."),
  ];
}

/** @param {Api.GridColumn | string | undefined} column */
function range(column) {
  const given = typeof column === "object" && column ? [column.before, ...column.values] : [column];
  const values = given.filter((value) => typeof value === "number");
  return values.length ? [...new Set([least(values), greatest(values)])].map(number).join(" to ") : "–";
}

/** @param {Api.GridRead} read */
function describeGrid({ locations, grid }) {
  return [
    table("Locations", grid.locations.slice(0, LOCATIONS_SHOWN), ({ name }) => name ?? "", [
      ["Location", ({ name }) => place(name)],
      ["Within", ({ name, parent }) => name && place(parent), "wide"],
      ["Base, kW", ({ baseKw }) => range(baseKw), "number"],
      ["Import limit, kW", ({ importLimitKw }) => range(importLimitKw), "number"],
      ["Export limit, kW", ({ exportLimitKw }) => range(exportLimitKw), "number"],
      ["Fees in and out", ({ importFee, exportFee }) => `${range(importFee)} / ${range(exportFee)}`, "number wide"],
    ]),
    note(`It has ${count(locations, "location")}, and replaces the whole grid.`),
  ];
}
