// Times each page of the dashboard, from an empty cache, over a scheduled fleet on 500 feeders.
// usage: node tools/bench.js [OFFERS]

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { DESKTOP, launchBrowser, ROOT, Server } from "./rig.js";

const FEEDERS = 500;
const RUNS = 5;
const OFFERS_PER_REQUEST = 10_000;
const PAGES = [
  "overview",
  "offers",
  "offers?search=no-such-offer",
  "offers?state=assigned&after=500",
  "offers/operator/7",
  "macro-offers",
  "macro-offers/macro-1",
  "grid",
  "market/prices",
  "market/curves",
  "market/clearings",
  "market/statements",
  "systems/members",
  "systems/services",
  "systems/audit",
];

const offers = Number(process.argv[2] ?? 100_000);
const [server, browser] = await Promise.all([new Server().serve("2030-03-05T11:00:00Z"), launchBrowser()]);
try {
  const flags = ["--offers", `${offers}`, "--feeder-size", `${offers / FEEDERS}`, "--day", "2030-03-05"];
  execFileSync("python3", [join(ROOT, "bench/fleet.py"), server.folder, ...flags]);
  const read = (/** @type {string} */ name) => readFileSync(join(server.folder, name));
  await server.call("PUT", "/market/prices", read("prices.csv").toString());
  await server.call("PUT", "/market/grid", read("grid.csv").toString());
  const lines = read("offers.jsonl");
  for (let from = 0, to = 0; from < lines.length; from = to) {
    for (let count = 0; count < OFFERS_PER_REQUEST; count++) to = lines.indexOf("\n", to) + 1 || lines.length;
    await server.call("POST", "/aggregator/flexoffers", lines.toString("utf8", from, to));
  }
  await server.call("PUT", "/clock/time", { now: "2030-03-05T11:05:00Z" });

  const signedIn = await browser.newPage();
  await signedIn.goto(server.link);
  const storageState = await signedIn.context().storageState();
  await signedIn.close();
  console.log(`${offers} offers on ${FEEDERS} feeders: the median and the worst of ${RUNS} loads, in ms`);
  for (const route of PAGES) {
    const times = [];
    for (let run = 0; run < RUNS; run++) {
      const page = await browser.newPage({ viewport: DESKTOP, storageState });
      await page.goto(`${server.origin}/#/${route}`, { waitUntil: "commit" });
      const shown = await page.waitForFunction(() => document.querySelector("main h1") && performance.now());
      times.push(Math.round(Number(await shown.jsonValue())));
      if (await page.getByText("Back to the start").count()) throw new Error(await page.innerText("main"));
      await page.close();
    }
    times.sort((one, other) => one - other);
    console.log(`${route.padEnd(34)}${`${times[RUNS >> 1]}`.padStart(6)}${`${times[RUNS - 1]}`.padStart(6)}`);
  }
} finally {
  await Promise.all([browser.close(), server.remove()]);
}
