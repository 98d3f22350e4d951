// Projections, upcasts and conditions, from the config of the real `ensue`.

import { AxeBuilder } from "@axe-core/playwright";
import type { Page } from "@playwright/test";

import { attention, button, confirm, expect, link, navigation, openLive, recordLoads, serviceTest as test } from "./support/fixtures.js";

const PROJECTION = `[projections.totals]
key = ["customer"]

[[projections.totals.on]]
events = ["sale.made"]
add.cents = "data.cents"
`;
/** Its comment would end the textarea if it were taken for markup, and the teapot is two units of UTF-16. */
const EDITED = `\n# </textarea><b>Doubled</b> &amp; 🫖\n${PROJECTION.replace('"data.cents"', '"data.cents * 2"')}`;
const MISTAKEN = EDITED.replace("* 2", "* ? 2");

const definition = (page: Page) => page.getByLabel("Definition", { exact: true });
const preview = (page: Page) => page.getByRole("region", { name: "Preview" });
const toCopy = (page: Page) => page.getByLabel("TOML to copy");

async function tryText(page: Page, text: string): Promise<void> {
  await definition(page).fill(text);
  await button(page.getByRole("main"), "Preview").click();
}

async function expectMistakeInPlace(page: Page): Promise<void> {
  const mistake = page.getByRole("alert");
  await expect(mistake).toContainText("Line 8, column 27: ");
  await expect(mistake).not.toContainText(/character \d/);
  await expect(mistake.locator("pre")).toHaveText('add.cents = "data.cents * ? 2"');
  await expect(mistake.locator("mark")).toHaveText("?");
  await expect(definition(page)).toHaveValue(MISTAKEN);
  await expect(toCopy(page)).toHaveCount(0);
}

/** The checks of `pages.spec.ts`, for the states that no URL leads to. */
async function expectAccessibleOnPhone(page: Page): Promise<void> {
  expect(await page.locator("html").evaluate((html) => html.scrollWidth)).toBe(375);
  const { violations } = await new AxeBuilder({ page }).analyze();
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  expect(serious.map(({ id, nodes }) => `${id}: ${nodes[0]?.html}`)).toEqual([]);
}

test("an edit is previewed, copied into the config, compared and swapped in", async ({ page, context, service }) => {
  await service.sell("ann-1", "ann-2", "bob-1");
  await service.add(PROJECTION);
  await expect.poll(() => service.totals()).toEqual({ ann: 200, bob: 100 });
  const [main, reducer] = [page.getByRole("main"), page.locator('[data-reducer="totals"]')];
  const tile = (state: string) => reducer.locator(`[data-generation="${state}"]`);
  await page.setViewportSize({ width: 375, height: 700 });
  await openLive(page, "./reducers");
  const loads = recordLoads(page);
  await link(reducer, "Try an edit").click();
  await expect(definition(page)).toHaveValue(PROJECTION);

  await test.step("a mistake is shown in place, and gets the caret", async () => {
    await tryText(page, MISTAKEN);
    await expectMistakeInPlace(page);
    await expect(definition(page)).toBeFocused();
    await expect(definition(page)).toHaveJSProperty("selectionStart", MISTAKEN.indexOf("?"));
    await expectAccessibleOnPhone(page);
  });

  await test.step("a new status leaves what is typed alone", async () => {
    await definition(page).fill(EDITED);
    service.answer = () => 422;
    await service.placeOrders("refused");
    await expect(navigation(page, "Failed messages").locator(".tally")).toHaveText("1");
    await expect(definition(page)).toHaveValue(EDITED);
  });

  await test.step("the preview has the new totals, and stores nothing", async () => {
    await button(main, "Preview").click();
    await expect(preview(page).locator("[data-sample]")).toHaveText(["3", "2", "0", "0", "0"]);
    await expect(preview(page).locator("[data-key] code")).toHaveText(['{"cents":400}', '{"cents":200}']);
    await expect(preview(page)).toContainText("the whole log");
    await expect(page.getByRole("alert")).toHaveCount(0);
    await expectAccessibleOnPhone(page);
    expect(await service.generations()).toEqual(["hot 1"]);
    expect(loads).toEqual([]);
  });

  await test.step("the copied text starts a replay", async () => {
    await context.grantPermissions(["clipboard-read", "clipboard-write"]);
    await button(main, "Copy").click();
    await expect(main).toContainText("Copied.");
    const copied = await page.evaluate<string>("navigator.clipboard.readText()");
    expect(copied).toBe(EDITED);
    // An open page would log that its server has gone.
    await page.goto("about:blank");
    await service.redeploy(PROJECTION, copied);
    await openLive(page, "./reducers");
    await expect(tile("cold")).toContainText("Caught up, and ready to swap");
    await expect(tile("hot")).toContainText("Not the deployed definition");
    await expect(tile("cold")).not.toContainText("Not the deployed definition");
    await expect(tile("cold").locator("[data-definition]")).toContainText("data.cents * 2");
    await expect(reducer.locator("[data-outdated]")).toHaveCount(0);
  });

  await test.step("the change of definition stands beside the diff", async () => {
    await link(tile("cold"), "Diff").click();
    const diff = reducer.locator('[data-panel="diff"]');
    await expect(diff.locator("del")).toHaveText('- add.cents = "data.cents"');
    await expect(diff.locator("ins")).toHaveText('+ add.cents = "data.cents * 2"');
    await expect(diff.locator('[data-difference="changed"]')).toHaveText("2");
    await openLive(page, page.url());
    await expectAccessibleOnPhone(page);
  });

  await test.step("the swap brings the new totals", async () => {
    await expect(main).not.toContainText(/version 0/i);
    await confirm(tile("cold"), "Swap", "Swap now");
    await expect(tile("hot")).toContainText("generation 2");
    expect(await service.totals()).toEqual({ ann: 400, bob: 200 });
    await expect(main).not.toContainText(/version 0/i);
  });

  await test.step("after a rollback, the hot generation is called outdated", async () => {
    await confirm(tile("retired"), "Roll back", "Roll back now");
    await expect(tile("hot")).toContainText("generation 1");
    await openLive(page, "./");
    await link(attention(page), "Replay it").click();
    await expect(reducer.locator("[data-outdated]")).toContainText("other rules than the deployed ones");
    await button(reducer, "Replay").click();
    await expect(tile("cold")).toContainText("generation 3");
    await expect(reducer.locator("[data-outdated]")).toHaveCount(0);
  });
});

test("the editor works without JavaScript, on a long text and on a part of the log", async ({ stalePage: page, service }) => {
  await service.sell("ann-1", "bob-1");
  await service.publish({ id: "bob-2", type: "sale.made", data: { customer: "bob" } });
  await service.sell("bob-3");
  const [main, counts] = [page.getByRole("main"), preview(page).locator("[data-sample]")];
  await page.goto("./reducers");
  await link(main, "Try a new projection").click();
  await expect(definition(page)).toHaveValue(/events = \["(sale\.made|items\.\w+)"\]/);
  await button(main, "Preview").click();
  await expect(counts).toHaveText([/^[1-9]/, /^[1-9]/, "0", "0", "0"]);

  await tryText(page, MISTAKEN);
  await expectMistakeInPlace(page);

  const long = EDITED + "# This text is too long for a URL.\n".repeat(400);
  await tryText(page, long);
  await expect(counts).toHaveText(["4", "2", "0", "1", "1"]);
  await expect(toCopy(page)).toHaveValue(long);
  await expect(button(main, "Copy")).toBeHidden();
  const failed = await page.getByRole("list", { name: "Failures" }).getByRole("link").getAttribute("href");

  await main.getByLabel("Most events").fill("1");
  await button(main, "Preview").click();
  await expect(counts).toHaveText(["1", "1", "0", "0", "0"]);
  await expect(preview(page)).toContainText("only a part of the log");
  await expect(definition(page)).toHaveValue(long);

  await page.goto(String(failed));
  await expect(page.getByRole("region", { name: "Event" })).toContainText("bob-2");
});

test("a long model scrolls, and the text to copy stays under the editor", async ({ page, service }) => {
  await service.publish({ id: "ann-1", type: "sale.made", data: { customer: "ann", cents: 1, note: "word ".repeat(1000) } });
  await page.setViewportSize({ width: 1280, height: 900 });
  await openLive(page, "./reducers");
  await link(page.getByRole("main"), "Try a new projection").click();
  await tryText(page, `${PROJECTION}set.note = "data.note"`);
  const model = preview(page).getByRole("group", { name: "Model of ann" });
  await model.press("End");
  await expect.poll(() => model.evaluate((box) => box.scrollTop)).toBeGreaterThan(0);
  const [editor, copy] = [await definition(page).boundingBox(), await toCopy(page).boundingBox()];
  expect(copy?.x).toBe(editor?.x);
});

test("an event's page has both shapes, and says who filtered it", async ({ page, service }) => {
  await service.add(`[[upcasts]]
    events = ["sale.made"]
    rename = { pence = "cents" }

    [destinations.large]
    url = "${service.url}"
    events = ["sale.made"]
    when = "data.cents >= 100"`);
  const sale = (id: string, pence: number) => ({ id, type: "sale.made", data: { pence } });
  await service.publish(sale("small", 5), sale("large", 500));
  await expect.poll(() => service.acceptedIds()).toEqual(["large"]);

  await openLive(page, "./events?id=small");
  await page.locator("[data-position]").getByRole("link").click();
  await expect(page.getByRole("region", { name: "Event" })).toContainText(/"pence": ?5/);
  await expect(page.getByRole("region", { name: "After the upcasts" })).toContainText(/"cents": ?5/);
  const outcome = page.locator('[data-outcome="large"]');
  await expect(outcome.locator("[data-handling]")).toHaveText("Filtered");

  await link(outcome, "large").click();
  await expect(page.locator("[data-when]")).toHaveText("data.cents >= 100");
  await expect(page.locator("[data-filtered]")).toHaveText("1 event filtered.");
});
