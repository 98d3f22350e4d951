import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { type Locator, type Page, test as base, expect } from "@playwright/test";

import { postgres, sqlite } from "./database.js";
import { Demo } from "./demo.js";
import { Nginx, PREFIX } from "./nginx.js";
import type { Deployment, Site } from "./program.js";
import { Service } from "./service.js";

export { expect };

interface Common extends Deployment {
  /** Top-level lines for the config file. */
  settings: string;
  /** The errors that the browser may log. Any other fails the test. */
  tolerated: RegExp | undefined;
  site: Site;
  /** A second operator's browser, whose pages stay as they were loaded, since it runs no script. */
  stalePage: Page;
}

/** An open server refuses a request with `X-Forwarded-Prefix`, so behind nginx it needs a prefix of its own. */
function withPrefix(settings: string, { nginx }: Site): string {
  return nginx && !settings.includes("prefix") ? `prefix = "${PREFIX}"\n${settings}` : settings;
}

const common = base.extend<Common>({
  settings: ["", { option: true }],
  tolerated: [undefined, { option: true }],

  onPostgres: [false, { option: true }],
  behindNginx: [false, { option: true }],

  site: async ({ onPostgres, behindNginx }, use) => {
    const folder = await mkdtemp(join(tmpdir(), "ensue-"));
    const [database, nginx] = [onPostgres ? await postgres() : sqlite(folder), behindNginx ? new Nginx(folder) : undefined];
    await use({ folder, database, nginx });
    await nginx?.stop();
    await database.drop();
    await rm(folder, { recursive: true });
  },

  stalePage: async ({ browser, baseURL, ignoreHTTPSErrors }, use) => {
    const context = await browser.newContext({ baseURL: baseURL ?? "", ignoreHTTPSErrors, javaScriptEnabled: false });
    await use(await context.newPage());
    await context.close();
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
  demo: async ({ site, settings }, use, info) => {
    const demo = new Demo(site);
    try {
      await demo.open(withPrefix(settings, site));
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
  service: async ({ site, settings }, use, info) => {
    const service = new Service(site);
    try {
      await service.open(settings.includes("open_loopback") ? withPrefix(settings, site) : settings);
      await use(service);
    } finally {
      await service.close();
      await info.attach("ensue", { body: service.log });
    }
  },
  baseURL: async ({ service }, use) => use(service.dashboard),
});

/** What the browser logs when the server has gone, with a proxy or without. */
export const NO_SERVER = /net::ERR_|status of 502/;
/** What it logs when a server function is refused. */
export const REFUSED = /status of 500/;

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

export function attention(page: Page): Locator {
  return page.getByRole("region", { name: "Needs attention" });
}

/** Loads a page that runs no script again and again, until it has this text. */
export async function openWhen(page: Page, url: string, text: string): Promise<void> {
  await expect(async () => {
    await page.goto(url);
    await expect(page.getByRole("main")).toContainText(text, { timeout: 200 });
  }).toPass({ timeout: 30_000 });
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

const GROUP_OF: Record<string, string> = {
  Types: "Events",
  Publish: "Events",
  Sources: "Inputs",
  Scheduled: "Inputs",
  Alerts: "System",
  Workers: "System",
  Erasures: "System",
  Audit: "System",
};

/** Follows the navigation to a page, through its group if it has one. Returns the page's own link. */
export async function goTo(page: Page, name: string): Promise<Locator> {
  const group = GROUP_OF[name];
  const own = group ? page.getByRole("navigation", { name: group, exact: true }).getByRole("link", { name }) : navigation(page, name);
  if (group) await navigation(page, group).click();
  await own.click();
  return own;
}

/** Presses a button that asks first, and goes ahead. */
export async function confirm(within: Locator, label: string, answer: string): Promise<void> {
  await button(within, label).click();
  await button(within.getByRole("alertdialog"), answer).click();
}
