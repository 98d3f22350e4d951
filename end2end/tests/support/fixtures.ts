import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { type Locator, type Page, test as base, expect } from "@playwright/test";

import { Demo } from "./demo.js";
import { Service } from "./service.js";

export { expect };

interface Common {
  /** Top-level lines for the config file. */
  settings: string;
  /** The errors that the browser may log. Any other fails the test. */
  tolerated: RegExp | undefined;
  folder: string;
}

const common = base.extend<Common>({
  settings: ["", { option: true }],
  tolerated: [undefined, { option: true }],

  // oxlint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  folder: async ({}, use) => {
    const folder = await mkdtemp(join(tmpdir(), "ensue-"));
    await use(folder);
    await rm(folder, { recursive: true });
  },

  page: async ({ page, tolerated }, use) => {
    const errors: string[] = [];
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("console", (message) => {
      const isTrouble = message.type() === "error" || message.text().includes("you are reading a resource");
      if (isTrouble && !tolerated?.test(message.text())) errors.push(message.text());
    });
    await use(page);
    expect(errors, "errors in the browser's console").toEqual([]);
  },
});

/** Each of these tests has a new demo. */
export const test = common.extend<{ demo: Demo }>({
  demo: async ({ folder, settings }, use, info) => {
    const demo = new Demo(folder);
    try {
      await demo.open(settings);
      await use(demo);
    } finally {
      await demo.stop("SIGKILL");
      await info.attach("ensue-demo", { body: demo.log });
    }
  },
  baseURL: async ({ demo }, use) => use(demo.dashboard),
});

/** Each of these tests has a new service, which is open unless the test has settings of its own. */
export const serviceTest = common.extend<{ service: Service }>({
  settings: "open_loopback = true",
  service: async ({ folder, settings }, use, info) => {
    const service = new Service(folder);
    try {
      await service.open(settings);
      await use(service);
    } finally {
      await service.close();
      await info.attach("ensue", { body: service.log });
    }
  },
  baseURL: async ({ service }, use) => use(service.dashboard),
});

/** Opens a page, and waits until it is hydrated and hears from the server. */
export async function openLive(page: Page, url: string): Promise<void> {
  await page.goto(url);
  await expect(page.locator("[data-connection]")).toHaveText("Live");
}

/** From now on, lists the documents that the page loads. */
export function recordLoads(page: Page): string[] {
  const loads: string[] = [];
  page.on("load", () => loads.push(page.url()));
  return loads;
}

export function observer(page: Page, name: string): Locator {
  return page.locator(`[data-observer="${name}"]`);
}

/** How far a generation's tile says that it has read. */
export async function position(tile: Locator): Promise<number> {
  return Number((await tile.locator("[data-position]").innerText()).replaceAll(",", ""));
}

export function button(within: Locator, name: string): Locator {
  return within.getByRole("button", { name, exact: true });
}

export function link(within: Locator, name: string): Locator {
  return within.getByRole("link", { name, exact: true });
}

export function navigation(page: Page, name: string): Locator {
  return page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name });
}

/** Presses a button that asks first, and goes ahead. */
export async function confirm(within: Locator, label: string, answer: string): Promise<void> {
  await button(within, label).click();
  await button(within.getByRole("alertdialog"), answer).click();
}
