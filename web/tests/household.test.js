import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { PHONE, program, visit } from "../tools/rig.js";
import { assertAccessible, at, GRID_HEADER, HOURLY, hourlyPrices, PRICES, press, scene, sees, tabTo } from "./scene.js";

const ON_A_PHONE = { viewport: PHONE, hasTouch: true };

const isTurning = (page) => page.locator(".drum").evaluate((drum) => drum.getAnimations().length > 0);

/** The real `der-washer`, with simulated pins and a clock that follows its input. */
function startWasher(server) {
  const cwd = server.folder;
  execFileSync(program("vme"), ["enroll", "home-1", "--role", "home", "--out", "home-1"], { cwd, stdio: "pipe" });
  const flags = ["run", "--credentials", "home-1", "--simulate", "--simulated-time", at("08:00")];
  const child = spawn(program("der-washer"), flags, { cwd, stdio: ["pipe", "pipe", "ignore"] });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const movesUntil = async (time) => {
    child.stdin.write(`${at(time)}\n`);
    let moves = 0;
    while (JSON.parse((await lines.next()).value).now !== at(time)) moves++;
    return moves;
  };
  return { movesUntil, stop: () => child.kill() };
}

scene("a wash is booked in three taps, and the drum turns when the motor does", async ({ server, open, advance }) => {
  // So dear that even a Lego motor saves some cents.
  await server.call(
    "PUT",
    "/market/prices",
    hourlyPrices(
      at("08:00"),
      HOURLY.map((price) => price * 1000),
    ),
  );
  const washer = startWasher(server);
  try {
    const page = await open(await server.linkFor("home-1"), ON_A_PHONE);
    await page.getByRole("radio", { name: "Cotton" }).tap();
    await page.getByRole("radio", { name: "17:00", exact: true }).tap();
    await assertAccessible(page);
    // The times on offer change meanwhile, and the choice stays.
    await advance("08:16");
    await sees(page, "08:16");
    await page.getByRole("button", { name: "Book" }).tap();
    await sees(page, "It will be done by 17:00");

    await advance("08:17");
    await sees(page, "Starts at 12:00");
    await sees(page, /^The cheapest .+ before 17:00\.$/);
    await advance("11:59");
    assert.deepEqual([await washer.movesUntil("11:59"), await isTurning(page)], [0, false]);

    assert.ok((await washer.movesUntil("12:01")) > 0);
    await advance("12:01");
    await sees(page, "Running");
    assert.equal(await isTurning(page), true);
    await assertAccessible(page);

    await washer.movesUntil("15:00");
    await advance("15:00");
    await sees(page, "Nothing planned");
    assert.deepEqual([await washer.movesUntil("15:01"), await isTurning(page)], [0, false]);

    await server.call("PUT", "/clock/time", { now: "2030-03-06T01:00:00Z" });
    const [{ unmanaged, paid }] = (await server.call("GET", "/market/statements?owner=home-1")).statements;
    assert.ok(unmanaged - paid > 50_000, `${unmanaged} and ${paid}`);
    await sees(page.locator(".saving .figure"), (Math.round((unmanaged - paid) / 1e4) / 100).toFixed(2));
  } finally {
    washer.stop();
  }
});

scene("by keyboard alone, a car is added, given a target and started", async ({ server, open, enroll, advance }) => {
  await server.call("PUT", "/market/prices", PRICES);
  await enroll("home-1");
  const page = await open(await server.linkFor("home-1"), { timezoneId: "Europe/Paris" });
  const use = async (name) => {
    await tabTo(page, page.getByRole("button", { name, exact: true }));
    await page.keyboard.press("Enter");
  };
  await use("Add a device");
  await page.keyboard.type("Blue car");
  await page.keyboard.press("Tab");
  await page.keyboard.type("Car");
  await assertAccessible(page);
  await use("Add");
  await sees(page, "Nothing planned");
  assert.deepEqual(await server.call("GET", "/agent/home?owner=home-1"), { timezone: "Europe/Paris" });

  await use("Set target");
  await page.keyboard.press("Control+a");
  await page.keyboard.type("11\n");
  await sees(page, "It will be done by tomorrow 07:00");
  await advance("08:01");
  await sees(page, "Starts at 13:00");
  await sees(page, "11 kWh in the cheapest hours before tomorrow 07:00.");
  await use("Start now");
  await sees(page, "Charging at 11 kW");
  await sees(page, "It runs without waiting");
});

scene("a target is kept, and one for the day leaves the night's charge", async ({ server, open, enroll, advance }) => {
  await server.call("PUT", "/market/prices", PRICES);
  await enroll("home-1");
  await server.call("PUT", "/agent/home?owner=home-1", { timezone: "UTC" });
  const car = { kind: "ev", powerKw: 11, energyKwh: 20, rules: [{ from: "18:00", until: "07:00" }] };
  await server.call("PUT", "/agent/ders/car?owner=home-1", car);
  const page = await open(await server.linkFor("home-1"), ON_A_PHONE);
  const setTarget = async (fields, outcome) => {
    await press(page, "Set target");
    for (const [label, value] of Object.entries(fields)) await page.getByLabel(label).fill(value);
    await press(page.getByRole("dialog"), "Set target");
    await sees(page.getByRole("main"), outcome);
  };
  await setTarget({ "The whole charge": "40", "Ready by": "2030-03-06T06:30" }, "done by tomorrow 06:30");
  await setTarget({ "Ready by": "2030-03-06T06:00" }, "done by tomorrow 06:00");
  await setTarget({ "The whole charge": "8", "Ready by": "2030-03-05T14:00" }, "done by 14:00");
  await advance("17:00");
  await sees(page, "40 kWh in the cheapest hours before tomorrow 06:00");

  await press(page, "Settings");
  await page.getByLabel("Charger, kW").fill("7.4");
  await press(page, "Save");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  const changed = await server.call("GET", "/agent/ders/car?owner=home-1");
  assert.deepEqual([changed.powerKw, changed.rules], [7.4, car.rules]);
  await press(page, "Settings");
  await press(page, "Remove this device");
  await press(page, "Remove");
  await sees(page, "No devices yet");
});

scene("a time that a limit has forced is not called the cheapest", async ({ server, open, enroll, advance }) => {
  await server.call("PUT", "/market/prices", PRICES);
  const bases = Object.entries({ "08:00": 0, "12:00": 5, "13:00": 0 });
  await server.call("PUT", "/market/grid", GRID_HEADER + bases.map(([time, kw]) => `${at(time)},,${kw},5,\n`).join(""));
  await enroll("home-1");
  const programs = [{ name: "long", minutes: 60, powerKw: 2 }];
  await server.call("PUT", "/agent/ders/washer?owner=home-1", { kind: "appliance", programs });
  await server.call("POST", "/agent/ders/washer/flexoffer/540?owner=home-1");
  await advance("08:01");
  const page = await open(await server.linkFor("home-1"), ON_A_PHONE);
  await sees(page, "Starts at 13:00");
  await sees(page, "Planned around prices and the room on the grid, and done by 17:00.");
});

scene("a device that is named with HTML stays text", async ({ server, open, enroll, advance }) => {
  const name = `<img src=x onerror="alert('1')"><b>?a=%2F#&/</b>`;
  await server.call("PUT", "/market/prices", PRICES);
  await server.call("PUT", "/market/grid", `${GRID_HEADER},"${name.replaceAll('"', '""')}",0,5,\n`);
  await enroll("home-1", name);
  const programs = [{ name, energyKwh: [1] }];
  await server.call("POST", "/agent/ders?owner=home-1", { id: name, name, kind: "appliance", programs });
  const assertText = async (page) => {
    await sees(page, name);
    assert.equal(await page.locator("main img, dialog img").count(), 0);
  };

  const phone = await open(await server.linkFor("home-1"), ON_A_PHONE);
  await assertText(phone);
  await phone.getByRole("radio", { name: "22:00" }).tap();
  await press(phone, "Book");
  await sees(phone, "It will be done by");
  await advance("08:01");

  const page = await open(server.link);
  for (const route of ["macro-offers", "systems", "offers"]) {
    await visit(page, route);
    await assertText(page);
  }
  await page.getByRole("link", { name }).click();
  await sees(page, "The schedule begins");
  await assertText(page);
  await press(page, "Withdraw");
  await press(page.getByRole("dialog"), "Withdraw");
  await sees(phone, "Nothing planned");
});
