import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { defineConfig } from "@playwright/test";

import type { Deployment } from "./tests/support/program.js";

/** The browser named by the variable, else one on PATH, else (undefined) Playwright's own. */
function findChromium(): string | undefined {
  const folders = process.env.PATH?.split(delimiter) ?? [];
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const candidates = names.flatMap((name) => folders.map((folder) => join(folder, name)));
  return process.env.ENSUE_TEST_CHROMIUM || candidates.find((path) => existsSync(path));
}

export default defineConfig<Deployment>({
  testDir: "tests",
  forbidOnly: Boolean(process.env.CI),
  workers: 1,
  reporter: "list",
  // This only ends a test that hangs, so it leaves room for a busy machine.
  timeout: 180_000,
  expect: { timeout: 15_000 },
  use: {
    launchOptions: { executablePath: findChromium() },
    trace: "retain-on-failure",
  },
  projects: [
    { name: "sqlite" },
    // It needs ENSUE_TEST_POSTGRES. nginx's certificate is made for each test, and signed by nobody.
    { name: "postgres-nginx", use: { onPostgres: true, behindNginx: true, ignoreHTTPSErrors: true }, testIgnore: ["standards.*", "webhooks.*"] },
  ],
});
