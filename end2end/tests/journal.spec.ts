// The journal's actions cover what was counted, and lose nothing that was typed.

import type { Page } from "@playwright/test";

import { NO_SERVER, REFUSED, button, confirm, expect, goTo, link, openLive, serviceTest as test } from "./support/fixtures.js";
import type { Service } from "./support/service.js";

const bulk = (page: Page) => page.locator("[data-bulk]");
const detail = (page: Page) => page.getByRole("complementary", { name: "Message" });

/** Then the receiver is well again. */
async function fail(service: Service, ...ids: string[]): Promise<void> {
  service.answer = () => 422;
  await service.placeOrders(...ids);
  await expect.poll(() => service.failedIds()).toEqual(expect.arrayContaining(ids));
  service.answer = () => 200;
}

test("an open question holds still, and only the messages that it counted are discarded", async ({ page, stalePage, service }) => {
  await fail(service, "a", "b");
  await openLive(page, "./failed");
  await button(bulk(page), "Discard all 2").click();
  await fail(service, "c");
  await stalePage.goto("./failed");
  await fail(service, "d");
  await expect(button(bulk(page), "Discard all 4")).toBeVisible();
  await expect(page.getByRole("alertdialog")).toContainText("Discard all 2?");

  await button(page.getByRole("alertdialog"), "Discard messages").click();
  await expect(page.getByRole("status")).toHaveText("Discarded 2 messages.");
  expect(await service.failedIds()).toEqual(["c", "d"]);
  await confirm(bulk(stalePage), "Discard all 3", "Discard messages");
  await expect.poll(() => service.failedIds()).toEqual(["d"]);
});

test.describe("through a restart", () => {
  test.use({ tolerated: NO_SERVER });

  test("a selection outlasts a request that fails", async ({ page, service }) => {
    await fail(service, "a", "b", "c");
    await openLive(page, "./failed?view=messages");
    await page.getByLabel("Select a").check();
    await page.getByLabel("Select c").check();
    await service.stop();
    await button(bulk(page), "Retry 2 selected").click();
    await expect(page.getByRole("status").getByRole("alert")).toBeVisible();

    await service.start("run");
    await button(bulk(page), "Retry 2 selected").click();
    await expect.poll(() => service.acceptedIds()).toEqual(["a", "c"]);
    expect(await service.failedIds()).toEqual(["b"]);
  });
});

test("a retry of a paused observer is not called under way", async ({ page, service }) => {
  await fail(service, "a", "b");
  await service.command(["pause", "billing"]);
  await openLive(page, "./failed?observer=billing&key=a");
  await button(bulk(page), "Retry all 1").click();
  await expect(page.getByRole("status")).toContainText("That waits, since billing is paused.");
  await openLive(page, "./failed");
  await button(bulk(page), "Retry all 1").click();
  await expect(page.getByRole("status")).toContainText("1 must wait for a worker, or for a pause to end.");
  const badges = page.locator("[data-operation] .badge");
  await expect(badges).toHaveText(["1 waiting: paused, or no worker", "1 waiting: paused, or no worker"]);
  await service.command(["resume", "billing"]);
  await expect(badges).toHaveText(["1 done", "1 done"]);
});

test("an emptied last page does not say that there is nothing to do", async ({ page, service }) => {
  await fail(service, ...Array.from({ length: 26 }, (_, n) => `order-${n}`));
  await openLive(page, "./failed?view=messages");
  await link(page.getByRole("main"), "Older").click();
  await expect(page.locator("[data-message]")).toHaveCount(1);
  await button(page.locator("[data-message]"), "Retry").click();
  await link(page.getByRole("main"), "Go to the newest").click();
  await expect(page.locator("[data-message]")).toHaveCount(25);
});

test.describe("with a refusal", () => {
  test.use({ tolerated: REFUSED });

  test("a bad filter takes the old rows and their actions away", async ({ page, service }) => {
    await fail(service, "a", "b");
    await openLive(page, "./failed?view=messages");
    await page.getByLabel("Type").fill("*order");
    await button(page.getByRole("main"), "Filter").click();
    await expect(page.getByRole("alert")).toContainText("*order");
    await expect(page.locator("[data-message], [data-bulk]")).toHaveCount(0);

    await page.getByLabel("Type").fill(" order.* ");
    await page.getByRole("searchbox", { name: "Key", exact: true }).fill("a ");
    await button(page.getByRole("main"), "Filter").click();
    await expect(button(bulk(page), "Discard all 1")).toBeVisible();
  });
});

test("a draft outlasts another operator's edit and the key r", async ({ page, stalePage, service }) => {
  await fail(service, "a");
  service.answer = () => 422;
  await openLive(page, "./failed?view=messages");
  await page.locator("[data-message]").getByRole("link").click();
  await detail(page).getByText("Edit and retry").click();
  await detail(page).getByLabel("New data").fill('{"total": 14}');
  await detail(page).getByRole("heading", { name: "order.placed" }).click();
  await page.keyboard.press("r");

  await stalePage.goto(page.url());
  await detail(stalePage).getByText("Edit and retry").click();
  await detail(stalePage).getByLabel("New data").fill('{"total": 13}');
  await button(detail(stalePage), "Retry with this data").click();
  await expect(detail(page)).toContainText("Since you began, dashboard has edited it");
  await expect(detail(page).getByLabel("New data")).toHaveValue('{"total": 14}');

  service.answer = () => 200;
  await button(detail(page), "Replace their edit").click();
  await expect.poll(() => service.accepted.map(({ data }) => data)).toEqual([{ total: 14 }]);
  await goTo(page, "Audit");
  const edit = [/retried 1 message.* the key a/, /edited message \d+ of billing with the key a/];
  await expect(page.locator("tbody tr")).toHaveText([...edit, ...edit]);
});

test("a page with no script keeps a refused draft, and says why a stale action did nothing", async ({ stalePage: page, service }) => {
  await fail(service, "a");
  await page.goto("./failed?view=messages");
  await page.locator("[data-message]").getByRole("link").click();
  await detail(page).getByText("Edit and retry").click();
  await detail(page).getByLabel("New data").fill('{"total": ');
  await button(detail(page), "Retry with this data").click();
  await expect(detail(page).getByRole("alert")).toContainText("JSON");
  await expect(detail(page).getByLabel("New data")).toHaveValue('{"total": ');

  service.answer = () => 422;
  await expect(service.command(["retry", "billing", "--wait"])).rejects.toThrow("back in the journal");
  await confirm(bulk(page), "Discard all 1", "Discard messages");
  await expect(page.getByRole("alert")).toContainText("Nothing was done, since someone has retried");
  expect(await service.failedIds()).toEqual(["a"]);
});

test("a backfill's message is told from the live one of the same event", async ({ page, service }) => {
  await fail(service, "a");
  service.answer = () => 422;
  await expect(service.command(["backfill", "billing", "--since", "2020-01-01", "--yes"])).rejects.toThrow("1 failed");
  await openLive(page, "./failed?view=messages");
  await expect(page.locator("[data-message] .quiet")).toHaveText([/billing, backfill \d+$/, /billing$/]);
  await openLive(page, "./queues/billing");
  await expect(page.locator("[data-position]")).toHaveCount(2);
  await expect(page.locator("[data-position] .badge")).toHaveText(["Backfill"]);
});

test("an edit of a binary event is what is sent", async ({ page, service }) => {
  service.answer = () => 422;
  await service.publish({ id: "scan", type: "order.scanned", datacontenttype: "image/png", data_base64: "AAEC" });
  await openLive(page, "./events?type=order.scanned");
  await expect(page.locator(".preview")).toHaveText("binary data");
  await openLive(page, "./failed?view=messages");
  await expect(page.locator(".preview")).toHaveText("binary data");
  await page.locator("[data-message]").getByRole("link").click();
  await expect(detail(page)).toContainText("This event's data is binary.");
  service.answer = () => 200;
  await detail(page).getByText("Edit and retry").click();
  await detail(page).getByLabel("New data").fill('{"total": 13}');
  await button(detail(page), "Retry with this data").click();
  await expect.poll(() => service.accepted).toMatchObject([{ id: "scan", data: { total: 13 } }]);
  expect(Object.keys(service.accepted[0] ?? {})).not.toContain("data_base64");
});

test.describe("on a phone", () => {
  test.use({ viewport: { width: 360, height: 700 }, hasTouch: true, isMobile: true });

  test("the audit breaks no name, takes a pasted one, and offers no keyboard shortcuts", async ({ page, service }) => {
    const name = "warehouse_notifications";
    await service.add(`[destinations.${name}]\nurl = "${service.url}"\nevents = ["parcel.*"]`);
    await service.command(["pause", name]);
    await service.command(["pause", "billing"]);
    await openLive(page, "./audit");
    await page.getByLabel("Observer, poller or schedule").fill(` ${name} `);
    await button(page.getByRole("main"), "Filter").click();
    const cells = page.locator("tbody td");
    await expect(cells).toHaveText([`paused ${name}`, /command line/, /ago/]);
    const heights = await cells.evaluateAll((all) => all.map((cell) => cell.getBoundingClientRect().height));
    expect(Math.max(...heights), "each cell is one line").toBeLessThan(30);
    await expect(page.getByRole("button", { name: "Keyboard shortcuts" })).toBeHidden();
  });
});
