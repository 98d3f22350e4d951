import { button, expect, link, openLive, serviceTest as test } from "./support/fixtures.js";

const CHAIN = [
  { id: "placed", type: "order.placed", subject: "order-1", correlationid: "trip" },
  { id: "paid", type: "order.paid", subject: "order-1", correlationid: "trip", causationid: "placed" },
  { id: "noted", type: "note.taken", subject: "diary", correlationid: "trip", causationid: "paid" },
];

test("the log is tailed, held still and filtered", async ({ page, service }) => {
  await openLive(page, "/events");
  const main = page.getByRole("main");
  const types = page.locator("[data-position] .name");
  await expect(types).toHaveCount(5);
  await service.publish(...CHAIN);
  await expect(types.first()).toHaveText("note.taken");

  await link(main, "Hold still").click();
  await service.placeOrders("later");
  await expect(link(main, "main 9")).toBeVisible();
  await expect(types).toHaveCount(8);
  await link(main, "Follow").click();
  await expect(types).toHaveCount(9);

  const searches: [string, string, string[]][] = [
    ["Type", "order.*", ["order.placed", "order.paid", "order.placed"]],
    ["Stream", "order-1", ["order.paid", "order.placed"]],
    ["Event id", " paid ", ["order.paid"]],
    ["Correlation id", "trip", ["note.taken", "order.paid", "order.placed"]],
    ["Until", "2020-01-01T00:00", []],
  ];
  for (const [label, value, found] of searches) {
    await main.getByLabel(label).fill(value);
    await button(main, "Filter").click();
    await expect(types).toHaveText(found);
    await openLive(page, page.url());
    await expect(types).toHaveText(found);
    await link(main, "Clear").click();
    await expect(types).toHaveCount(9);
  }
});

test("an event's page says what each observer did, and leads to its causes and effects", async ({ page, service }) => {
  service.answer = ({ id }) => (id === "placed" ? 422 : 200);
  await service.publish(...CHAIN);
  await openLive(page, "/events?id=paid");
  await page.locator("[data-position]").getByRole("link").click();
  const handling = (name: string) => page.locator(`[data-outcome="${name}"] [data-handling]`);
  const tree = page.getByRole("region", { name: "Causes and effects" });
  await expect(tree.locator(".name")).toHaveText(["order.placed", "order.paid", "note.taken"]);
  await expect(handling("billing")).toHaveText("Held");

  await tree.getByRole("link", { name: "note.taken" }).click();
  await expect(handling("archive")).toHaveText("Done");
  await expect(handling("billing")).toHaveCount(0);

  await tree.getByRole("link", { name: "order.placed" }).click();
  await expect(handling("billing")).toHaveText("Failed");
  await link(page.locator('[data-outcome="billing"]'), "billing").click();
  await expect(page.getByRole("complementary", { name: "Message" })).toContainText("HTTP 422");
});
