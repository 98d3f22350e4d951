import { NO_SERVER, button, confirm, expect, goTo, link, observer, openLive, serviceTest as test } from "./support/fixtures.js";

test("a paused queue keeps its events, the overview says so, and the audit says who", async ({ page, service }) => {
  await openLive(page, "./");
  const attention = page.getByRole("region", { name: "Needs attention" });
  await expect(attention).toHaveText("Nothing needs your attention.");

  await goTo(page, "Queues");
  await button(observer(page, "billing"), "Pause").click();
  await expect(observer(page, "billing")).toContainText("Paused");
  await service.placeOrders("a", "b");

  await goTo(page, "Overview");
  await expect(attention).toContainText("billing is paused, with 2 waiting.");
  await link(attention, "See its queue").click();
  await expect(page.locator("[data-position]")).toHaveCount(2);
  expect(service.accepted).toEqual([]);

  await service.command(["resume", "billing"]);
  await expect.poll(() => service.acceptedIds()).toEqual(["a", "b"]);
  await expect(page.locator('[data-total="done"]')).toHaveText("2");
  await expect(page.locator('[data-chart="done"] .figure')).toHaveText("2");

  await link(observer(page, "billing"), "Audit").click();
  await expect(page.locator("tbody tr")).toHaveText([/resumed.*command line/i, /paused.*dashboard/i]);
});

test("a message that waits an hour for its next try can have it now", async ({ page, service }) => {
  service.answer = () => 500;
  await service.placeOrders("a");
  await service.publish({ id: "a-paid", type: "order.paid", subject: "a" });
  await openLive(page, "./queues");
  await expect(observer(page, "billing").locator("[data-count] a")).toHaveText(["0", "0", "1", "1", "0"]);
  await observer(page, "billing").locator('[data-count="retrying"] a').click();
  await expect(page.locator("[data-due]")).toHaveText(/^Try 2 in (59 min|1 h)/);
  await expect(page.locator('[data-chart="failures"] .figure')).toHaveText("1");

  service.answer = () => 200;
  await button(page.locator("[data-position]"), "Retry now").click();
  await expect.poll(() => service.accepted.map(({ id }) => id)).toEqual(["a", "a-paid"]);

  service.answer = () => 500;
  await service.placeOrders("order-b");
  await expect(page.locator("[data-position]")).toContainText("order-b");
  service.answer = () => 200;
  await button(page.getByRole("main"), "Retry all now").click();
  await expect.poll(() => service.acceptedIds()).toContain("order-b");
});

test("a held message and a retrying one are discarded, and the rest of their key goes on", async ({ page, service }) => {
  service.answer = ({ id }) => (id === "a" ? 500 : 200);
  await service.placeOrders("a");
  await service.publish(...["paid", "sent"].map((step) => ({ id: step, type: `order.${step}`, subject: "a" })));
  const rows = page.locator("[data-position]");

  await openLive(page, "./queues/billing?state=held");
  await expect(rows).toHaveCount(2);
  await confirm(rows.filter({ hasText: "order.paid" }), "Discard", "Discard message");
  await expect(page.getByRole("status")).toHaveText("Discarded 1 message.");
  await expect(rows).toHaveText([/order\.sent/]);

  await openLive(page, "./queues/billing?state=retrying");
  await confirm(rows, "Discard", "Discard message");
  await expect(rows).toHaveCount(0);
  await expect.poll(() => service.acceptedIds()).toEqual(["sent"]);
});

test.describe("when the server goes", () => {
  test.use({ tolerated: NO_SERVER });

  test("the page says so, and recovers by itself", async ({ page, service, behindNginx }) => {
    await openLive(page, "./queues/billing");
    await service.stop("SIGKILL");
    await expect(page.locator(".banner")).toContainText("The connection to the server is lost.");
    await expect(page.getByRole("alert")).toHaveCount(1);
    await button(observer(page, "billing"), "Pause").click();
    await expect(page.getByRole("status")).toContainText(behindNginx ? "any proxy in front of it" : "The server did not answer.");

    await service.placeOrders("a");
    await service.start("run", "--only", "web");
    await expect(page.locator("[data-connection]")).toHaveText("Live");
    await expect(page.locator("[data-position]")).toHaveCount(1);
    await expect(page.getByRole("status")).toBeEmpty();
    await expect(page.locator(".banner")).toContainText("No worker is running");
  });
});
