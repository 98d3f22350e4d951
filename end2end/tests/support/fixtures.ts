import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { type Locator, type Page, test as base, expect } from "@playwright/test";

import { Demo } from "./demo.js";

export { expect };

/** Each test has a new demo, and fails if its page logs an error. */
export const test = base.extend<{ demo: Demo }>({
  // oxlint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  demo: async ({}, use, info) => {
    const folder = await mkdtemp(join(tmpdir(), "ensue-demo-"));
    const demo = new Demo(folder);
    try {
      await demo.start();
      await use(demo);
    } finally {
      await demo.stop("SIGKILL");
      await info.attach("ensue-demo", { body: demo.log });
      await rm(folder, { recursive: true });
    }
  },

  baseURL: async ({ demo }, use) => use(demo.dashboard),

  page: async ({ page }, use) => {
    const errors: string[] = [];
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("console", (message) => {
      if (message.type() === "error") errors.push(message.text());
    });
    await use(page);
    expect(errors, "errors in the browser's console").toEqual([]);
  },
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
