import type { Page } from "@playwright/test";

import type { Demo } from "./support/demo.js";
import { button, expect, observer, openLive, test } from "./support/fixtures.js";

/** How long the demo's mail server takes. */
const MAIL_MILLIS = 50;

async function switchMode(page: Page, handler: string, mode: string): Promise<void> {
  const side = button(observer(page, handler), mode);
  await side.click();
  await expect(side).toHaveAttribute("aria-pressed", "true");
}

/** The mode that `reserve-stock` runs in for the first order that is placed from now on. */
async function modeOfNextOrder(demo: Demo): Promise<string | undefined> {
  const known = (await demo.events()).length;
  let mode: string | undefined;
  await expect(async () => {
    const later = (await demo.events()).slice(known);
    const invoice = later.find(({ type }) => type === "shop.line_ordered")?.data.invoice;
    mode = later.find(({ type, data }) => type === "shop.stock_reserved" && data.invoice === invoice)?.data.mode;
    expect(mode).toBeDefined();
  }).toPass({ timeout: 30_000 });
  return mode;
}

async function publishMillis(page: Page): Promise<number> {
  const [figure, unit] = (await page.locator('[data-total="publish"]').innerText()).split(" ");
  return Number(figure) * ({ µs: 0.001, ms: 1, s: 1000 }[unit ?? ""] ?? NaN);
}

test("the next event runs in the mode that the handler was switched to", async ({ page, demo }) => {
  await openLive(page, "/");
  expect(await modeOfNextOrder(demo)).toBe("async");

  await switchMode(page, "reserve-stock", "sync");
  expect(await modeOfNextOrder(demo)).toBe("sync");

  await button(observer(page, "reserve-stock"), "Back to default (async)").click();
  await expect(observer(page, "reserve-stock")).toContainText("Default: async");
  expect(await modeOfNextOrder(demo)).toBe("async");
});

test("a slow handler shows in the publish time only while it is sync", async ({ page }) => {
  await openLive(page, "/");
  await expect.poll(() => publishMillis(page)).toBeLessThan(MAIL_MILLIS);

  await switchMode(page, "send-receipt", "sync");
  await expect.poll(() => publishMillis(page)).toBeGreaterThanOrEqual(MAIL_MILLIS);

  await switchMode(page, "send-receipt", "async");
  await expect.poll(() => publishMillis(page)).toBeLessThan(MAIL_MILLIS);
});
