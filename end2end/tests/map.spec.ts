import type { Locator, Page } from "@playwright/test";

import { expect, goTo, link, openLive, openWhen, serviceTest as test } from "./support/fixtures.js";

function node(page: Page, id: string): Locator {
  return page.locator(`[data-node="${id}"]`);
}

function side(page: Page, name: "Upstream" | "Downstream"): Locator {
  return page.getByRole("region", { name }).getByRole("link");
}

/** Each node's place on the map. */
function places(page: Page): Promise<(string | null)[]> {
  return page.locator("[data-node]").evaluateAll((nodes) => nodes.map((one) => one.getAttribute("style")));
}

test("the map shows what feeds what, and a failure where it sits, and holds still", async ({ page, stalePage, service }) => {
  await service.addReducer('[sinks.totals]\nsequence = "changes"');
  await service.sell("ann-1");
  await service.placeOrders("a");
  await openLive(page, "./");
  await page.getByRole("link", { name: "Open the map" }).click();
  await expect(node(page, "type:changes:totals.changed")).toContainText("Nobody takes it");
  await expect(node(page, "type:main:items.changed")).toBeVisible();
  await expect(node(page, "type:main:order.placed")).toContainText("1 in all");
  const before = await places(page);
  const chooser = node(page, "name:totals").getByRole("link").first();
  await chooser.focus();

  service.answer = () => 422;
  await service.placeOrders("b", "c", "d", "e", "f", "g", "h", "i");
  await expect(node(page, "name:billing")).toContainText("8 failed");
  await expect(node(page, "name:billing")).toHaveAttribute("data-state", "stopped");
  await expect(page.locator(".rate", { hasText: /^[89]\/min$/ })).toHaveCount(2);
  await service.command(["pause", "archive"]);
  await service.publish({ id: "late", type: "note.written" });
  await expect(node(page, "name:archive")).toContainText("Paused, 1 waiting");
  expect(await places(page)).toEqual(before);
  await expect(chooser).toBeFocused();

  await stalePage.goto("./map");
  for (const one of [page, stalePage]) {
    await node(one, "name:totals").getByRole("link").first().click();
    await expect(side(one, "Upstream")).toHaveText(["test", "sale.made"]);
    await expect(side(one, "Downstream")).toHaveText(["sequence:changes", "totals.changed"]);
    await expect(one.locator('[data-node][data-relation="related"]')).toHaveCount(4);
    await link(node(one, "name:billing"), "Open billing").click();
    await expect(one.getByRole("heading", { level: 1 })).toHaveText("billing");
  }
});

test("with a hundred observers no node covers another, and choosing one leaves only its own", async ({ page, service }) => {
  const destination = (n: number) => `[destinations.d${n}]\nurl = "${service.url}"\nevents = ["${n < 40 ? "kind.*" : `kind.${n % 20}`}"]`;
  await service.publish(...Array.from({ length: 20 }, (_, n) => ({ id: `k${n}`, type: `kind.${n}` })));
  await service.add(Array.from({ length: 100 }, (_, n) => destination(n)).join("\n"));
  await openLive(page, "./map");
  await expect(page.locator('[data-node^="name:d"]')).toHaveCount(100);
  const boxes = await page.locator("[data-node] > div").evaluateAll((all) => all.map((one) => one.getBoundingClientRect().toJSON()));
  const covered = boxes.filter((a, index) => boxes.slice(index + 1).some((b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom));
  expect(covered).toEqual([]);
  expect(Math.min(...boxes.map(({ width }) => width))).toBeGreaterThan(120);

  await node(page, "name:d41").hover();
  await expect(page.locator("path.pointed")).toHaveCount(1);
  await page.getByLabel("Node").selectOption({ label: "d41" });
  await page.getByRole("button", { name: "Choose" }).click();
  await expect(page.locator("[data-node] .name")).toHaveText(["test", "d41", "kind.1"]);
});

test("the catalogue points out a misspelt filter and a type that nobody takes, and shows a type's fields", async ({ page, stalePage, service }) => {
  await service.add(`[destinations.refunds]\nurl = "${service.url}"\nevents = ["sale.canceled"]`);
  await openLive(page, "./");
  await goTo(page, "Types");
  await service.publish({ id: "1", type: "sale.cancelled", data: { cents: 5, why: { text: "<b>late</b>" } } });
  await service.placeOrders("a");
  await expect(page.getByRole("list", { name: "Unmatched filters" })).toHaveText(
    "refunds follows sale.canceled, which no event has matched. Did you mean sale.cancelled?",
  );
  await expect(page.locator('[data-type="sale.cancelled"] td')).toHaveText(["1/min", "1", /s ago/, "test", "Nobody takes it"]);
  await expect(page.locator('[data-type="items.changed"] td').nth(3)).toHaveText("items");
  await expect(page.locator('[data-type="order.placed"] td').last()).toHaveText("billing");

  await link(page.getByRole("main"), "sale.cancelled").click();
  await expect(page.getByRole("region", { name: "Fields" }).locator("tbody th")).toHaveText(["data.cents", "data.why", "data.why.text"]);
  await expect(page.getByRole("region", { name: "Sample" })).toContainText('"text": "<b>late</b>"');
  await openWhen(stalePage, "./map", "Never seen");
});
