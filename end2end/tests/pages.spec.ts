import { button, expect, link, observer, openLive, recordLoads, test } from "./support/fixtures.js";

const PAGES = [
  { path: "/", title: "Queues", text: "reserve-stock" },
  { path: "/failed", title: "Failed messages", text: "Each holds up its own key" },
  { path: "/reducers", title: "Reducers", text: "Version 2 is waiting for a replay." },
];

test("each page hydrates with no error in the console", async ({ page }) => {
  for (const { path, title, text } of PAGES) {
    await openLive(page, path);
    await expect(page).toHaveTitle(`${title} · Ensue`);
    await expect(page.getByRole("main")).toContainText(text);
  }
});

test("counts move, and links change the page, without a reload", async ({ page }) => {
  await openLive(page, "/");
  const loads = recordLoads(page);
  const done = observer(page, "reserve-stock").locator('[data-count="done"]');
  await expect(done).not.toHaveText(await done.innerText());

  for (const { title } of PAGES.toReversed()) {
    await page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name: title }).click();
    await expect(page.getByRole("heading", { level: 1 })).toHaveText(title);
  }
  expect(loads).toEqual([]);
});

test.describe("without JavaScript", () => {
  test.use({ javaScriptEnabled: false });

  test("each page is whole, and says that live updates are off", async ({ page }) => {
    for (const { path, text } of PAGES) {
      await page.goto(path);
      await expect(page.locator("[data-connection]")).toHaveText("Live updates are off");
      await expect(page.getByRole("main")).toContainText(text);
    }
  });

  test("a form acts, and returns to its page", async ({ page }) => {
    await page.goto("/");
    await button(observer(page, "warehouse"), "Pause").click();
    await expect(observer(page, "warehouse")).toContainText("Paused");

    await page.goto("/reducers");
    const reducer = page.locator('[data-reducer="customers"]');
    await button(reducer, "Replay").click();
    await expect(reducer.locator('[data-generation="cold"]')).toContainText("Version 2");
    await link(reducer, "Diff").click();
    await expect(reducer.locator('[data-difference="pending"]')).toHaveText(/^[1-9]/);
    await button(reducer, "Cancel").click();
    await button(reducer, "Cancel replay").click();
    await expect(reducer).toContainText("Nothing to compare");
    await expect(reducer).toContainText("Version 2 is waiting for a replay.");
  });
});
