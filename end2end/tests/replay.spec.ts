import type { ShopEvent } from "./support/demo.js";
import { button, expect, openLive, recordLoads, test } from "./support/fixtures.js";

const ORDERED = "shop.line_ordered";
const CANCELLED = "shop.line_cancelled";

const pence = (pounds: unknown) => Math.round(Number(pounds) * 100);

function totalOf(events: ShopEvent[], customer: number, types: string[]): number {
  return events
    .filter(({ type, data }) => types.includes(type) && data.customer === customer)
    .reduce((sum, { data }) => sum + Number(data.quantity) * pence(data.unit_price), 0);
}

test("a replay shows its progress, and the swap brings the new total", async ({ page, demo }) => {
  test.slow();
  const history = await demo.events();
  const customer = Number(history.find(({ type, data }) => type === CANCELLED && data.customer)?.data.customer);
  expect(totalOf(history, customer, [CANCELLED])).toBeLessThan(0);

  await openLive(page, `/reducers?reducer=customers&key=${customer}`);
  const loads = recordLoads(page);
  const reducer = page.locator('[data-reducer="customers"]');
  // The customer may order again at any moment, so each try reads both sides anew.
  const expectTotalOf = (...types: string[]) =>
    expect(async () => {
      const model = await reducer.locator(`[data-key="${customer}"] code`).innerText();
      expect(pence(JSON.parse(model).total)).toBe(totalOf(await demo.events(), customer, types));
    }).toPass({ timeout: 30_000 });
  await expectTotalOf(ORDERED);

  await button(reducer, "Replay").click();
  const permille = async () => Number(await reducer.getByRole("progressbar").getAttribute("value"));
  await expect.poll(permille).toBeGreaterThan(0);
  const earlier = await permille();
  await expect(button(reducer, "Swap")).toBeDisabled();
  await expect.poll(permille).toBeGreaterThan(earlier);
  await expect(button(reducer, "Swap")).toBeEnabled({ timeout: 60_000 });
  await expectTotalOf(ORDERED);

  await button(reducer, "Swap").click();
  await button(reducer, "Swap now").click();
  await expect(reducer.locator('[data-generation="hot"]')).toContainText("Version 2");
  await expect(reducer.locator('[data-generation="retired"]')).toContainText("Version 1");
  await expectTotalOf(ORDERED, CANCELLED);
  expect(loads).toEqual([]);
});
