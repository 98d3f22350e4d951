import { NO_SERVER, button, confirm, expect, goTo, link, openLive, serviceTest as test } from "./support/fixtures.js";

test("a poller polls, sweeps and sends again on demand, and says when it cannot", async ({ page, service }) => {
  await openLive(page, "./sources");
  const poller = page.locator('[data-poller="items"]');
  const published = poller.locator('[data-figure="Published"]');
  const latest = async (count: number) =>
    (await service.events()).slice(-count).map(({ type, subject }) => `${type} ${subject}`);
  await expect(published).toHaveText("2");

  await service.sql("INSERT INTO items (name) VALUES ('Cup')");
  await button(poller, "Poll now").click();
  await expect(published).toHaveText("3");
  expect(await latest(1)).toEqual(["items.changed items-3"]);

  await service.sql("DELETE FROM items WHERE id = 1");
  await button(poller, "Sweep").click();
  await expect(published).toHaveText("4");
  expect(await latest(1)).toEqual(["items.deleted items-1"]);

  await confirm(poller, "Send again", "Send the rows");
  await expect(published).toHaveText("6");
  expect(await latest(2)).toEqual(["items.changed items-2", "items.changed items-3"]);

  await button(poller, "Pause").click();
  await expect.poll(() => service.command(["status", "--json"])).toContain('"paused":true');
  await service.sql("DROP TABLE items");
  await button(poller, "Resume").click();
  await expect(poller.locator("[data-trouble]")).toContainText("items");

  await goTo(page, "Overview");
  await link(page.locator("[data-urgency]", { hasText: "The poller items cannot poll" }), "See the source").click();
  await expect(poller).toBeVisible();
});

test("a poller names the secrets that it leaves out, and an edit's deletes wait to be confirmed", async ({ page, service }) => {
  const deletes = async () => (await service.events()).filter(({ type }) => type === "items.deleted");
  await expect.poll(() => service.command(["status", "--json"])).toContain('"published":2');
  await service.redeploy("[pollers.items]", `[pollers.items]\nfilter = "name = 'Jug'"`);

  await openLive(page, "./");
  await link(page.locator("[data-urgency]", { hasText: "The poller items has withheld 1 delete" }), "See the source").click();
  const poller = page.locator('[data-poller="items"]');
  await expect(poller.locator("[data-left-out]")).toHaveText("Left out as secrets: api_token.");
  expect(await deletes()).toEqual([]);

  await confirm(poller, "Confirm deletes", "Publish the deletes");
  await expect(poller.locator("[data-withheld]")).toBeHidden();
  await expect.poll(deletes).toMatchObject([{ subject: "items-1" }]);
});

test("an inbound source counts what it stores, and takes nothing while paused", async ({ page }) => {
  const send = async (id: string) => {
    const headers = { authorization: "Bearer the-token-of-the-partner", "content-type": "application/cloudevents+json" };
    const data = Buffer.from(JSON.stringify({ specversion: "1.0", source: "partner", type: "parcel.sent", id }));
    return (await page.request.post("./inbound/partner", { headers, data })).ok();
  };
  await openLive(page, "./sources");
  const source = page.locator('[data-inbound="partner"]');
  expect(await send("one")).toBe(true);
  await expect(source.locator('[data-figure="Stored"]')).toHaveText("1");

  await button(source, "Pause").click();
  await expect.poll(() => send("one")).toBe(false);
  await button(source, "Resume").click();
  await expect.poll(() => send("two")).toBe(true);
  await expect(source.locator('[data-figure="Stored"]')).toHaveText("2");
});

test("refused requests show by cause on the overview and with their source", async ({ page }) => {
  const send = async (route: string, token: string) =>
    (await page.request.post(`./inbound/${route}`, { headers: { authorization: `Bearer ${token}` }, data: "{" })).status();
  await openLive(page, "./");
  expect([await send("partner", "old"), await send("partner", "old")]).toEqual([401, 401]);
  expect([await send("partner", "the-token-of-the-partner"), await send("partnr", "old")]).toEqual([400, 404]);

  const attention = page.getByRole("region", { name: "Needs attention" });
  await expect(attention).toContainText("partner has refused 2 requests for a wrong or missing signature or token");
  await expect(attention).toContainText("The server has refused 1 request for a route that does not exist");
  await link(attention, "See the refusals").first().click();

  const source = page.locator('[data-inbound="partner"]');
  await expect(source.locator('[data-figure="Requests refused"]')).toHaveText("3");
  await expect(source.locator('[data-refused="unauthorized"]')).toHaveText(/^2 requests refused for .*Latest .* ago$/);
  await expect(source.locator('[data-refused="unreadable"]')).toContainText("1 request");
  await expect(page.locator("[data-unknown-routes]")).toContainText("1 request refused");
});

test("an idle poller has no lag, and a paused one's sweep waits", async ({ page }) => {
  await openLive(page, "./sources");
  const poller = page.locator('[data-poller="items"]');
  await expect(poller.locator('[data-figure="Last sweep"]')).toHaveText(/^([3-9]|\d\d) s ago$/);
  await expect(poller.locator('[data-figure="Lag"]')).toHaveText("None");

  await button(poller, "Pause").click();
  await expect(poller).toContainText("Paused");
  await button(poller, "Sweep").click();
  await expect(page.getByRole("status")).toContainText("That waits, since items is paused.");
  await expect(poller.locator('[data-figure="Last sweep"]')).toHaveText("Waiting");
});

test.describe("through a deploy", () => {
  test.use({ tolerated: NO_SERVER });

  test("a card follows its poller's table, and an outbox offers only what it can do", async ({ page, service }) => {
    await service.sql(`ALTER TABLE items RENAME TO goods;
      CREATE TABLE outbox (position INTEGER PRIMARY KEY, id TEXT NOT NULL, type TEXT NOT NULL, stream TEXT, data TEXT)`);
    await openLive(page, "./sources");
    const outbox = '[pollers.shop]\nsource = "sqlite://app.db"\ntable = "outbox"\noutbox = true';
    await service.redeploy("[pollers.items]", `${outbox}\n[pollers.items]\ntable = "goods"`);
    await expect(page.locator('[data-poller="items"] .preview')).toHaveText("table goods");
    await expect(page.locator('[data-poller="shop"]').getByRole("button")).toHaveText(["Poll now", "Pause"]);
  });
});

test("a poller that is far behind asks for attention", async ({ page, service }) => {
  await service.sql(`CREATE TABLE many (id INTEGER PRIMARY KEY, updated_at TEXT DEFAULT '2020-01-01 00:00:00');
    WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 200000) INSERT INTO many (id) SELECT id FROM n;
    CREATE INDEX many_by_time ON many (updated_at, id)`);
  await service.add('[pollers.many]\nsource = "sqlite://app.db"\nbatch = 1');
  // It is reading row by row. This makes it an hour since it began, to save the test that wait.
  await service.site.database.sql("UPDATE ensue._tracks SET started_at = started_at - 3600000000 WHERE observer = 'many'");
  await openLive(page, "./");
  await link(page.locator("[data-urgency]", { hasText: "The poller many is 60 min behind." }), "See the source").click();
  await expect(page.locator('[data-poller="many"] [data-figure="Lag"]')).toHaveText("Up to 60 min");
});
