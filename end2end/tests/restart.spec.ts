import { button, expect, observer, openLive, test } from "./support/fixtures.js";

test("a second start resumes, and --reset starts afresh", async ({ page, demo }) => {
  const ids = async () => (await demo.events()).map(({ id }) => id);
  const sync = button(observer(page, "send-receipt"), "sync");
  const restart = async (...flags: string[]) => {
    // An open page would log that its server has gone.
    await page.goto("about:blank");
    expect(await demo.stop()).toBe(0);
    await demo.start(...flags);
    await openLive(page, "./queues");
  };
  await openLive(page, "./queues");
  await sync.click();
  await expect(sync).toHaveAttribute("aria-pressed", "true");
  const first = await ids();

  await restart();
  await expect(sync).toHaveAttribute("aria-pressed", "true");
  const resumed = await demo.events();
  expect(resumed.slice(0, first.length).map(({ id }) => id)).toEqual(first);
  const isHistory = (invoice = "") => /^C?4/.test(invoice);
  expect(resumed.slice(first.length).filter(({ data }) => isHistory(data.invoice))).toEqual([]);
  await expect.poll(async () => (await ids()).length).toBeGreaterThan(resumed.length);

  await restart("--reset");
  await expect(sync).toHaveAttribute("aria-pressed", "false");
  const fresh = new Set(await ids());
  expect(fresh.size).toBeGreaterThan(0);
  expect(first.filter((id) => fresh.has(id))).toEqual([]);
  await expect(observer(page, "warehouse").locator('[data-count="failed"]')).toHaveText("1");
});
