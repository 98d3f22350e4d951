import type { Locator, Page } from "@playwright/test";

import { button, expect, link, observer, openLive, test } from "./support/fixtures.js";

function chart(page: Page, id: string): Locator {
  return page.locator(`[data-chart="${id}"]`);
}

/** What a chart shows over the column that is pointed at or chosen. */
function shownValues(column: Locator): Promise<string> {
  return column.evaluate((element) => getComputedStyle(element, "::after").content);
}

test.use({ timezoneId: "Asia/Kolkata" });

test("a new demo's charts soon have several values, marks and a choice of period and zone", async ({ page, stalePage }) => {
  await openLive(page, "./queues");
  await button(observer(page, "reserve-stock"), "sync").click();
  await expect(button(observer(page, "reserve-stock"), "sync")).toHaveAttribute("aria-pressed", "true");
  await openLive(page, "./");
  const periods = page.getByRole("navigation", { name: "Period" });
  await expect(periods.locator("[aria-current]")).toHaveText("5 minutes");
  for (const [id, text] of Object.entries({ done: /[1-9][\d,]* finished/, backlog: /unfinished/, lag: /behind/, "run-time": /s median\n.*s 99th/ })) {
    const values = async () => (await chart(page, id).locator("[data-text]").evaluateAll((all) => all.map((one) => one.getAttribute("data-text"))));
    await expect.poll(async () => (await values()).filter((one) => text.test(one ?? "")).length, { timeout: 60_000 }).toBeGreaterThan(1);
  }
  await expect(chart(page, "run-time").locator(".scale span")).toHaveText([/\d .?s/, /\d .?s/, "0"]);

  const switched = chart(page, "done").locator('[data-text*="switched reserve-stock"]');
  await expect(switched).toHaveAttribute("data-mark", "switch");
  await page.getByText("changes marked").click();
  await expect(page.locator(".chart-notes li").last()).toContainText(/a release added .* other changes/);

  await link(periods, "Day").click();
  await expect(chart(page, "done")).toContainText("a bar for each 20 min");
  const plot = chart(page, "failures").getByRole("slider");
  await plot.focus();
  await page.keyboard.press("Home");
  await page.keyboard.press("ArrowRight");
  await expect(plot).toHaveAttribute("aria-valuenow", "1");
  expect(await shownValues(plot.locator(".chosen"))).toMatch(/\d\d:[024]0 to \d\d:[024]0.*0 failed/);

  await page.getByRole("button", { name: "Times: UTC" }).click();
  await expect(plot).toHaveAttribute("aria-valuetext", /^\d\d:[135]0 to/);
  await openLive(page, "./events/main/1");
  await expect(page.getByRole("region", { name: "Event", exact: true })).toContainText(/Recorded\s*[\d: -]+ UTC\+05:30/);

  await stalePage.goto("./?period=month");
  const latest = chart(stalePage, "done").locator('[data-text*="finished"]').last();
  expect(await shownValues(latest)).toBe("none");
  await latest.hover();
  expect(await shownValues(latest)).toMatch(/\d finished/);
});
