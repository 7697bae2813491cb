import assert from "node:assert/strict";
import { DESKTOP, PHONE, visit } from "../tools/rig.js";
import {
  assertAccessible,
  at,
  GRID_HEADER,
  hourlyPrices,
  PRICES,
  press,
  readChart,
  scene,
  sees,
  shiftable,
  tabTo,
} from "./scene.js";

const file = (name, text) => ({ name, mimeType: "text/csv", buffer: Buffer.from(text) });

scene("a price file is shown as it was read, and used only then", async ({ server, open, expectError }) => {
  const page = await open(server.link);
  await visit(page, "market");
  await sees(page, "No prices for this time");
  expectError(/status of 400/);
  await page.getByLabel("Price file").setInputFiles(file("broken.csv", `start,price\n${at("08:00")},cheap\n`));
  await sees(page, /^Broken\.csv: line 2/i);

  const local = "\ufeffStart;Price\r\n2030-03-05 10:00;12,5\r\n2030-03-05 11:00;-3,25\r\n";
  await page.getByLabel("Price file").setInputFiles(file("local.csv", local));
  await page.getByLabel("Time zone").fill("Europe/Paris");
  await press(page, "Read it");
  await sees(page, "5 Mar 2030, 09:00");
  await sees(page, "−3.25 to 12.5");
  await assertAccessible(page);
  assert.deepEqual((await server.call("GET", "/market/prices")).prices, []);
  await press(page, "Use these prices");
  await sees(page, "The market has the new prices");
  const { prices } = await server.call("GET", "/market/prices");
  assert.deepEqual([prices.length, prices[0], prices[7].price], [8, { start: at("09:00"), price: 12.5 }, -3.25]);

  await page.getByLabel("Grid file").setInputFiles(file("grid.csv", `${GRID_HEADER},north,2,17.5,\n`));
  await sees(page.getByRole("row", { name: "north" }), "17.5");
  assert.equal((await server.call("GET", "/market/grid")).locations.length, 1);
  await press(page, "Use this grid");
  await sees(page, "The market has the new grid");
  assert.equal((await server.call("GET", "/market/grid")).locations[1].importLimitKw, 17.5);
});

scene("an offer is created, scheduled, edited and withdrawn", async ({ server, open }) => {
  await server.call("PUT", "/market/prices", PRICES);
  const page = await open(server.link);
  await tabTo(page, page.getByRole("link", { name: "Offers", exact: true }));
  await page.keyboard.press("Enter");
  await tabTo(page, page.getByRole("button", { name: "New offer" }));
  await page.keyboard.press("Enter");
  await page.getByLabel("Minutes").fill("60");
  await page.getByLabel("Done by").fill("2030-03-05T08:45");
  await page.keyboard.press("Enter");
  await sees(page.getByRole("dialog"), "It cannot be done by then");
  await page.getByLabel("Done by").fill("2030-03-05T18:00");
  await page.keyboard.press("Enter");
  await sees(page, "Waiting for a round");

  const schedule = async () => {
    await visit(page, "overview");
    await press(page, "Schedule now");
    await sees(page, "Scheduled 1 offer");
  };
  await schedule();
  // Two kilowatt-hours at 10, and not half at 90 and half at 80.
  await sees(page.locator(".tile", { hasText: "by waiting" }), "0.15");
  assert.match(await readChart(page, 96 + 16), /12:00 UTC Price 10 per MWh Planned 2 kW Unmanaged 0 kW$/);

  await visit(page, "offers/operator/1");
  await sees(page.getByRole("listitem").filter({ hasText: "The schedule begins" }), "12:00");
  await press(page, "Edit");
  await page.getByLabel("Latest start").fill("2030-03-05T11:00");
  await press(page, "Save");
  await sees(page, "Waiting for a round");
  await server.call("POST", "/aggregator/schedule");
  await sees(page.getByRole("listitem").filter({ hasText: "The schedule begins" }), "11:00");

  await press(page, "Withdraw");
  await press(page.getByRole("dialog"), "Withdraw");
  await sees(page.locator(".badge"), "Withdrawn");
});

scene("the overview tells of overloads and missing prices, and takes no hour as free", async ({ server, open }) => {
  await server.call("PUT", "/market/grid", `${GRID_HEADER},south,6,5,\n`);
  await server.call("POST", "/aggregator/flexoffers", shiftable("wash", "09:00", "12:00", [10]));
  const page = await open(server.link);
  await sees(page, "the plan passes a limit at: south.");
  await sees(page, "so 1 offer cannot be planned");
  // The hours from ten on are estimated at the mean, which is 200.
  await server.call("PUT", "/market/prices", hourlyPrices(at("08:00"), [100, 300]));
  await server.call("POST", "/aggregator/schedule");
  await sees(page.locator(".tile", { hasText: "by waiting" }), "1.00");
  await server.call("DELETE", "/aggregator/flexoffers/wash");
  await sees(page.locator(".tile", { hasText: "Live offers" }), /^0$/);
});

scene("offers are searched, filtered and paged", async ({ server, open }) => {
  const offers = Array.from({ length: 30 }, (_, number) => shiftable(`wash-${number}`, "09:00", "12:00", [1]));
  await server.call("POST", "/aggregator/flexoffers", [shiftable("late", "01:00", "02:00", [1]), ...offers]);
  const page = await open(server.link);
  await visit(page, "offers");
  const expectRows = (ids) =>
    page.waitForFunction(
      (ids) => `${[...document.querySelectorAll("tbody a")].map((link) => link.text)}` === ids,
      `${ids}`,
    );
  const newestFirst = offers.map(({ id }) => id).reverse();
  await expectRows(newestFirst.slice(0, 25));
  await page.getByRole("link", { name: "Next" }).click();
  await expectRows([...newestFirst.slice(25), "late"]);
  await page.getByLabel("State").selectOption("Rejected");
  await expectRows(["late"]);
  await page.getByLabel("State").selectOption("Any state");
  await page.getByRole("searchbox").fill("SH-9");
  await expectRows(["wash-9"]);
  await visit(page, "offers?state=assigned");
  assert.deepEqual([await page.getByLabel("State").inputValue()], ["assigned"]);
});

for (const [day, hours, nightHours] of [
  ["2030-03-31", 23, /01:00 CET .*03:00 CEST .*04:00 CEST/],
  ["2030-10-27", 25, /01:00 CEST .*02:00 CEST .*02:00 CET/],
]) {
  scene(`a day of ${hours} hours is drawn whole`, async ({ server, open }) => {
    const midnight = `${day}T00:00:00+0${hours === 23 ? 1 : 2}:00`;
    const prices = Array.from({ length: 30 }, (_, hour) => hour + 1);
    await server.call("PUT", "/market/prices", hourlyPrices(midnight, prices));
    const page = await open(server.link, { timezoneId: "Europe/Paris" });
    await visit(page, `market/prices?day=${day}`);
    assert.match(await readChart(page, -1), new RegExp(`23:45 CES?T Price ${hours} per MWh`));
    assert.match(`${[await readChart(page, 4), await readChart(page, 8), await readChart(page, 12)]}`, nightHours);
    const labels = page.locator("text.time");
    const ticks = await labels.evaluateAll((all) => all.map((tick) => [tick.textContent, +tick.getAttribute("x")]));
    const [first, last, noon] = [ticks[0][1], ticks.at(-1)[1], new Map(ticks).get("12:00")];
    assert.equal(Math.round(((noon - first) / (last - first)) * hours * 4), (hours - 12) * 4);
    assert.ok(
      ticks.slice(1).every(([, x], index) => x - ticks[index][1] > 45),
      `${ticks}`,
    );
  });
}

scene("every page is accessible, empty and full, at each width and in each theme", async (stage) => {
  const { server, open, enroll } = stage;
  const page = await open(server.link);
  const lists = ["overview", "offers", "macro-offers", "grid", "market/prices", "market/curves", "market/clearings"];
  lists.push("market/statements", "systems/members", "systems/services", "systems/rules", "systems/audit", "home");
  for (const route of lists) {
    await visit(page, route);
    await assertAccessible(page);
  }

  await server.call("PUT", "/market/prices", PRICES);
  await server.call("PUT", "/market/grid", `${GRID_HEADER},,3,50,\n,north,0,4,\n,south,6,5,\n`);
  await enroll("home-1", "north");
  await server.call("POST", "/aggregator/flexoffers?owner=home-1", shiftable("early", "09:00", "12:00", [1]));
  await server.call("PUT", "/clock/time", { now: "2030-03-06T01:00:00Z" });
  await server.call("PUT", "/agent/ders/car?owner=home-1", { kind: "ev", powerKw: 11, energyKwh: 9 });
  await server.call("POST", "/agent/ders/car/flexoffer/400?owner=home-1");
  const bid = (side, energy, price) => ({ id: side, start: "2030-03-06T01:30:00Z", side, energy, price });
  await server.call("POST", "/market/bids", [bid("sell", 4, 35), bid("buy", 2, 150)]);
  await server.call("PUT", "/clock/time", { now: "2030-03-06T01:01:00Z" });

  await visit(page, "grid");
  assert.match(await readChart(page, 0, 1), /^south · Wed 6 Mar, 01:00 UTC Planned 6 kW Limit 5 kW .* Overload 1 kW$/);
  await visit(page, "market/curves");
  assert.match(await readChart(page, 0), /Supply 35 per MWh Demand 150 per MWh Local price 100 per MWh/);
  await visit(page, "market/statements");
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download CSV")]);
  assert.match(`${Buffer.concat(await (await download.createReadStream()).toArray())}`, /\nhome-1,2030-03-01,/);
  await visit(page, "systems/services");
  await press(page.getByRole("row").nth(1), "Grant");
  await page.keyboard.type("home-1\n");
  await sees(page, "home-1 may now use");

  for (const route of [...lists, "offers/home-1/car-1", "macro-offers/macro-1", "home/home-1"]) {
    await visit(page, route);
    assert.equal(await page.getByText("Back to the start").count(), 0, route);
    for (const [viewport, colorScheme] of [
      [PHONE, "dark"],
      [DESKTOP, "light"],
    ]) {
      await page.setViewportSize(viewport);
      await page.emulateMedia({ colorScheme });
      await assertAccessible(page);
    }
  }
});
