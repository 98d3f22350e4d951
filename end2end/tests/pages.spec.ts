import { AxeBuilder } from "@axe-core/playwright";
import type { Page } from "@playwright/test";

import { type Demo, REFUSED_INVOICE } from "./support/demo.js";
import { expect, goTo, openLive, recordLoads, test } from "./support/fixtures.js";
import { setTimers } from "./support/timers.js";

const SECTIONS: { path: string; title: string; text: string; tab?: string }[] = [
  { path: "./", title: "Overview", text: "Retry or discard" },
  { path: "./map", title: "Map", text: "sequence:customer-changes" },
  { path: "./queues", title: "Queues", text: "reserve-stock" },
  { path: "./failed", title: "Failed messages", text: "422" },
  { path: "./reducers", title: "Reducers", text: "Version 2 is waiting for a replay." },
  { path: "./events", title: "Events", text: "shop.line_ordered" },
  { path: "./events/types", title: "Event types", text: "Nobody takes it", tab: "Types" },
  { path: "./events/publish", title: "Publish an event", text: "Data, as JSON", tab: "Publish" },
  { path: "./scheduled", title: "Scheduled", text: "sales-report" },
  { path: "./sources", title: "Sources", text: "shop_products" },
  { path: "./workers", title: "Workers", text: "Alive" },
  { path: "./alerts", title: "Alerts", text: "Receivers" },
  { path: "./erasures", title: "Erasures", text: "Nothing has been erased" },
  { path: "./audit", title: "Audit", text: "Nothing on record" },
];

/** Every route, once the warehouse has refused its first order. */
async function routes(page: Page, demo: Demo): Promise<typeof SECTIONS> {
  const failed = async () => JSON.stringify(await (await page.request.get("./api/v1/failed")).json());
  await expect.poll(failed).toContain(REFUSED_INVOICE);
  const id = (await failed()).match(/"id":(\d+)/)?.[1];
  // The demo's own timers soon fire. This one waits, so that it can be opened.
  await setTimers(demo.site.database, { type: "shop.sale_ended", timer: "sale", after: 3600, causation_id: "the-sale" });
  const timer = (await (await page.request.get("./scheduled?name=sale")).text()).match(/data-timer="(\d+)"/)?.[1];
  return [
    ...SECTIONS,
    { path: "./queues/warehouse?state=failed", title: "warehouse", text: "Open in the journal" },
    { path: "./queues/reserve-stock?period=day", title: "reserve-stock", text: "Backfill" },
    { path: `./failed?view=messages&message=${id}`, title: "Failed messages", text: "had no shelf" },
    { path: "./reducers?reducer=customers&key=12000", title: "Reducers", text: "History" },
    { path: "./reducers/editor", title: "Scratch editor", text: "[projections.monthly]" },
    { path: "./events/main/1", title: "Event 1", text: "After the upcasts" },
    { path: "./map?node=name:warehouse", title: "Map", text: "Upstream" },
    { path: "./events/types?type=shop.line_ordered", title: "shop.line_ordered", text: "data.unit_price" },
    { path: `./events/stream?stream=invoice-${REFUSED_INVOICE}`, title: `invoice-${REFUSED_INVOICE}`, text: "422" },
    { path: "./events?where=data.quantity>1", title: "Events", text: "Found 30" },
    { path: "./find?q=line", title: "Find", text: "shop.line_cancelled" },
    { path: `./scheduled?timer=${timer}`, title: "Scheduled", text: "the-sale" },
    { path: "./queues/abandoned-baskets", title: "abandoned-baskets", text: "A timer rule" },
  ];
}

test("every route hydrates with no error in the console, and fits a phone", async ({ page, demo }) => {
  await page.setViewportSize({ width: 375, height: 700 });
  for (const { path, title, text } of await routes(page, demo)) {
    await openLive(page, path);
    await expect(page).toHaveTitle(`${title} · Ensue`);
    await expect(page.getByRole("main")).toContainText(text);
    expect(await page.locator("html").evaluate((html) => html.scrollWidth), path).toBe(375);
  }
});

for (const colorScheme of ["light", "dark"] as const) {
  test(`axe finds nothing serious in the ${colorScheme} theme`, async ({ page, demo }) => {
    test.slow();
    await page.emulateMedia({ colorScheme });
    for (const { path } of await routes(page, demo)) {
      await openLive(page, path);
      const { violations } = await new AxeBuilder({ page }).analyze();
      const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
      expect.soft(serious.map(({ id, nodes }) => `${id}: ${nodes[0]?.html}`), path).toEqual([]);
    }
  });
}

test("counts move, and links change the page, without a reload", async ({ page }) => {
  await openLive(page, "./queues/reserve-stock");
  const loads = recordLoads(page);
  const done = page.locator('[data-total="done"]');
  await expect(done).not.toHaveText(await done.innerText());

  for (const { title, tab } of SECTIONS) {
    const own = await goTo(page, tab ?? title);
    await expect(page.getByRole("heading", { level: 1 })).toHaveText(title);
    await expect(own).toHaveAttribute("aria-current", title === "Events" ? "true" : "page");
  }
  expect(loads).toEqual([]);
});

test.describe("without JavaScript", () => {
  test.use({ javaScriptEnabled: false });

  test("each page is whole, and says that live updates are off", async ({ page, demo }) => {
    for (const { path, text } of await routes(page, demo)) {
      await page.goto(path);
      await expect(page.locator("[data-connection]")).toHaveText("Live updates are off");
      await expect(page.getByRole("main")).toContainText(text);
    }
  });
});
