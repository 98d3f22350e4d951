import type { Page } from "@playwright/test";

import { button, expect, observer, openLive, test } from "./support/fixtures.js";
import { modeOfNextOrder } from "./support/shop.js";

/** How long the demo's mail server takes. */
const MAIL_MILLIS = 50;

async function switchMode(page: Page, handler: string, mode: string): Promise<void> {
  const side = button(observer(page, handler), mode);
  await side.click();
  await expect(side).toHaveAttribute("aria-pressed", "true");
}

async function publishMillis(page: Page): Promise<number> {
  const [figure, unit] = (await page.locator('[data-total="publish"]').innerText()).split(" ");
  return Number(figure) * ({ µs: 0.001, ms: 1, s: 1000 }[unit ?? ""] ?? NaN);
}

test("the next event runs in the mode that the handler was switched to", async ({ page, demo }) => {
  await openLive(page, "./queues");
  expect(await modeOfNextOrder(demo)).toBe("async");

  await switchMode(page, "reserve-stock", "sync");
  expect(await modeOfNextOrder(demo)).toBe("sync");

  await button(observer(page, "reserve-stock"), "Back to default (async)").click();
  await expect(observer(page, "reserve-stock")).toContainText("Default: async");
  expect(await modeOfNextOrder(demo)).toBe("async");
});

test("a slow handler shows in the publish time only while it is sync", async ({ page }) => {
  const overview = await page.context().newPage();
  await openLive(overview, "./");
  await openLive(page, "./queues");
  await expect.poll(() => publishMillis(overview)).toBeLessThan(MAIL_MILLIS);

  await switchMode(page, "send-receipt", "sync");
  await expect(observer(page, "send-receipt")).toContainText("By dashboard");
  await expect.poll(() => publishMillis(overview)).toBeGreaterThanOrEqual(MAIL_MILLIS);

  await switchMode(page, "send-receipt", "async");
  await expect.poll(() => publishMillis(overview)).toBeLessThan(MAIL_MILLIS);
});
