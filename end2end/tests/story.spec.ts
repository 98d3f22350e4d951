import { REFUSED, button, confirm, expect, goTo, link, openLive, serviceTest as test } from "./support/fixtures.js";
import { setTimers } from "./support/timers.js";

test.use({ tolerated: REFUSED, permissions: ["clipboard-read"] });

const DATA = '{"total":12345678901234567890.10,\n"lines":[{"sku":"<b>mug</b>"}]}';

test("an event is published, followed through its attempts, and sent again, all on the record", async ({ page, service }) => {
  service.answer = () => 422;
  await openLive(page, "./");
  await goTo(page, "Publish");
  const form = page.getByRole("region", { name: "New event" });
  await form.getByLabel("Type").fill(" order.placed ");
  await form.getByLabel("Stream").fill("order-7");
  await form.getByLabel("Data").fill('1, "type": "other"');
  await button(form, "Publish").click();
  await expect(form.getByRole("alert")).toContainText("the data is not JSON");
  await form.getByLabel("Data").fill(DATA);
  await button(form, "Publish").click();
  await expect(button(form, "Publish")).toBeDisabled();
  await link(form, "See what became of it").click();

  await expect(page.locator("[data-connection]")).toHaveText("Live");
  const data = page.getByRole("region", { name: "Event", exact: true }).locator(".data");
  await expect(data.locator(".number")).toHaveText("12345678901234567890.10");
  await data.getByText('"lines"').click();
  await expect(data.getByText("<b>mug</b>")).toBeHidden();
  await button(data, "Copy").click();
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(DATA);

  const [story, outcome] = [page.url(), page.locator('[data-outcome="billing"]')];
  await expect(outcome.locator("[data-handling]")).toHaveText("Failed");
  await expect(button(outcome, "Send again")).toBeHidden();
  await link(outcome, "billing").click();
  service.answer = () => 200;
  await page.getByText("Edit and retry").click();
  await page.getByLabel("New data").fill(DATA.replace("mug", "jug"));
  const change = [/^-\s+"sku": "<b>mug/, /^\+\s+"sku": "<b>jug/];
  await expect(page.locator("[data-change]").locator("del, ins")).toHaveText(change);
  await button(page.getByRole("main"), "Retry with this data").click();
  await expect.poll(() => service.accepted.length).toBe(1);

  await openLive(page, story);
  await expect(outcome.locator("del, ins")).toHaveText(change);
  await confirm(outcome, "Send again", "Send it");
  await expect.poll(() => service.accepted.length).toBe(2);
  expect(service.accepted[1]).toEqual(service.accepted[0]);
  const after = "\\+[\\d.]+ .?s\\s*[\\d.]+ .?s";
  await expect(page.locator("[data-happening]")).toHaveText([
    /^Published/,
    new RegExp(`billing failed: HTTP 422\\s*${after}`),
    new RegExp(`billing done\\s*${after}`),
    new RegExp(`billing done\\s*${after}`),
  ]);
  await goTo(page, "Audit");
  await expect(page.locator("tbody tr")).toHaveText([/sent the event .* to billing again/, /retried/, /edited/, /published order.placed/]);
});

test("without a script a refused event keeps its fields, and its stream has a page", async ({ stalePage: page, service }) => {
  await service.addReducer();
  service.answer = () => 422;
  await service.publish({ id: "ann-1", type: "sale.made", subject: "visit", data: { customer: "ann", cents: 100 } });
  await service.publish({ id: "ann-2", type: "sale.made", subject: "ann", data: { customer: "ann", cents: 100 } });
  await setTimers(service.site.database, { type: "offer.ended", stream: "ann", after: 3600 });
  await page.goto("./events/publish?type=order.placed");
  const form = page.getByRole("region", { name: "New event" });
  await form.getByLabel("Stream").fill("ann");
  await form.getByLabel("Data").fill("{");
  await button(form, "Publish").click();
  await expect(form.getByRole("alert")).toContainText("the data is not JSON");
  await expect(form.getByLabel("Stream")).toHaveValue("ann");
  await form.getByLabel("Data").fill("");
  await button(form, "Publish").click();
  await expect(page.getByRole("table", { name: "Published by operators" })).toContainText("published order.placed");

  await expect.poll(() => service.failedIds()).toHaveLength(1);
  await expect.poll(() => service.totals()).toEqual({ ann: 200 });
  await page.goto("./events?stream=ann");
  await page.locator("[data-position] a").first().click();
  await link(page.getByRole("main"), "ann").click();
  const part = (name: string) => page.getByRole("region", { name }).getByRole("listitem");
  await expect(part("Events")).toHaveText([/order.placed/, /sale.made/]);
  await expect(part("Failed messages")).toHaveText([/billing.*422/]);
  await expect(part("Timers")).toHaveText([/offer.ended/]);
  await expect(part("Models")).toHaveText([/totals ann.*"cents": 200/]);
});
