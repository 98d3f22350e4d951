// The Erasures pages, from a preview to its receipt.

import { readFile } from "node:fs/promises";

import { AxeBuilder } from "@axe-core/playwright";
import type { Page } from "@playwright/test";

import { button, expect, link, serviceTest } from "./support/fixtures.js";
import { Program } from "./support/program.js";

const PASSWORD = "the password of them all";
const NAME = "<b>Ann O'Marker</b>";

const test = serviceTest.extend({
  settings: async ({ site }, use) => {
    const hash = (await new Program("ensue", site).command(["hash-password"], `${PASSWORD}\n`)).trim();
    await use(`prefix = "/ops"
      users.eve = { password_hash = "${hash}", role = "eraser" }
      users.ada = { password_hash = "${hash}", role = "operator" }

      [[projections.people.on]]
      events = ["sale.made"]
      add = { cents = "data.cents" }
      set = { name = "data.name" }
      `);
  },
  tolerated: /status of 4\d\d/,
});

async function openAs(page: Page, name: string): Promise<void> {
  await page.goto("./erasures");
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Password").fill(PASSWORD);
  await page.getByRole("button", { name: "Sign in" }).click();
  await expect(page.getByRole("main")).toContainText("Nothing has been erased");
}

test("an eraser exports a person's events, previews an erasure, confirms it and gets a receipt", async ({ page, service }) => {
  const sale = (id: string, subject: string, name: string) => ({ id, type: "sale.made", subject, data: { name, cents: 100 } });
  await service.publish(sale("1", "ann", NAME), sale("2", "bob", "Bob"), sale("3", "ann", NAME));
  await openAs(page, "eve");
  const main = page.getByRole("main");
  await link(main, "Erase or export a person's data").click();
  await page.getByLabel("Condition").fill(`data.name == "${NAME}"`);
  const download = page.waitForEvent("download");
  await button(main, "Export the events").click();
  expect((await readFile(await (await download).path(), "utf8")).trim().split("\n")).toHaveLength(2);

  await page.getByLabel("Fields, one a line").fill("nmae");
  await button(main, "Preview").click();
  await expect(main.getByRole("alert")).toContainText("No chosen event has the field nmae");
  await page.getByLabel("Fields, one a line").fill("name=Anonymous\ncents=0");
  await button(main, "Preview").click();
  const preview = main.getByRole("region", { name: "Preview" });
  await expect(preview).toContainText("Numbers would change in 1 model of people");
  await page.getByLabel("Fields, one a line").fill("name=Anonymous");
  await button(main, "Preview").click();
  await expect(preview.getByRole("heading", { level: 2 })).toHaveText("This would erase name");
  await expect(preview.locator("[data-place=events]")).toHaveText(/Events\s*main\s*2/);
  expect((await new AxeBuilder({ page }).analyze()).violations).toEqual([]);
  expect(page.url()).not.toContain("Marker");

  // What is typed after the preview is not what gets erased.
  await page.getByLabel("Condition").fill("data.cents == 100");
  await page.getByLabel("I know that this cannot be undone").check();
  await button(preview, "Erase for good").click();
  const erasure = page.locator("[data-erasure='1']");
  await expect(erasure).toContainText("Finished");
  await expect(erasure).toContainText("in 2 events and 1 model");
  await expect(erasure).toContainText("Started by eve (dashboard)");

  const names = (await service.events()).filter(({ type }) => type === "sale.made").map(({ data }) => (data as { name: string }).name);
  expect(names).toEqual(["Anonymous", "Bob", "Anonymous"]);
  await page.goto("./reducers?reducer=people&key=ann");
  await expect(main).toContainText("Anonymous");
  await expect(main).not.toContainText("Marker");
});

test("an operator sees the receipts, and cannot erase", async ({ page }) => {
  await openAs(page, "ada");
  await expect(page.getByRole("main")).toContainText("it needs the role eraser");
  await page.goto("./erasures/new");
  await expect(page.getByRole("main")).toContainText("it needs the role eraser");
  await expect(button(page.getByRole("main"), "Preview")).toHaveCount(0);
});
