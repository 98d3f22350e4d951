import { EventEmitter, once } from "node:events";

import type { Page } from "@playwright/test";

import { REFUSED, button, expect, link, openLive, serviceTest as test } from "./support/fixtures.js";

test.use({ tolerated: REFUSED });

async function search(page: Page, condition: string): Promise<void> {
  await page.getByRole("searchbox", { name: "Condition" }).fill(condition);
  await page.keyboard.press("Enter");
}

test("a search of the log goes on in steps, can be stopped, and pages without a script", async ({ page, stalePage, service }) => {
  await service.publish(...Array.from({ length: 12_000 }, (_, n) => ({ id: `v${n}`, type: "page.viewed", data: { n } })));
  await openLive(page, "./events");
  await search(page, "data.n ==");
  await expect(page.getByRole("alert")).toContainText("The condition cannot be read");

  // The later steps are held back, so that the search can be seen under way.
  const steps = new EventEmitter();
  const released = once(steps, "release");
  await page.route("**/functions/events", async (route) => {
    if (route.request().postDataJSON().before) await released;
    await route.continue();
  });
  await search(page, "data.n in [7, 11999]");
  const progress = page.locator("[data-search]");
  await expect(progress).toContainText(/Found 1 among [\d,]+, with \d+% searched/);
  await button(progress, "Stop").click();
  steps.emit("release");
  await button(progress, "Go on").click();
  await expect(progress).toContainText("Found 2 among 12,005. Nothing is left to search.");
  await expect(page.locator("[data-position] .preview")).toHaveText(['{"n":11999}', '{"n":7}']);

  await stalePage.goto("./events");
  await search(stalePage, "data.n == 7");
  await expect(stalePage.locator("[data-search]")).toContainText("Found 0");
  while ((await stalePage.locator("[data-position]").count()) === 0) await link(stalePage.getByRole("main"), "Older").click();
  await expect(stalePage.locator("[data-position] .preview")).toHaveText(['{"n":7}']);
});

test("failed messages are searched by their data, and only those that are ticked are retried", async ({ page, service }) => {
  service.answer = () => 422;
  await service.publish(...[1, 2, 3].map((total) => ({ id: `o${total}`, type: "order.placed", subject: `o${total}`, data: { total } })));
  await expect.poll(() => service.failedIds()).toHaveLength(3);
  service.answer = () => 200;
  await openLive(page, "./failed");
  await search(page, "data.total >= 2");
  await expect(page.locator("[data-message]")).toHaveCount(2);
  await expect(page.locator("[data-bulk]")).toBeHidden();
  await page.getByRole("checkbox", { name: "Select o3" }).check();
  await button(page.locator("[data-bulk]"), "Retry 1 selected").click();
  await expect(page.locator("[data-message] .name")).toHaveText(["o2"]);
  await expect.poll(() => service.acceptedIds()).toEqual(["o3"]);
});

test("one box takes an id, a stream, a key or a name, and goes to its page", async ({ page, stalePage, service }) => {
  await service.addReducer();
  await service.sell("ann-1");
  await service.publish({ id: "one", type: "order.placed", subject: "a/b %20 é" });
  await expect.poll(() => service.totals()).toEqual({ ann: 100 });
  await openLive(page, "./");
  for (const [text, title, content] of [
    [" ann-1 ", /^Event \d/, "sale.made"],
    ["a/b %20 é", "a/b %20 é", "1 event"],
    ["ann", "Reducers", '"cents"'],
    ["billing", "billing", "Backfill"],
    ["sale.made", "sale.made", "data.customer"],
    ["data.cents == 100", "Events", "Found 1"],
    ["biling", "Find", "billing"],
    ["<b>nothing", "Find", "Nothing has <b>nothing"],
  ] as const) {
    await expect(page.locator("[data-connection]")).toHaveText("Live");
    await page.keyboard.press("/");
    await page.keyboard.type(`${text}\n`);
    await expect(page.getByRole("main")).toContainText(content);
    await expect(page.getByRole("heading", { level: 1 })).toHaveText(title);
  }

  await stalePage.goto("./queues/billing");
  await stalePage.getByRole("searchbox", { name: "Find" }).fill("notebook");
  await stalePage.keyboard.press("Enter");
  await expect(stalePage.getByRole("region", { name: "Events" })).toContainText("3 events");
});
