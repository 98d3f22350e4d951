import { button, expect, openLive, test } from "./support/fixtures.js";

/** The warehouse refuses the first live order once. */
const INVOICE = "600001";

test("Retry delivers a failed message, and the ones held behind it", async ({ page, demo }) => {
  await openLive(page, "/failed");
  const message = page.locator("[data-message]", { hasText: `invoice-${INVOICE}` });
  await message.getByRole("link").click();
  const detail = page.getByRole("complementary", { name: "Message" });
  await expect(detail).toContainText("HTTP 422");
  await expect(detail).toContainText("had no shelf");
  expect(await demo.accepted(INVOICE)).toBe(0);

  await button(message, "Retry").click();

  const events = await demo.events();
  const lines = events.filter(({ type, data }) => type === "shop.line_ordered" && data.invoice === INVOICE);
  expect(lines.length).toBeGreaterThan(0);
  await expect.poll(() => demo.accepted(INVOICE)).toBe(lines.length);
  await expect(message).toHaveCount(0);
});
