// A server on a simulated clock for each test, and browsers that fail it on any console error.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import axe from "axe-core";
import { DESKTOP, launchBrowser, Server } from "../tools/rig.js";

const browser = await launchBrowser();
after(() => browser.close());

/** A time of day in UTC, on the day that the tests play on. */
export const at = (time) => `2030-03-05T${time}:00Z`;

export function hourlyPrices(from, prices) {
  const rows = prices.map((price, hour) => `${new Date(Date.parse(from) + hour * 3_600_000).toISOString()},${price}\n`);
  return `start,price\n${rows.join("")}`;
}

export function shiftable(id, earliest, latest, kwh) {
  const flexOfferProfileConstraints = kwh.map((lower) => ({ energyConstraintList: [{ lower, upper: lower }] }));
  return { id, startAfterTime: at(earliest), startBeforeTime: at(latest), flexOfferProfileConstraints };
}

/** From eight on. Noon is the cheapest. */
export const HOURLY = [90, 80, 70, 60, 10, 20, ...Array(30).fill(100)];
export const PRICES = hourlyPrices(at("08:00"), HOURLY);

export const GRID_HEADER = "start,location,base_kw,import_limit_kw,export_limit_kw\n";

export function scene(name, play, start = at("08:00")) {
  test(name, async (context) => {
    const [server, contexts, errors, expected] = [await new Server().serve(start), [], [], []];
    context.after(async () => {
      await Promise.all(contexts.map((one) => one.close()));
      await server.remove();
    });
    const open = async (link, options = {}) => {
      contexts.push(await browser.newContext({ viewport: DESKTOP, timezoneId: "UTC", ...options }));
      const page = await contexts.at(-1).newPage();
      page.setDefaultTimeout(60_000);
      page.on("pageerror", (error) => errors.push(error.stack));
      page.on("console", (line) => line.type() === "error" && errors.push(`${line.text()} ${line.location().url}`));
      await page.goto(link);
      await page.locator("h1").waitFor();
      return page;
    };
    await play({
      server,
      open,
      advance: (time) => server.call("PUT", "/clock/time", { now: at(time) }),
      enroll: (name, location) =>
        server.call("POST", "/authorization/mgmt/identities", { name, role: "home", location }),
      // Chromium logs each request that is refused, also one that a test means to be.
      expectError: (pattern) => expected.push(pattern),
    });
    assert.deepEqual(
      errors.filter((error) => !expected.some((pattern) => pattern.test(error))),
      [],
    );
  });
}

/** Waits until the text is shown. */
export async function sees(scope, text) {
  const found = scope.getByText(text).filter({ visible: true }).first();
  await found.waitFor().catch(async () => assert.fail(`${text} is not in:\n${await found.page().innerText("body")}`));
}

export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();

/** No finding of axe-core, and nothing wider than the window. */
export async function assertAccessible(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => axe.run({ resultTypes: ["violations"], preload: false }));
  const findings = violations.flatMap(({ id, nodes }) =>
    nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`),
  );
  assert.deepEqual(findings, [], page.url());
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${page.url()} is too wide`);
}

/** Presses Tab until the element has the focus. */
export async function tabTo(page, target) {
  await target.waitFor();
  for (let presses = 0; presses < 60; presses++) {
    if (await target.evaluate((element) => element === document.activeElement)) return;
    await page.keyboard.press("Tab");
  }
  assert.fail(`Tab never reaches ${target}`);
}

/** What a chart says of its cell in this column and row, asked by keyboard. */
export async function readChart(page, column, row = 0) {
  const chart = page.locator("vme-chart").last();
  await chart.focus();
  await page.keyboard.press("Escape");
  const keys = column < 0 ? ["End"] : ["Home", ...Array(column).fill("ArrowRight")];
  for (const key of [...keys, ...Array(row).fill("ArrowDown")]) await page.keyboard.press(key);
  return (await chart.getByRole("status").innerText()).replace(/\s+/g, " ");
}
