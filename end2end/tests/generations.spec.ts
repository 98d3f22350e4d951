// Swaps, rollbacks and replays of a key do what was confirmed, or nothing.

import type { Page } from "@playwright/test";

import { REFUSED, attention, button, confirm, expect, link, openLive, openWhen, serviceTest as test } from "./support/fixtures.js";

test.use({ tolerated: REFUSED });

const reducer = (page: Page) => page.locator('[data-reducer="totals"]');
const tile = (page: Page, state: string) => reducer(page).locator(`[data-generation="${state}"]`);
const HISTORY = "./reducers?reducer=totals&view=history&key=ann";

test.beforeEach(async ({ service }) => {
  await service.sell("ann-1", "bob-1");
  await service.addReducer();
  await expect.poll(() => service.totals()).toEqual({ ann: 100, bob: 100 });
});

test("a leftover Swap anyway does not swap in another generation", async ({ page, stalePage, service }) => {
  service.failOn(["ann-1"], 2);
  await service.command(["replay", "totals"]);
  await openWhen(stalePage, "./reducers", "failed on an event");

  service.fold = () => null;
  await openLive(page, "./reducers");
  await confirm(tile(page, "cold"), "Cancel", "Cancel replay");
  await button(reducer(page), "Replay").click();
  await expect(tile(page, "cold")).toContainText("generation 3 of totals is empty");

  await confirm(tile(stalePage, "cold"), "Swap", "Swap anyway");
  await expect(reducer(stalePage).getByRole("alert")).toContainText("generation 2 of totals does not exist now");
  expect(await service.generations()).toEqual(["hot 1", "cold 3"]);
  expect(await service.totals()).toEqual({ ann: 100, bob: 100 });
});

test("a second Roll back does not undo the first", async ({ page, stalePage, service }) => {
  await service.command(["replay", "totals", "--swap"]);
  await openWhen(stalePage, "./reducers", "Retired");
  await openLive(page, "./reducers");
  await confirm(tile(page, "retired"), "Roll back", "Roll back now");
  await expect(tile(page, "hot")).toContainText("generation 1");

  await confirm(tile(stalePage, "retired"), "Roll back", "Roll back now");
  await expect(reducer(stalePage).getByRole("alert")).toContainText("generation 1 of totals is hot now");
  expect(await service.generations()).toEqual(["hot 1", "retired 2"]);
  expect(await service.totals()).toEqual({ ann: 100, bob: 100 });
});

test("a swap lists every risk and what it deletes, and a new risk is asked about again", async ({ page, service }) => {
  await service.command(["replay", "totals", "--version", "1", "--swap"]);
  service.failOn(["ann-1", "bob-1", "cy-1"], 2);
  await service.command(["replay", "totals"]);
  await openLive(page, "./reducers");
  const cold = tile(page, "cold");
  await expect(cold).toContainText("failed on 2 events");
  await button(cold, "Swap").click();
  const listed = [/failed on 2 events/, /is empty, and the hot one is not/, /retired generation 1, of version 1, is deleted/];
  await expect(cold.getByRole("alertdialog").getByRole("listitem")).toHaveText(listed);

  await service.sell("cy-1");
  await expect(cold.locator(".caution")).toContainText("failed on 3 events");
  await expect(cold.getByRole("alertdialog").getByRole("listitem")).toHaveText(listed);
  await button(cold.getByRole("alertdialog"), "Swap anyway").click();
  const refusal = reducer(page).getByRole("alert");
  await expect(refusal.getByRole("listitem")).toHaveText([/failed on 3 events/, /is empty/, /is deleted/]);
  expect(await service.generations()).toEqual(["retired 1", "hot 2", "cold 3"]);

  await button(refusal, "Swap anyway").click();
  await expect(tile(page, "hot")).toContainText("generation 3");
  expect(await service.generations()).toEqual(["retired 2", "hot 3"]);
});

test("a rollback says that it calls off an ordered swap, and one that did not say so is refused", async ({ page, stalePage, service }) => {
  await service.command(["replay", "totals", "--swap"]);
  await openWhen(stalePage, "./reducers", "Retired");
  service.failOn(["ann-1"], 2);
  await service.command(["replay", "totals", "--swap", "--detach"]);

  await confirm(tile(stalePage, "retired"), "Roll back", "Roll back now");
  await expect(reducer(stalePage).getByRole("alert")).toContainText("The order to swap in generation 3 is called off, but stands until");
  await openLive(page, "./reducers");
  await expect(tile(page, "cold")).toContainText("Swaps when caught up");

  await button(tile(page, "retired"), "Roll back").click();
  await expect(page.getByRole("alertdialog").getByRole("listitem")).toHaveText([/generation 3 is called off/]);
  await button(page.getByRole("alertdialog"), "Roll back now").click();
  await expect(tile(page, "hot")).toContainText("generation 1");
  await expect(tile(page, "cold")).not.toContainText("Swaps when caught up");
});

test("a rollback that meets a risk as it catches up waits for consent to that", async ({ page, service }) => {
  await service.command(["replay", "totals", "--swap"]);
  service.failOn(["cy-1"], 1);
  await service.sell("cy-1");
  await service.command(["replay", "totals"]);
  await openLive(page, "./reducers");
  await expect(button(tile(page, "cold"), "Swap")).toBeEnabled();
  await confirm(tile(page, "retired"), "Roll back", "Roll back now");
  await expect(tile(page, "retired")).toContainText("failed on an event");
  await expect(button(tile(page, "cold"), "Swap")).toBeDisabled();
  await expect(tile(page, "cold")).not.toContainText("ready to swap");
  expect(await service.generations()).toEqual(["retired 1", "hot 2", "cold 3"]);

  await confirm(tile(page, "retired"), "Finish the rollback", "Roll back anyway");
  await expect.poll(() => service.totals()).toEqual({ ann: 100, bob: 100 });
});

test("a paused replay is not called ready", async ({ page, service }) => {
  await service.command(["replay", "totals"]);
  await openLive(page, "./");
  await expect(attention(page)).toContainText("ready to swap");
  await service.command(["replay", "totals", "--pause"]);
  await expect(attention(page)).toContainText("The replay of totals is paused.");
  await link(attention(page), "See the replay").click();
  await expect(tile(page, "cold").locator("[data-outlook]")).toHaveText("Paused at the end of the log");
  expect(await service.command(["status"])).not.toContain("ready to swap");
});

test("a history tells what it leaves out, and its key is replayed only as confirmed", async ({ page, service }) => {
  const { fold } = service;
  service.failOn(["ann-2", "ann-3"]);
  await service.sell("ann-2", "ann-3", "ann-4");
  await expect.poll(() => service.failedIds()).toEqual(["ann-2"]);
  await service.command(["discard", "totals"]);
  await expect.poll(() => service.failedIds()).toEqual(["ann-3"]);
  service.fold = fold;

  await openLive(page, HISTORY);
  const panel = page.locator('[data-panel="history"]');
  await expect(panel.locator("[data-model]")).toHaveText(['{"cents":100}', '{"cents":100}']);
  await expect(panel.locator("[data-position]").last()).toContainText("Discarded");
  await expect(panel.locator("[data-omissions]")).toContainText(/1 event is in the journal.*1 event is held/);

  await button(panel, "Replay this key").click();
  const risks = panel.getByRole("alert").getByRole("listitem");
  await expect(risks).toHaveText([/take in 1 event that an operator has discarded/, /1 event in the journal and 1 more behind/]);
  expect(await service.totals()).toMatchObject({ ann: 100 });
  await button(panel, "Replay anyway").click();
  await expect(page.getByRole("status")).toHaveText("Replayed the key ann of totals. It still has 1 failed event.");
  expect(await service.totals()).toMatchObject({ ann: 200 });
  await expect(panel.locator("[data-model]")).toHaveText(['{"cents":100}', '{"cents":200}']);

  await link(panel, "sale.made").last().click();
  await expect(page.getByRole("region", { name: "Event" })).toContainText("ann-2");
  await expect(page.locator("[data-handling]")).toHaveText("Done");
});

test("a diff's keys lead to their histories", async ({ page, service }) => {
  await service.command(["replay", "totals"]);
  await openLive(page, "./reducers");
  await link(tile(page, "cold"), "Diff").click();
  await link(page.locator('[data-panel="diff"]'), "ann").click();
  await expect(page).toHaveURL(HISTORY);
  await expect(page.locator("[data-model]")).toHaveText(['{"cents":100}']);
});

test("an event's page tells of a skip, and of a failure in the cold generation", async ({ page, service }) => {
  service.failOn(["ann-1"], 2);
  await service.publish({ id: "guest", type: "sale.made", data: { customer: null, cents: 5 } });
  await service.command(["replay", "totals"]);
  const outcomes = page.locator("[data-outcome]");
  for (const [id, expected] of [
    ["guest", [/reducer\s*Skipped: no key/, /cold generation 2\s*Skipped: no key/]],
    ["ann-1", [/reducer\s*Done/, /cold generation 2\s*Failed.*cannot fold ann-1/]],
  ] as const) {
    await openLive(page, `./events?id=${id}`);
    await page.locator("[data-position]").getByRole("link").click();
    await expect(outcomes).toHaveText([...expected]);
  }
  await outcomes.last().getByRole("link").click();
  await expect(page.getByRole("complementary", { name: "Message" })).toContainText("totals, generation 2");
});
