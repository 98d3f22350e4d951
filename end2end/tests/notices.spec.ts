// The demo never gets into these states, so the page is sent the demo's status with the state written into it.

import type { Page } from "@playwright/test";

import { button, expect, link, observer, openLive, test } from "./support/fixtures.js";

type Figures = Record<string, unknown>;
type Reducer = Figures & { reducer: { versions: number[]; generations: Figures[]; sinks: Figures[] } };

async function pretend(page: Page, dashboard: string, change: (customers: Reducer) => void): Promise<void> {
  const stream = await fetch(new URL("/live", dashboard));
  let text = "";
  for await (const chunk of stream.body!.pipeThrough(new TextDecoderStream())) {
    text += chunk;
    if (text.includes("\n")) break;
  }
  const reading = JSON.parse(text.slice("data:".length, text.indexOf("\n")));
  change(reading.Ok.observers.find(({ name }: Figures) => name === "customers"));
  const body = `data: ${JSON.stringify(reading)}\n\n`;
  // Later streams never start, which leaves that status on the page. One route takes them all, since a request can
  // slip through to the server while a route is being removed.
  let streams = 0;
  await page.route("/live", async (route) => {
    if (++streams === 1) await route.fulfill({ contentType: "text/event-stream", body });
  });
}

test("a stranded reducer says why it stands still, and leads to its replay", async ({ page, demo }) => {
  await pretend(page, demo.dashboard, ({ reducer }) => {
    reducer.versions = [2];
    Object.assign(reducer.generations[0]!, { served: false });
  });
  await openLive(page, "/queues");
  await expect(observer(page, "customers")).toContainText("stands still, because version 1 is no longer deployed");
  await expect(page.locator("[data-stranded]")).toHaveCount(1);

  await link(observer(page, "customers"), "Replay it").click();
  const reducer = page.locator('[data-reducer="customers"]');
  await expect(reducer).toContainText("stands still, because version 1 is no longer deployed");
  await button(reducer, "Replay").click();
  await expect(page.getByRole("status")).toHaveText("Replaying customers into generation 2.");
});

test("trouble is shown as text, and a sink's refused models can be retried", async ({ page, demo }) => {
  await pretend(page, demo.dashboard, (customers) => {
    customers.trouble = "<b>502</b> from the reducer";
    Object.assign(customers.reducer.generations[0]!, { trouble: customers.trouble });
    Object.assign(customers.reducer.sinks[0]!, { failed: 3, trouble: "<i>too large</i>" });
  });
  await openLive(page, "/queues");
  await expect(observer(page, "customers").locator("[data-trouble]")).toHaveText("<b>502</b> from the reducer");

  await link(page.getByRole("navigation", { name: "Pages" }), "Reducers").click();
  const sink = page.locator("[data-sink]");
  await expect(page.locator("[data-generation] [data-trouble]")).toHaveText("<b>502</b> from the reducer");
  await expect(sink.locator("[data-trouble]")).toHaveText("<i>too large</i>");
  await expect(sink.locator('[data-count="failed"]')).toHaveText("3");
  await button(sink, "Retry").click();
  await expect(page.getByRole("status")).toHaveText("Sending 0 models to sequence:customer-changes again.");
});
