import { AxeBuilder } from "@axe-core/playwright";

import { button, expect, goTo, observer, openLive, serviceTest as test } from "./support/fixtures.js";

test.use({ settings: "", tolerated: /status of 40[13]/ });

test("the printed address signs in, and leaves no token in the address bar", async ({ page, service }) => {
  await openLive(page, (await service.command(["dashboard"])).trim().replace(service.direct, service.dashboard));
  await expect(page).toHaveURL("./");

  await goTo(page, "Queues");
  await button(observer(page, "billing"), "Pause").click();
  await expect(observer(page, "billing")).toContainText("Paused");
  await goTo(page, "Audit");
  await expect(page.locator("tbody tr")).toHaveText([/operator \(dashboard\)/]);

  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByLabel("Token")).toBeVisible();
  expect((await page.request.get("./api/v1/status")).status()).toBe(401);
});

test("a visitor is asked for the token, and arrives where they were going", async ({ page, service }) => {
  const signIn = async (token: string) => {
    await page.getByLabel("Token").fill(token);
    await page.getByRole("button", { name: "Sign in" }).click();
  };
  await page.goto("./queues/billing?state=held");
  await expect(page.getByRole("main")).toContainText("dashboard --token");
  await signIn("a guess");
  await expect(page.getByRole("alert")).toContainText("The token is wrong");
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    expect((await new AxeBuilder({ page }).analyze()).violations).toEqual([]);
  }

  const token = (await service.command(["dashboard", "--token"])).trim();
  await signIn(token);
  await expect(page).toHaveURL("./queues/billing?state=held");
  await expect(page.locator("[data-connection]")).toHaveText("Live");
  expect(service.log).not.toContain(token);
});
