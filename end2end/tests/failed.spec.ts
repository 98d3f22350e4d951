import type { Page } from "@playwright/test";

import { button, confirm, expect, link, openLive, serviceTest as test } from "./support/fixtures.js";
import type { Service } from "./support/service.js";

const message = (page: Page, key: string) => page.locator("[data-message]", { hasText: key });
const cause = (page: Page, status: number) => page.locator("[data-cause]", { hasText: `${status}` });
const bulk = (page: Page) => page.locator("[data-bulk]");
const latestOperation = (page: Page) => page.locator("[data-operation]").first();

/** Three fail with a 422 and two with a 400. Then the receiver is well again. */
async function failFive(page: Page, service: Service, url: string): Promise<void> {
  service.answer = ({ id }) => (id.startsWith("bad") ? 422 : 400);
  await service.placeOrders("bad-1", "bad-2", "bad-3", "lost-1", "lost-2");
  await openLive(page, url);
  await expect(button(bulk(page), "Retry all 5")).toBeVisible();
  service.answer = () => 200;
}

test("a cause is retried, and the outcome says what was done and what failed again", async ({ page, service }) => {
  await failFive(page, service, "./failed");
  await expect(page.locator("[data-cause] [data-count]")).toHaveText(["3", "2"]);

  service.answer = ({ id }) => (id === "bad-2" ? 422 : 200);
  await button(cause(page, 422), "Retry 3").click();
  await expect(latestOperation(page).locator(".badge")).toHaveText(["2 done", "1 failed again"]);
  expect(service.acceptedIds()).toEqual(["bad-1", "bad-3"]);

  await confirm(cause(page, 400), "Discard 2", "Discard messages");
  await expect(latestOperation(page).locator(".badge")).toHaveText(["2 discarded"]);
  await expect(page.locator("[data-cause] [data-count]")).toHaveText(["1"]);
  expect(service.acceptedIds()).toEqual(["bad-1", "bad-3"]);
});

test("all that match a filter are retried or discarded, and the filter stays", async ({ page, service }) => {
  await failFive(page, service, "./failed");
  await cause(page, 400).getByRole("link").click();
  await expect(page.locator("[data-message]")).toHaveCount(2);
  const url = page.url();

  await button(bulk(page), "Retry all 2").click();
  await expect.poll(() => service.acceptedIds()).toEqual(["lost-1", "lost-2"]);
  await expect(page.getByRole("main")).toContainText("None matches the filters.");
  expect(page.url()).toBe(url);

  await link(page.getByRole("main"), "Show all").click();
  await button(bulk(page), "Discard all 3").click();
  await button(page.getByRole("alertdialog"), "Go back").click();
  await confirm(bulk(page), "Discard all 3", "Discard messages");
  await expect(page.getByRole("main")).toContainText("There is nothing to do.");
  expect(service.acceptedIds()).toEqual(["lost-1", "lost-2"]);
});

test("a selection holds the list still, and only it is retried or discarded", async ({ page, service }) => {
  await failFive(page, service, "./failed?view=messages");
  await page.getByLabel("Select bad-1").check();
  await page.getByLabel("Select lost-2").check();

  service.answer = ({ id }) => (id === "late" ? 422 : 200);
  await service.placeOrders("late");
  await expect(link(page.getByRole("main"), "All 6")).toBeVisible();
  await expect(page.locator("[data-message]")).toHaveCount(5);

  await button(bulk(page), "Retry 2 selected").click();
  await expect.poll(() => service.acceptedIds()).toEqual(["bad-1", "lost-2"]);
  await expect(page.locator("[data-message]")).toHaveCount(4);

  await page.getByLabel("Select late").check();
  await confirm(bulk(page), "Discard 1 selected", "Discard messages");
  await expect(page.locator("[data-message]")).toHaveCount(3);
  await expect(message(page, "late")).toHaveCount(0);
});

test("a double click retries one message, and a discard lets the held ones go", async ({ page, service }) => {
  await failFive(page, service, "./failed?view=messages");
  await service.publish({ id: "behind", type: "order.paid", subject: "lost-1" });
  await button(message(page, "bad-2"), "Retry").dblclick({ delay: 100 });
  await expect(page.locator("[data-message]")).toHaveCount(4);

  await message(page, "lost-1").getByRole("link").click();
  const detail = page.getByRole("complementary", { name: "Message" });
  await expect(detail.getByRole("list", { name: "Held messages" })).toContainText("order.paid");
  await confirm(detail, "Discard", "Discard message");
  await expect(detail).toContainText("No longer in the journal");
  await expect.poll(() => service.acceptedIds()).toEqual(["bad-2", "behind"]);
  await expect(page.locator("[data-operation]")).toHaveCount(2);
});

test("a long message scrolls beside the list, whose row stays short", async ({ page, service }) => {
  service.answer = () => 422;
  const subject = "key-".repeat(60);
  await service.publish({ id: "long", type: "order.placed", subject, data: "word ".repeat(600) });
  await service.publish({ id: "behind", type: "order.paid", subject });
  await openLive(page, "./failed?view=messages");
  await message(page, "1 held").getByRole("link").click();
  const detail = page.getByRole("complementary", { name: "Message" });
  const held = detail.getByRole("list", { name: "Held messages" });
  await expect(held).not.toBeInViewport();
  await detail.hover();
  await expect(async () => {
    await page.mouse.wheel(0, 2000);
    await expect(held).toBeInViewport({ timeout: 500 });
  }).toPass();
  expect((await message(page, "1 held").boundingBox())?.height).toBeLessThan(70);
});

test("a filter that makes no sense is named, and offers no action", async ({ page, service }) => {
  await failFive(page, service, "./failed");
  for (const filter of ["class=zz", "observer=zz"]) {
    await openLive(page, `./failed?${filter}`);
    await expect(page.getByRole("alert")).toContainText("zz");
    await expect(bulk(page)).toHaveCount(0);
  }
  await link(page.getByRole("main"), "Show all").click();
  await expect(button(bulk(page), "Retry all 5")).toBeVisible();
});

test.describe("with a refusal", () => {
  test.use({ tolerated: /status of 500/ });

  test("data and answers are shown exactly, and an edit is checked and then sent", async ({ page, service }) => {
    const data = '{"note":"</textarea><img src=x>&amp;","total":12.50,"big":12345678901234567890}';
    service.answer = () => 422;
    await page.request.post("./api/v1/events", { data: Buffer.from(`{"type":"order.placed","subject":"<i>k</i>","data":${data}}`) });
    await openLive(page, "./failed?view=messages");
    await message(page, "<i>k</i>").getByRole("link").click();
    const detail = page.getByRole("complementary", { name: "Message" });
    await expect(detail.locator("pre, .json")).toHaveText(["<b>Not today</b>", data.replaceAll('":', '": ')]);
    await openLive(page, page.url());
    await expect(detail.locator("pre, .json")).toHaveText(["<b>Not today</b>", data.replaceAll('":', '": ')]);

    service.answer = () => 200;
    await detail.getByText("Edit and retry").click();
    await expect(detail.getByLabel("New data")).toHaveValue(data);
    await detail.getByLabel("New data").fill('{"total": ');
    await button(detail, "Retry with this data").click();
    await expect(detail.getByRole("alert")).toContainText("JSON");

    await detail.getByLabel("New data").fill('{"total": 13}');
    await button(detail, "Retry with this data").click();
    await expect.poll(() => service.accepted.map((event) => event.data)).toEqual([{ total: 13 }]);
  });
});

test("the keyboard walks the rows, retries one, searches and shows its keys", async ({ page, service }) => {
  await failFive(page, service, "./failed?view=messages");
  const second = page.locator("[data-message]").nth(1);
  const key = await second.locator(".name").innerText();
  for (const step of "jjjk") await page.keyboard.press(step);
  await expect(second.getByRole("link")).toBeFocused();
  const nextKey = await page.locator("[data-message]").nth(2).locator(".name").innerText();
  await page.keyboard.press("r");
  await expect.poll(() => service.acceptedIds()).toEqual([key]);
  await expect(page.locator("[data-message]")).toHaveCount(4);
  await expect(message(page, nextKey).getByRole("link")).toBeFocused();

  await page.keyboard.press("?");
  await expect(page.getByRole("dialog", { name: "Keyboard shortcuts" })).toBeVisible();
  await page.keyboard.press("Escape");

  await page.keyboard.press("/");
  await page.keyboard.type("jr?");
  await expect(page.getByRole("searchbox", { name: "Find" })).toHaveValue("jr?");
});
