import { exchange, get, withQuery } from "../../lib/api.js";
import { button, filter } from "../../lib/controls.js";
import { h } from "../../lib/dom.js";
import { MILLIONTH, money, quantity, sum } from "../../lib/format.js";
import { cursor, href } from "../../lib/route.js";
import { inputValue } from "../../lib/time.js";
import { badge, card, empty, fileLink, note, pager, table } from "../../lib/widgets.js";

const PAGE_SIZE = 50;

/** @param {import("../../lib/route.js").View} view */
export async function statements({ query, now }) {
  const month = query.get("month") || inputValue(now).slice(0, 7);
  /** @type {Api.Statements} */
  const page = await get("/market/statements", { month, limit: PAGE_SIZE, after: cursor(query) });
  const amount = (/** @type {number} */ millionths) => money(millionths * MILLIONTH, page.currency);
  const remark = (/** @type {Api.Statement} */ { asAggregator, missingReadings, estimatedPrices }) => [
    asAggregator && badge(`Earned ${amount(sum(Object.values(asAggregator)))} as aggregator`),
    missingReadings > 0 && badge("Readings missing", "warning"),
    estimatedPrices > 0 && badge("Estimated prices", "warning"),
  ];
  const list = table("Statements", page.statements, ({ owner }) => owner, [
    ["Owner", ({ owner }) => h("a", { href: href("home", owner) }, owner)],
    ["Metered", ({ meteredKwh }) => quantity(meteredKwh, "kWh"), "number wide"],
    ["Unmanaged", ({ unmanaged }) => amount(unmanaged), "number wide"],
    ["Paid", ({ paid }) => amount(paid), "number"],
    ["Saved", ({ paid, unmanaged }) => amount(unmanaged - paid), "number"],
    ["Remarks", remark, "wide"],
  ]);
  const nothing = empty("market", "No bills for this month", "A day is billed 20 minutes after its end.");
  const controls = [filter("Month", "month", month, "month"), button("Download CSV", () => download(month))];
  const explanation = note("Unmanaged is what the same energy would have cost had no device waited.");
  return card("By month", [page.statements.length ? [list, explanation] : nothing, pager(query, page.next)], controls);
}

/**
 * All pages, as one file with one header.
 * @param {string} month
 */
async function download(month) {
  let [file, after] = ["", /** @type {string | null} */ ("")];
  while (after !== null) {
    const { headers, text } = await exchange(withQuery("/market/statements", { month, format: "csv", after }));
    file += file ? text.slice(text.indexOf("\n") + 1) : text;
    after = headers.get("vme-next");
  }
  fileLink(`statements-${month}.csv`, file).click();
}
