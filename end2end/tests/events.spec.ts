import { button, expect, link, openLive, serviceTest as test } from "./support/fixtures.js";

const CHAIN = [
  { id: "placed", type: "order.placed", subject: "order-1", correlationid: "trip" },
  { id: "paid", type: "order.paid", subject: "order-1", correlationid: "trip", causationid: "placed" },
  { id: "noted", type: "note.taken", subject: "diary", correlationid: "trip", causationid: "paid" },
];

test("the log is tailed, held still and filtered", async ({ page, service }) => {
  await openLive(page, "./events");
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
  await openLive(page, "./events?id=paid");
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

test("a search by time takes in its last minute, a chain is followed through sequences, and the search is kept", async ({ page, service }) => {
  await service.publish({ id: "start", type: "trip.began", correlationid: "trip", time: "2025-03-01T09:30:45Z" });
  const elsewhere = { specversion: "1.0", source: "test", id: "end", type: "trip.ended", correlationid: "trip" };
  await service.command(["import", "-", "--sequence", "travel"], JSON.stringify(elsewhere));
  await openLive(page, "./events?since=2025-03-01T09:30&until=2025-03-01T09:30");
  const [main, types] = [page.getByRole("main"), page.locator("[data-position] .name")];
  await expect(types).toHaveText(["trip.began"]);

  await main.getByLabel("From").fill("2025-03-01T09:31");
  await button(main, "Filter").click();
  await expect(main.getByRole("alert")).toHaveText("From is after Until; swap them.");
  await expect(types).toHaveCount(0);

  await link(main, "Clear").click();
  await main.getByLabel("Correlation id").fill("trip");
  await button(main, "Filter").click();
  await expect(types).toHaveText(["trip.ended", "trip.began"]);
  await page.locator("[data-position]").getByRole("link").first().click();
  await expect(main).toContainText("In the sequence travel.");
  await link(main, "← Events").click();
  await expect(main.getByLabel("Correlation id")).toHaveValue("trip");
  await expect(types).toHaveText(["trip.ended", "trip.began"]);
});

test("an event's page keeps a backfill apart from the live message, and shows an edit", async ({ page, service }) => {
  service.answer = () => 422;
  await service.placeOrders("a");
  await expect.poll(() => service.failedIds()).toEqual(["a"]);
  service.answer = () => 200;
  await service.command(["backfill", "billing", "--since", "2020-01-01", "--yes"]);
  await openLive(page, "./events?id=a");
  await page.locator("[data-position]").getByRole("link").click();
  const outcomes = page.locator("[data-outcome]");
  await expect(outcomes).toHaveText([/destination\s*Failed/, /backfill \d+\s*Done/], { useInnerText: true });

  const { messages } = (await (await page.request.get("./api/v1/failed")).json()) as { messages: { id: number }[] };
  await service.command(["edit", `${messages[0]?.id}`, "-"], '{"total": 13}');
  await expect(outcomes.first()).toContainText(/Done, as edited.*-\s+"total": 12\s+\+\s+"total": 13/s);
});

test("two sources' events with one id each have their own effects", async ({ page, service }) => {
  await service.publish(
    { id: "1", source: "shop", type: "shop.sold" },
    { id: "1", source: "bank", type: "bank.paid" },
    { id: "2", source: "shop", type: "shop.packed", causationid: "1" },
    { id: "3", source: "books", type: "books.entered", causationid: "1", causationsource: "bank" },
  );
  const tree = page.getByRole("region", { name: "Causes and effects" }).locator(".name");
  for (const types of [["shop.sold", "shop.packed"], ["bank.paid", "books.entered"]]) {
    await openLive(page, `./events?type=${types[0]}`);
    await page.locator("[data-position]").getByRole("link").click();
    await expect(tree).toHaveText(types);
  }
});
