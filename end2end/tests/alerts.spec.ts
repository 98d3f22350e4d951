// The Alerts page. Each fault is brought about for real, and each alert is also looked for at its receiver.

import { AxeBuilder } from "@axe-core/playwright";
import type { Locator, Page } from "@playwright/test";

import { button, confirm, expect, goTo, link, navigation, openLive, openWhen, recordLoads, serviceTest as test } from "./support/fixtures.js";
import { Program } from "./support/program.js";
import type { Service } from "./support/service.js";

const [RAISED, RESOLVED] = ["ensue.alert.raised", "ensue.alert.resolved"];
const FAILED = "billing has 1 failed message.";
const HOUR_MILLIS = 3_600_000;

interface AlertData {
  id: number;
  name: string | null;
  text: string;
  link: string;
}

/** Starts the service again, with short thresholds and the receiver `oncall`. From then on every order fails. */
async function addAlerts(service: Service, more = ""): Promise<void> {
  service.answer = ({ type }) => (type === "order.placed" ? 422 : 200);
  // Ensue knows its own address, but has to be told that of a proxy.
  const address = service.site.nginx ? `dashboard_url = "${service.dashboard}"` : "";
  await service.add(`[alerts.oncall]
    url = "${service.url}"

    [alerting]
    after = "200ms"
    resolve_after = "200ms"
    ${address}

    ${more}`);
}

function delivered(service: Service, type: string): AlertData[] {
  return service.accepted.filter((event) => event.type === type).map(({ data }) => data as AlertData);
}

/** Waits until the receiver has had exactly this many events of the type, and returns the last one's data. */
async function lastDelivered(service: Service, type: string, count = 1): Promise<AlertData> {
  await expect.poll(() => delivered(service, type)).toHaveLength(count);
  return delivered(service, type)[count - 1] as AlertData;
}

function rows(page: Page, list: "Open alerts" | "Resolved alerts"): Locator {
  return page.getByRole("list", { name: list }).getByRole("listitem");
}

function tally(page: Page): Locator {
  return navigation(page, "System").locator(".tally");
}

test.describe("under a prefix", () => {
  test.use({ settings: 'open_loopback = true\nprefix = "/ops/ensue"' });

  test("a fault opens an alert, whose links lead to the remedy that resolves it", async ({ page, service }) => {
    await addAlerts(service);
    await openLive(page, "./alerts");
    const [main, loads] = [page.getByRole("main"), recordLoads(page)];
    await expect(main.getByText("No open alerts")).toBeVisible();
    await expect(tally(page)).toBeHidden();

    await service.placeOrders("a");
    await expect(rows(page, "Open alerts")).toContainText([FAILED]);
    await expect(tally(page)).toHaveText("1");
    await expect(tally(page)).toBeVisible();
    await expect(main.getByText("No open alerts")).toBeHidden();
    const raised = await lastDelivered(service, RAISED);
    expect(raised).toMatchObject({ text: FAILED, link: `${service.dashboard}failed?observer=billing` });
    await expect(rows(page, "Open alerts")).toContainText(`Alert ${raised.id} ·`);

    await link(rows(page, "Open alerts"), "Retry or discard").click();
    await expect(page).toHaveURL(raised.link);
    await expect(page.getByRole("heading", { level: 1 })).toHaveText("Failed messages");
    await goTo(page, "Alerts");
    await expect(rows(page, "Open alerts")).toHaveCount(1);

    // The remedy is applied in another tab, as by someone who was paged, so this one must follow by itself.
    const paged = await page.context().newPage();
    await openLive(paged, raised.link);
    service.answer = () => 200;
    await link(paged.getByRole("main"), "Messages").click();
    await button(paged.locator("[data-message]"), "Retry").click();

    await expect(rows(page, "Resolved alerts")).toContainText([FAILED]);
    await expect(rows(page, "Resolved alerts").getByRole("link")).toHaveCount(0);
    await expect(main.getByText("No open alerts")).toBeVisible();
    await expect(tally(page)).toBeHidden();
    expect(await lastDelivered(service, RESOLVED)).toMatchObject({ id: raised.id });
    await expect(page.locator('[data-receiver="oncall"]')).toContainText("2 delivered · 0 to send · 0 failed");
    expect(delivered(service, RAISED)).toHaveLength(1);
    expect(loads).toEqual([]);
  });
});

for (const javaScriptEnabled of [true, false]) {
  test.describe(javaScriptEnabled ? "with JavaScript" : "without JavaScript", () => {
    test.use({ javaScriptEnabled });

    // A plain form only leads back to the page, so there is no toast without the browser's code.
    const expectToast = (page: Page, text: string | RegExp) => expect(page.getByRole("status")).toHaveText(javaScriptEnabled ? text : "");

    test("a silence lasts for the chosen time, and keeps back the next alert until it is ended", async ({ page, service }) => {
      await addAlerts(service, `[destinations.parcels]\nurl = "${service.url}"\nevents = ["order.*"]\nwhen = "subject == 'b'"`);
      await service.placeOrders("a");
      const { id, link: remedy } = await lastDelivered(service, RAISED);
      const alert = page.locator(`[data-alert="${id}"]`);
      await (javaScriptEnabled ? openLive(page, "./alerts") : page.goto("./alerts"));
      expect(remedy).toBe(`${service.dashboard}failed?observer=billing`);
      await expect(link(alert, "Retry or discard")).toHaveJSProperty("href", remedy);

      await button(alert, "Silence").click();
      await alert.getByRole("combobox", { name: "For" }).selectOption("8 hours");
      const asked = Date.now();
      await button(alert.getByRole("alertdialog"), "Silence the alert").click();
      await expectToast(page, `Silenced alert ${id} for 8 hours.`);
      await expect(alert.locator(".badge")).toHaveText(/^Silenced until .* UTC$/);
      const until = Date.parse((await alert.locator(".badge").innerText()).replace("Silenced until ", ""));
      // The page leaves out the fraction of a second.
      expect(until - 8 * HOUR_MILLIS).toBeGreaterThan(asked - 1000);
      expect(until - 8 * HOUR_MILLIS).toBeLessThanOrEqual(Date.now());

      await test.step("the silenced alert is still resolved", async () => {
        const { answer } = service;
        service.answer = () => 200;
        await service.command(["retry", "billing"]);
        expect(await lastDelivered(service, RESOLVED)).toMatchObject({ id });
        service.answer = answer;
      });

      // The alert of a later fault proves that the silenced one has lasted, and has been checked.
      await test.step("the fault comes back, and only a later one of another observer is raised", async () => {
        await service.command(["pause", "parcels"]);
        await service.placeOrders("b");
        await expect.poll(() => service.failedIds()).toEqual(["b"]);
        await service.command(["resume", "parcels"]);
        await expect.poll(() => delivered(service, RAISED).map(({ name }) => name)).toEqual(["billing", "parcels"]);
        if (!javaScriptEnabled) await page.reload();
        await expect(rows(page, "Open alerts")).toHaveText([/parcels has 1 failed message/]);
      });

      await button(rows(page, "Resolved alerts"), "End the silence").click();
      await expectToast(page, `Ended the silence of alert ${id}.`);
      await expect(button(alert, "Silence")).toBeVisible();
      await expect(alert.locator(".badge")).toBeHidden();
      expect(await lastDelivered(service, RAISED, 3)).toMatchObject({ text: FAILED });
      if (!javaScriptEnabled) await page.reload();
      await expect(tally(page)).toHaveText("2");
    });

    test("a test reaches the receiver, and resolves by itself", async ({ page, service }) => {
      const main = page.getByRole("main");
      await addAlerts(service);
      await (javaScriptEnabled ? openLive(page, "./alerts") : page.goto("./alerts"));
      await confirm(main, "Send a test", "Send the test");
      await expectToast(page, /^Raised test alert \d+\. It is queued for oncall\.$/);
      const raised = await lastDelivered(service, RAISED);
      expect(raised).toMatchObject({ text: expect.stringContaining("This is a test"), link: `${service.dashboard}alerts` });
      expect(await lastDelivered(service, RESOLVED)).toMatchObject({ id: raised.id });

      if (!javaScriptEnabled) await openWhen(page, "./alerts", "2 delivered");
      await expect(rows(page, "Resolved alerts")).toContainText([raised.text]);
      await expect(rows(page, "Resolved alerts").getByRole("button")).toHaveCount(0);
    });
  });
}

test("the page asks for a receiver, keeps markup as text, and is accessible on a phone when it is full", async ({ page, stalePage, service }) => {
  await stalePage.goto("./alerts");
  await expect(stalePage.getByText("Nobody is told of alerts")).toBeVisible();
  await expect(button(stalePage.getByRole("main"), "Send a test")).toBeDisabled();

  await addAlerts(service);
  await openLive(page, "./alerts");
  await service.command(["test-alert"]);
  await expect(rows(page, "Resolved alerts")).toHaveCount(1);
  // The alert quotes the database's error, which names the table that is missing.
  await service.sql('DROP TABLE items; CREATE VIEW items AS SELECT * FROM "<b>gone</b>"');
  await service.command(["poll", "items"]);

  // The browser's code writes the row of one page, and the server writes that of the other.
  await openWhen(stalePage, "./alerts", "The poller items cannot poll");
  for (const one of [page, stalePage]) {
    await expect(rows(one, "Open alerts")).toContainText(["<b>gone</b>"]);
    await expect(one.locator("main b")).toHaveCount(0);
  }

  await page.setViewportSize({ width: 375, height: 700 });
  expect(await page.locator("html").evaluate((html) => html.scrollWidth)).toBe(375);
  await button(rows(page, "Open alerts"), "Silence").click();
  await expect(page.getByRole("alertdialog")).toBeInViewport({ ratio: 1 });
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    expect((await new AxeBuilder({ page }).analyze()).violations).toEqual([]);
  }
});

const viewerTest = test.extend({
  settings: async ({ site }, use) => {
    const hash = (await new Program("ensue", site).command(["hash-password"], "the password of vic\n")).trim();
    await use(`prefix = "/ops"\nusers.vic = { password_hash = "${hash}", role = "viewer" }`);
  },
  tolerated: /status of 40[13]/,
});

viewerTest("a viewer sees the alerts, and cannot act even by sending the forms", async ({ page, service }) => {
  await addAlerts(service);
  await service.placeOrders("a");
  const { id } = await lastDelivered(service, RAISED);
  await page.goto("./alerts");
  await page.getByLabel("Name").fill("vic");
  await page.getByLabel("Password").fill("the password of vic");
  await page.getByRole("button", { name: "Sign in" }).click();
  await expect(page.locator("[data-connection]")).toHaveText("Live");
  await expect(rows(page, "Open alerts")).toContainText([FAILED]);

  const expectRefused = async (label: string, answer = label) => {
    const before = await service.command(["alerts", "--json"]);
    await expect(button(page.getByRole("main"), label)).toBeDisabled();
    const answered = page.waitForResponse(/perform/);
    await page.locator("main form", { hasText: answer }).evaluate((form: HTMLFormElement) => form.requestSubmit());
    expect((await answered).status()).toBe(403);
    await expect(page.getByRole("alert")).toContainText("operator");
    expect(await service.command(["alerts", "--json"])).toBe(before);
  };
  await expectRefused("Send a test", "Send the test");
  await expectRefused("Silence", "Silence the alert");
  await service.command(["silence", String(id), "--for", "1h"]);
  await expectRefused("End the silence");
});
