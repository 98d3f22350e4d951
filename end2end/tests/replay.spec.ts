import { button, expect, link, openLive, position, recordLoads, test } from "./support/fixtures.js";
import { CANCELLED, ORDERED, linesOf, pence, totalOf } from "./support/shop.js";

// One test, because a replay of the demo takes 15 seconds.
test("a replay is steered, compared, swapped in and rolled back", async ({ page, demo }) => {
  // A replay gives way to live work, so on a busy machine it takes several times as long.
  test.slow();
  const history = await demo.events();
  const cancellations = history.filter(({ type, data }) => type === CANCELLED && data.customer);
  const cancellers = [...new Set(cancellations.map(({ data }) => Number(data.customer)))].toSorted((a, b) => a - b);
  const customer = Number(cancellers[0]);
  const refunded = totalOf(linesOf(history, customer, [CANCELLED]));
  expect(refunded).toBeLessThan(0);

  await openLive(page, `./reducers?reducer=customers&key=${customer}`);
  const loads = recordLoads(page);
  const reducer = page.locator('[data-reducer="customers"]');
  const generation = (state: string) => reducer.locator(`[data-generation="${state}"]`);
  const [hot, cold, retired] = [generation("hot"), generation("cold"), generation("retired")];
  const sinkShows = reducer.locator("[data-sink] [data-shown]");
  const permille = async () => Number(await cold.getByRole("progressbar").getAttribute("value"));
  // The customer may order again at any moment, so each try reads both sides anew.
  const expectTotalOf = (...types: string[]) =>
    expect(async () => {
      const model = await reducer.locator(`.models [data-key="${customer}"] code`).innerText();
      expect(pence(JSON.parse(model).total)).toBe(totalOf(linesOf(await demo.events(), customer, types)));
    }).toPass({ timeout: 30_000 });
  await expectTotalOf(ORDERED);

  await test.step("it shows its progress", async () => {
    await button(reducer, "Replay").click();
    await expect(cold.locator("[data-outlook]")).toHaveText(/^[\d,]+ of [\d,]+ events · [\d,]+\/s · \d+ s left$/);
    await expect(button(cold, "Swap")).toBeDisabled();
  });

  await test.step("it stands still while paused, and the hot generation goes on", async () => {
    const letTheShopGoOn = async () => {
      const from = await position(hot);
      await expect.poll(() => position(hot)).toBeGreaterThan(from + 8);
    };
    await button(cold, "Pause").click();
    await expect(cold).toContainText("Paused");
    await expect(cold.locator("[data-outlook]")).toHaveText(/^[\d,]+ of [\d,]+ events$/);
    // A batch that is under way still finishes.
    await letTheShopGoOn();
    const stopped = await position(cold);
    await letTheShopGoOn();
    expect(await position(cold)).toBe(stopped);

    const earlier = await permille();
    await button(cold, "Resume").click();
    await expect.poll(permille).toBeGreaterThan(earlier);
  });

  await test.step("an order to swap can be taken back", async () => {
    await button(cold, "Swap when caught up").click();
    await button(cold, "Order the swap").click();
    await expect(cold).toContainText("Swaps when caught up");
    await button(cold, "Call off the swap").click();
    await expect(cold).toContainText("Caught up, and ready to swap", { timeout: 240_000 });
    await expectTotalOf(ORDERED);
  });

  await test.step("the diff has each customer who cancelled, and by how much", async () => {
    const diff = reducer.locator('[data-panel="diff"]');
    const counts = diff.locator("[data-difference]");
    const total = (side: string) => diff.locator(`[data-key="${customer}"] [data-field="total"] [data-side="${side}"]`);
    await link(cold, "Diff").click();
    // A new order leaves its key pending for a moment.
    await expect(async () => {
      await link(diff, "Refresh").click();
      await expect(counts).toHaveText(["0", "0", `${cancellers.length}`, /^[1-9]/, "0"], { timeout: 1000 });
    }).toPass();
    const [before, after] = [await total("hot").innerText(), await total("cold").innerText()];
    expect(pence(JSON.parse(after)) - pence(JSON.parse(before))).toBe(refunded);

    const pageSize = await diff.locator("[data-key]").count();
    await link(diff, "Next").click();
    await expect(page).toHaveURL(`./reducers?reducer=customers&view=diff&generation=2&key=${cancellers[pageSize]}`);
    await expect(diff.locator("[data-key]").first()).toHaveAttribute("data-key", `${cancellers[pageSize]}`);
  });

  await test.step("the swap brings the new total", async () => {
    await button(cold, "Swap").click();
    await button(cold, "Swap now").click();
    await expect(hot).toContainText("Version 2");
    await expect(retired).toContainText("Version 1");
    await expect(reducer).toContainText("Nothing to compare");
    await expect(sinkShows).toHaveText("generation 2");

    await reducer.getByRole("searchbox").fill(` ${customer} `);
    await button(reducer, "Look up").click();
    await expectTotalOf(ORDERED, CANCELLED);
    await expect(reducer.locator('[data-panel="models"]')).not.toContainText("No model has the key");
  });

  await test.step("the rollback brings the old total back", async () => {
    await button(retired, "Roll back").click();
    await button(retired, "Roll back now").click();
    await expect(hot).toContainText("Version 1");
    await expect(retired).toContainText("Version 2");
    await expectTotalOf(ORDERED);
    await expect(sinkShows).toHaveText("generation 1");
  });

  await test.step("both are in the history of swaps", async () => {
    await link(reducer, "Swaps").click();
    await expect(reducer.getByRole("table", { name: "Swaps" }).locator("tbody tr")).toHaveCount(2);
    await link(reducer, "Close").click();
    await expect(reducer.locator("[data-panel]")).toHaveCount(0);
  });

  await test.step("the retired generation can be dropped", async () => {
    await button(retired, "Drop").click();
    await button(retired, "Drop for good").click();
    await expect(retired).toHaveCount(0);
  });
  expect(loads).toEqual([]);
});
