// The main actions, in each way that the dashboard can be served.

import { REFUSED_INVOICE } from "./support/demo.js";
import { button, confirm, expect, goTo, link, observer, test } from "./support/fixtures.js";
import { ORDERED, modeOfNextOrder } from "./support/shop.js";

const PREFIX = 'prefix = "/ops/ensue"';
const WAYS = [
  { way: "without JavaScript", javaScriptEnabled: false, settings: "" },
  { way: "under a prefix", javaScriptEnabled: true, settings: PREFIX },
  { way: "under a prefix and without JavaScript", javaScriptEnabled: false, settings: PREFIX },
];

for (const { way, javaScriptEnabled, settings } of WAYS) {
  test.describe(way, () => {
    test.use({ javaScriptEnabled, settings });

    test("a handler is switched, a message retried and a reducer replayed", async ({ page, demo, behindNginx }) => {
      const main = page.getByRole("main");
      const go = async (title: string) => {
        await goTo(page, title);
        await expect(page.getByRole("heading", { level: 1 })).toHaveText(title);
        await expect(page.locator("[data-connection]")).toHaveText(javaScriptEnabled ? "Live" : /off$/);
      };
      expect(new URL(demo.dashboard).pathname).toBe(settings ? "/ops/ensue/" : behindNginx ? "/behind/nginx/" : "/");
      await page.goto("./");

      await go("Queues");
      const sync = button(observer(page, "reserve-stock"), "sync");
      await sync.click();
      await expect(sync).toHaveAttribute("aria-pressed", "true");
      expect(await modeOfNextOrder(demo)).toBe("sync");

      await go("Failed messages");
      await link(main, "Messages").click();
      await expect(page).toHaveURL("./failed?view=messages");
      await main.getByRole("searchbox", { name: "Key" }).fill(`invoice-${REFUSED_INVOICE}`);
      await button(main, "Filter").click();
      await expect(page).toHaveURL(new RegExp(`^${demo.dashboard}failed\\?view=messages&key=invoice-`));
      const filtered = page.url();
      await expect(async () => {
        if (!javaScriptEnabled) await page.reload();
        await expect(page.locator("[data-message]")).toHaveCount(1, { timeout: 500 });
      }).toPass();
      expect(await demo.accepted(REFUSED_INVOICE)).toBe(0);
      await button(page.locator("[data-message]"), "Retry").click();
      const lines = (await demo.events()).filter(({ type, data }) => type === ORDERED && data.invoice === REFUSED_INVOICE);
      await expect.poll(() => demo.accepted(REFUSED_INVOICE), { timeout: 30_000 }).toBe(lines.length);
      expect(lines.length).toBeGreaterThan(0);
      expect(page.url().replace(/[?&]$/, "")).toBe(filtered);

      await go("Reducers");
      const reducer = page.locator('[data-reducer="customers"]');
      await button(reducer, "Replay").click();
      await expect(reducer.locator('[data-generation="cold"]')).toContainText("Version 2");
      await link(reducer, "Diff").click();
      await expect(reducer.locator('[data-difference="pending"]')).toHaveText(/^[1-9]/);
      await confirm(reducer, "Cancel", "Cancel replay");
      await expect(reducer).toContainText("Version 2 is waiting for a replay.");
    });
  });
}
