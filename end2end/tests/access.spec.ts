import { AxeBuilder } from "@axe-core/playwright";
import type { Page } from "@playwright/test";

import { button, expect, goTo, observer, openLive, serviceTest } from "./support/fixtures.js";
import { Program } from "./support/program.js";
import { setTimers } from "./support/timers.js";

const PASSWORD = "correct horse é";

const test = serviceTest.extend({
  settings: async ({ site }, use) => {
    const hash = (await new Program("ensue", site).command(["hash-password"], `${PASSWORD}\n`)).trim();
    await use(`prefix = "/ops"
      users.ada = { password_hash = "${hash}", role = "operator" }
      users.bob = { password_hash = "${hash}", role = "operator" }
      users.vic = { password_hash = "${hash}", role = "viewer" }`);
  },
});
test.use({ tolerated: /status of 40[13]/ });

async function signIn(page: Page, name: string, password = PASSWORD): Promise<void> {
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Password").fill(password);
  await page.getByRole("button", { name: "Sign in" }).click();
}

test("an operator signs in, arrives where they were going, acts by name and signs out", async ({ page }) => {
  await page.goto("./queues/billing?state=held");
  await signIn(page, "ada", "a guess");
  await expect(page.getByRole("alert")).toBeVisible();
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    expect((await new AxeBuilder({ page }).analyze()).violations).toEqual([]);
  }
  await signIn(page, "ada");
  await expect(page).toHaveURL("./queues/billing?state=held");
  await expect(page.locator("[data-connection]")).toHaveText("Live");

  await button(observer(page, "billing"), "Pause").click();
  await expect(observer(page, "billing")).toContainText("Paused");
  await goTo(page, "Audit");
  await expect(page.locator("tbody tr")).toHaveText([/ada \(dashboard\)/]);

  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByLabel("Password")).toBeVisible();
  expect((await page.request.get("./api/v1/status")).status()).toBe(401);
});

test("the prefix needs no slash after it", async ({ page, service }) => {
  await page.goto("./");
  await signIn(page, "ada");
  await expect(page.locator("[data-connection]")).toHaveText("Live");
  await openLive(page, `${service.dashboard.slice(0, -1)}?period=day`);
  await expect(page).toHaveURL("./?period=day");
  service.answer = () => 422;
  await service.placeOrders("a");
  await expect(page.getByRole("main")).toContainText("billing has 1 failed message");
});

test.describe("through a restart", () => {
  test.use({ tolerated: /status of (401|502)|net::ERR_/ });

  test("a session lasts, and once it ends, an open page says so and leads back to where it was", async ({ page, service }) => {
    await page.goto("./workers");
    await signIn(page, "ada");
    await expect(page.locator("[data-connection]")).toHaveText("Live");
    await service.stop("SIGKILL");
    await expect(page.locator("[data-connection]")).toHaveText("Reconnecting");
    await service.start("run");
    await expect(page.locator("[data-connection]")).toHaveText("Live");
    await service.site.database.sql("UPDATE ensue._sessions SET expires_at = began_at");
    await expect(page.locator("[data-connection]")).toHaveText("Signed out");
    await expect(page.locator(".banner")).toContainText("Reload the page to sign in.");
    await page.reload();
    await signIn(page, "ada");
    await expect(page).toHaveURL("./workers");
  });
});

test.describe("when another tab signs in as someone else", () => {
  test.use({ tolerated: /status of (401|409|500)/ });

  test("the old tab says so, and does not act under the other name", async ({ page, context, service }) => {
    await page.goto("./queues");
    await signIn(page, "ada");
    await expect(page.locator("[data-connection]")).toHaveText("Live");

    const other = await context.newPage();
    await other.goto("./");
    await other.getByRole("button", { name: "Sign out" }).click();
    await expect(page.locator("[data-connection]")).toHaveText("Signed out");
    await signIn(other, "bob");
    await expect(other.getByRole("banner")).toContainText("bob");
    await other.close();

    await expect(page.locator("[data-connection]")).toHaveText("Another user");
    await expect(page.getByRole("banner").getByText("ada")).toBeHidden();
    await button(observer(page, "billing"), "Pause").click();
    await expect(observer(page, "billing").getByRole("alert")).toContainText("signed in as someone else");
    expect(await service.command(["status", "--json"])).not.toContain('"paused":true');

    await openLive(page, "./queues");
    await button(observer(page, "billing"), "Pause").click();
    await expect(observer(page, "billing")).toContainText("Paused");
    await service.command(["resume", "billing"]);
    await goTo(page, "Audit");
    await expect(page.locator("tbody tr")).toHaveCount(2);
    await page.getByLabel("Person").fill(" Bob ");
    await button(page.getByRole("main"), "Filter").click();
    await expect(page.locator("tbody tr")).toHaveText([/paused billing.*bob \(dashboard\)/]);
  });
});

test("a viewer sees everything, and cannot act even by switching a button on", async ({ page, service }) => {
  service.answer = () => 422;
  await service.add('[schedules.nightly]\ncron = "0 3 * * *"\ntype = "report.due"');
  await setTimers(service.site.database, { type: "hold.expired", after: 3600 });
  await service.placeOrders("a");
  await page.goto("./");
  await signIn(page, "vic");
  await expect(page.getByRole("banner")).toContainText("View only");

  const actions = page.locator("main button:visible:not([role=search] button)");
  for (const title of ["Failed messages", "Scheduled", "Sources", "Queues"]) {
    await goTo(page, title);
    await expect(page.getByRole("heading", { level: 1 })).toHaveText(title);
    if (title === "Scheduled") await expect(page.locator("[data-timer], [data-schedule]")).toHaveCount(2);
    await expect(actions.first()).toBeVisible();
    await expect(actions.and(page.locator(":enabled"))).toHaveCount(0);
  }

  await expect(page.locator("[data-connection]")).toHaveText("Live");
  const pause = button(observer(page, "billing"), "Pause");
  const answered = page.waitForResponse(/perform/);
  await pause.evaluate((element: HTMLButtonElement) => element.form?.requestSubmit());
  expect((await answered).status()).toBe(403);
  await expect(page.getByRole("alert")).toContainText("operator");
  expect((await page.request.post("./api/v1/observers/billing/pause")).status()).toBe(403);
  expect(await service.command(["status", "--json"])).not.toContain('"paused":true');
});
