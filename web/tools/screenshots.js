// Takes the README's picture from the demo. Given a folder, it takes every page into that, in each size and theme.

import { join } from "node:path";
import { DESKTOP, launchBrowser, PHONE, ROOT, Server, visit } from "./rig.js";

const PAGES = [
  "overview",
  "offers",
  "offers?search=washer",
  "macro-offers",
  "macro-offers/macro-1",
  "grid",
  "grid?prices=1",
  "market/prices",
  "market/curves",
  "market/clearings",
  "market/statements",
  "systems/members",
  "systems/services",
  "systems/rules",
  "systems/audit",
  "home/home-1",
  "home/home-3",
];

const [folder] = process.argv.slice(2);
const [demo, browser] = await Promise.all([new Server().start("demo"), launchBrowser()]);
try {
  const page = await browser.newPage({ viewport: DESKTOP, timezoneId: "UTC", deviceScaleFactor: folder ? 1 : 1.5 });
  // By then there are readings and bills, and the cars have come home. The clock slows down once it is looked at.
  await demo.printed(/^2027-04-07 2[1-3]:/);
  await page.goto(demo.link);
  if (!folder) {
    await visit(page, "overview");
    await page.screenshot({ path: join(ROOT, "docs/dashboard.png"), fullPage: true });
  } else {
    const [{ owner, id }] = (await demo.call("GET", "/aggregator/flexoffers?order=newest&search=washer")).flexOffer;
    for (const route of [...PAGES, `offers/${owner}/${id}`]) {
      await visit(page, route);
      for (const [size, viewport] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
        await page.setViewportSize(viewport);
        for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
          await page.emulateMedia({ colorScheme });
          const path = join(folder, `${route.replace(/\W+/g, "-")}.${size}.${colorScheme}.png`);
          await page.screenshot({ path, fullPage: true });
        }
      }
    }
  }
} finally {
  await Promise.all([browser.close(), demo.remove()]);
}
