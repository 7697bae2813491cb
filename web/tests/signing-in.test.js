import assert from "node:assert/strict";
import { createServer } from "node:http";
import { PHONE, visit } from "../tools/rig.js";
import { assertAccessible, at, press, scene, sees, shiftable } from "./scene.js";

scene("the printed link signs in once, and a token does afterwards", async ({ server, open, expectError }) => {
  const page = await open(server.link);
  await sees(page, "Nothing has been planned yet");
  assert.equal(await page.evaluate(() => document.cookie), "");

  const second = await open(server.link);
  await sees(second, "That link has been used");
  await assertAccessible(second);
  expectError(/401.*authorization\/links/);
  await second.getByLabel("Token").fill("wrong");
  await press(second, "Sign in");
  await sees(second, "This token is not known");
  await second.getByLabel("Token").fill(` ${server.token} `);
  await press(second, "Sign in");
  await sees(second, "Nothing has been planned yet");

  // It may be in the middle of loading.
  expectError(/status of 401/);
  await press(page, "Sign out");
  await page.getByLabel("Token").waitFor();
  await second.reload();
  await sees(second, "Nothing has been planned yet");

  await server.call("POST", "/authorization/mgmt/identities", { name: "home-1", role: "home" });
  await second.goto(await server.linkFor("home-1"));
  await press(second, "Switch to home-1");
  await sees(second, "No devices yet");
});

scene("a home that is enrolled here gets files and a link that work", async ({ server, open, expectError }) => {
  const page = await open(server.link);
  await visit(page, "systems");
  await press(page, "Enroll");
  await page.getByLabel("Name", { exact: true }).fill("home-1");
  await page.keyboard.press("Enter");
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("credentials.toml").click()]);
  const [, token] = /token = "(\w+)"/.exec(Buffer.concat(await (await download.createReadStream()).toArray()));
  const answer = await fetch(`${server.origin}/agent/ders`, { headers: { authorization: `Bearer ${token}` } });
  assert.equal(answer.status, 200);

  await press(page.getByRole("dialog"), "Sign-in link");
  const link = await page.getByRole("textbox", { name: "Link" }).inputValue();
  await assertAccessible(page);
  // As a messenger does, for a preview.
  await fetch(link);
  const tab = await page.context().newPage();
  await tab.goto(link);
  await tab.getByRole("link", { name: "Stay operator" }).click();
  await sees(tab, "Nothing has been planned yet");
  await tab.close();
  const phone = await open(link, { viewport: PHONE });
  await sees(phone, "No devices yet");

  await page.keyboard.press("Escape");
  await press(page, "Done");
  await press(page.getByRole("row", { name: "home-1" }), "Manage");
  await press(page, "Revoke");
  // It may be in the middle of loading.
  expectError(/401/);
  await press(page.getByRole("dialog", { name: "Revoke home-1?" }), "Revoke");
  await phone.getByLabel("Token").waitFor();
  await visit(page, "systems/audit");
  await sees(page, "identity.revoke");
});

scene("a home cannot see another's data", async ({ server, open, enroll, expectError }) => {
  for (const name of ["own", "other"]) {
    await enroll(name);
    const programs = [{ name: "short", energyKwh: [1] }];
    await server.call("PUT", `/agent/ders/of-${name}?owner=${name}`, {
      kind: "appliance",
      name: `Of ${name}`,
      programs,
    });
    await server.call("POST", `/aggregator/flexoffers?owner=${name}`, shiftable(`of-${name}`, "09:00", "10:00", [1]));
  }
  const page = await open(await server.linkFor("own"));
  await sees(page, "Of own");
  expectError(/status of 40[134]/);
  for (const [route, refusal] of [
    ["home/other", 'There is no owner "other"'],
    ["offers/other/of-other", "There is no such page"],
    ["systems", "There is no such page"],
  ]) {
    await visit(page, route);
    await sees(page, refusal);
  }
  const ask = (path) => page.evaluate((path) => fetch(path).then(async (got) => [got.status, await got.text()]), path);
  for (const path of ["/agent/ders", "/aggregator/flexoffers?search=of&outline=true"]) {
    const [, text] = await ask(path);
    assert.ok(text.includes("of-own") && !text.includes("other"), text);
  }
  for (const [path, status] of Object.entries({
    "/aggregator/flexoffers/of-other?outline=true": 404,
    "/market/statements?owner=other": 404,
    "/market/load": 403,
    "/authorization/mgmt/identities": 401,
  })) {
    assert.equal((await ask(path))[0], status, path);
  }
});

scene("a page at another port cannot use the cookie", async ({ server, open, expectError }) => {
  const page = await open(server.link);
  const neighbour = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
  await new Promise((resolve) => neighbour.once("listening", resolve));
  await page.goto(`http://127.0.0.1:${neighbour.address().port}`);
  neighbour.close();
  neighbour.closeAllConnections();
  expectError(/Failed to load resource/);
  const request = { method: "POST", mode: "no-cors", credentials: "include" };
  const body = JSON.stringify(shiftable("forged", "09:00", "10:00", [1]));
  const [response] = await Promise.all([
    page.waitForResponse(/flexoffers/),
    page.evaluate(
      ([url, request]) => void fetch(url, request),
      [`${server.origin}/aggregator/flexoffers`, { ...request, body }],
    ),
  ]);
  assert.equal(response.status(), 403);
  assert.deepEqual((await server.call("GET", "/aggregator/flexoffers")).flexOffer, []);
});

scene("it says when the server is lost, and carries on when that is back", async ({ server, open, expectError }) => {
  const page = await open(server.link);
  await visit(page, "offers");
  await page.getByRole("searchbox").fill("late");
  await sees(page, "No offer matches");
  expectError(/net::ERR_/);
  await server.stop("SIGKILL");
  await sees(page.getByRole("alert"), "The server cannot be reached");

  await server.serve(at("08:00"));
  await server.call("POST", "/aggregator/flexoffers", shiftable("late-one", "09:00", "10:00", [1]));
  await sees(page, "late-one");
  assert.equal(await page.getByRole("alert").innerText(), "");
  assert.equal(await page.evaluate(() => document.activeElement.value), "late");
});
