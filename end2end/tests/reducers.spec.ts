import { button, expect, link, openLive, position, test } from "./support/fixtures.js";
import { ORDERED, linesOf, pence, totalOf } from "./support/shop.js";

const CUSTOMER = 12_000;

test("a key's history shows the model after each event, and the key can be replayed", async ({ page, demo }) => {
  const events = await demo.events();
  const lines = linesOf(events, CUSTOMER, [ORDERED]);
  const runningTotals = lines.map((_, index) => totalOf(lines.slice(0, index + 1)));
  expect(lines.length).toBeGreaterThan(20);

  await openLive(page, `./reducers?reducer=customers&key=${CUSTOMER}`);
  const reducer = page.locator('[data-reducer="customers"]');
  // A history has only the events that its generation has folded.
  await expect.poll(() => position(reducer.locator('[data-generation="hot"]'))).toBeGreaterThanOrEqual(events.length);
  const totals = async () => {
    const models = await reducer.locator("[data-model]").allInnerTexts();
    return models.map((model) => pence(JSON.parse(model).total));
  };
  await link(reducer.locator(`[data-key="${CUSTOMER}"]`), "History").click();
  await expect.poll(totals).toEqual(runningTotals.slice(0, 10));
  await link(reducer, "Next").click();
  await expect.poll(totals).toEqual(runningTotals.slice(10, 20));
  await openLive(page, page.url());
  expect(await totals()).toEqual(runningTotals.slice(10, 20));

  await button(reducer, "Replay this key").click();
  await expect(page.getByRole("status")).toHaveText(`Replayed the key ${CUSTOMER} of customers.`);
  await link(reducer, "See the stored model").click();
  await expect(async () => {
    const model = await reducer.locator(`[data-key="${CUSTOMER}"] code`).innerText();
    expect(pence(JSON.parse(model).total)).toBe(totalOf(linesOf(await demo.events(), CUSTOMER, [ORDERED])));
  }).toPass();
});

test("a paused sink shows its lag, and catches up when resumed", async ({ page }) => {
  await openLive(page, "./reducers");
  const reducer = page.locator('[data-reducer="customers"]');
  const sink = reducer.locator('[data-sink="sequence:customer-changes"]');
  const waiting = sink.locator('[data-count="waiting"]');
  await expect(reducer.locator("[data-skipped]")).toHaveText(/^Skipped [\d,]+ events with no key$/);
  await expect(sink.locator("[data-shown]")).toHaveText("generation 1");
  await expect(sink.locator('[data-count="failed"]')).toHaveText("0");

  await button(sink, "Pause").click();
  await expect(sink).toContainText("Paused");
  await expect(sink).toContainText(/since ([2-9]|\d\d) s ago/);
  await expect(waiting).not.toHaveText("0");

  await button(sink, "Resume").click();
  await expect(waiting).toHaveText("0");
  await expect(sink).not.toContainText("Paused");
});
