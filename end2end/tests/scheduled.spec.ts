// The Scheduled page. Each action is checked by what it leaves in the log.

import type { Page } from "@playwright/test";

import {
  REFUSED,
  attention,
  button,
  confirm,
  expect,
  goTo,
  link,
  observer,
  openLive,
  test as demoTest,
  serviceTest as test,
} from "./support/fixtures.js";
import type { Service } from "./support/service.js";
import { type NewTimer, ageSchedules, ageTimers, fillTimers, setTimers } from "./support/timers.js";

const HOUR = 3600;
/** The daily tick is half a day away, so that none comes during a test. Iceland keeps UTC all year. */
const CRON = `0 ${(new Date().getUTCHours() + 12) % 24} * * *`;
const SCHEDULE = `[schedules.nightly]\ncron = "${CRON}"\nzone = "Atlantic/Reykjavik"\ntype = "report.due"`;
const RULE = `[timers.abandoned]\nevents = ["cart.updated"]\nafter = "90m"\ncancel = ["cart.paid"]\ntype = "cart.abandoned"`;

const timers = (page: Page) => page.locator("[data-timer]");
const timer = (page: Page, text: string) => timers(page).filter({ has: page.locator(".summary", { hasText: text }) });
const types = (page: Page) => timers(page).locator(".name");
const schedule = (page: Page) => page.locator('[data-schedule="nightly"]');
const rule = (page: Page) => page.locator('[data-rule="abandoned"]');
const concern = (page: Page, text: string) => attention(page).getByRole("listitem").filter({ hasText: text });

function hold(number: number, after = 2.5 * HOUR): NewTimer {
  return { type: "hold.expired", timer: `hold-${number}`, stream: `seat-${number}`, after };
}

function updateCarts(service: Service, ...carts: string[]): Promise<void> {
  return service.publish(...carts.map((cart) => ({ id: cart, type: "cart.updated", subject: cart, data: { items: 2 } })));
}

/** The stream of each event of this type in the log. */
async function published(service: Service, type: string): Promise<(string | undefined)[]> {
  return (await service.events()).filter((event) => event.type === type).map(({ subject }) => subject);
}

test("timers are listed by due time, filtered through the URL, and opened with the keyboard", async ({ page, service }) => {
  await service.add(RULE);
  await openLive(page, "./scheduled");
  const main = page.getByRole("main");
  await expect(main.getByText("No schedules")).toBeVisible();
  await expect(main.getByText("A timer publishes one event later")).toBeVisible();

  const data = JSON.stringify({ note: "x".repeat(400), last: "the end" });
  const trial = { type: "trial.ended", after: 100 * HOUR, data, correlation_id: "trip", causation_id: "signed-up" };
  await setTimers(service.site.database, trial, hold(1));
  await updateCarts(service, "cart-1");
  const all = ["cart.abandoned", "hold.expired", "trial.ended"];
  await expect(types(page)).toHaveText(all);
  await expect(timers(page).locator("[data-due]")).toHaveText([/^in \d\d min$/, "in 2 h", "in 4 days"]);
  await expect(page.locator("[data-pending]")).toHaveText("3 pending in all");

  const tomorrow = new Date(Date.now() + 24 * HOUR * 1000).toISOString().slice(0, 16);
  const searches: [string, string, string[]][] = [
    ["name", "hold-1", ["hold.expired"]],
    ["rule", "abandoned", ["cart.abandoned"]],
    ["type", "trial.*", ["trial.ended"]],
    ["stream", "seat-1", ["hold.expired"]],
    ["since", tomorrow, ["trial.ended"]],
    ["until", tomorrow, ["cart.abandoned", "hold.expired"]],
    ["name", "hold-2", []],
  ];
  for (const [field, value, found] of searches) {
    await main.getByRole("search").locator(`[name=${field}]`).fill(value);
    await button(main, "Filter").click();
    await expect(types(page)).toHaveText(found);
    await openLive(page, page.url());
    await expect(types(page)).toHaveText(found);
    await link(main, "Clear").click();
    await expect(types(page)).toHaveText(all);
  }

  await openLive(page, "./scheduled");
  await expect(main).not.toContainText("the end");
  for (const key of ["j", "j", "j", "Enter"]) await page.keyboard.press(key);
  const detail = page.getByRole("complementary", { name: "Timer" });
  await expect(detail.locator(".json")).toHaveText(data.replaceAll(/":\s*/g, '": '));
  await expect(detail.locator(".facts")).toContainText(/Correlation id\s*trip\s*Causation id\s*signed-up/);
  await confirm(detail, "Cancel", "Cancel the timer");
  await expect(detail).toContainText("No longer pending");

  await goTo(page, "Overview");
  await expect(attention(page)).toHaveText("Nothing needs your attention.");
  await expect(page.locator('[data-total="waiting"]')).toHaveText("0");
});

test("a link to a timer shows it on the first screen, with or without JavaScript", async ({ page, stalePage, service }) => {
  await service.add(["a", "b", "c", "d", "e", "f"].map((name) => SCHEDULE.replace("nightly", name)).concat(RULE).join("\n"));
  await setTimers(service.site.database, hold(1));
  await openLive(page, "./scheduled");
  const address = `./scheduled?timer=${await timers(page).getAttribute("data-timer")}`;
  await openLive(page, address);
  await stalePage.goto(address);
  for (const each of [page, stalePage]) {
    const name = await each.getByRole("complementary", { name: "Timer" }).getByText("hold-1", { exact: true }).boundingBox();
    expect(name?.y).toBeLessThan(600);
  }

  await link(page.getByRole("main"), "Close").click();
  await expect(page.getByRole("complementary", { name: "Timer" })).toHaveCount(0);
  await expect(timers(page)).toBeInViewport();
});

test("many timers come a page at a time, and a search by type goes on past an empty page", async ({ page, service }) => {
  await fillTimers(service.site.database, 50_010);
  await setTimers(service.site.database, hold(1));
  await openLive(page, "./scheduled");
  const main = page.getByRole("main");
  await expect(page.locator("[data-pending]")).toHaveText("50,011 pending in all");
  await expect(timers(page)).toHaveCount(25);
  const first = page.locator(`[data-timer="${await timers(page).first().getAttribute("data-timer")}"]`);
  await link(main, "Later").click();
  await expect(first).toHaveCount(0);
  await expect(timers(page)).toHaveCount(25);
  await link(main, "First").click();
  await expect(first).toHaveCount(1);

  await openLive(page, "./scheduled?type=hold.expired");
  await expect(main).toContainText("None of the timers searched so far matches.");
  await link(main, "Later").click();
  await expect(types(page)).toHaveText(["hold.expired"]);
  await expect(link(main, "Later")).toHaveCount(0);
});

test("one timer is fired and another cancelled, and the audit has both", async ({ page, service }) => {
  await setTimers(service.site.database, hold(1), hold(2));
  await openLive(page, "./scheduled");
  await confirm(timer(page, "hold-1"), "Fire now", "Fire the timer");
  await expect(page.getByRole("status")).toHaveText("Fired the timer hold-1.");
  await expect(timers(page)).toHaveCount(1);
  await confirm(timer(page, "hold-2"), "Cancel", "Cancel the timer");
  await expect(page.getByRole("status")).toHaveText("Cancelled the timer hold-2.");
  await expect(timers(page)).toHaveCount(0);
  await expect.poll(() => published(service, "hold.expired")).toEqual(["seat-1"]);

  await goTo(page, "Audit");
  const entries = page.locator("tbody tr");
  await expect(entries).toHaveText([/cancelled the timer hold-2.*dashboard/, /fired the timer hold-1.*dashboard/]);
  await page.getByRole("combobox").selectOption("Timer fired");
  await button(page.getByRole("main"), "Filter").click();
  await expect(entries).toHaveText([/fired the timer hold-1/]);
  await openLive(page, page.url());
  await expect(page.getByRole("combobox")).toHaveValue("timer_fired");
});

test.describe("when an action has no effect", () => {
  test.use({ tolerated: REFUSED });

  test("a question outlasts its timer, and the answer says that the cancel came too late", async ({ page, stalePage, service }) => {
    await setTimers(service.site.database, hold(1));
    await openLive(page, "./scheduled");
    await button(timers(page), "Cancel").click();
    await stalePage.goto("./scheduled");
    await confirm(timers(stalePage), "Fire now", "Fire the timer");
    await expect(timers(stalePage)).toHaveCount(0);
    await page.waitForResponse(async (answer) => answer.url().endsWith("/timers") && !(await answer.text()).includes("hold-1"));

    await button(page.getByRole("alertdialog"), "Cancel the timer").click();
    await expect(page.getByRole("alert")).toContainText("The timer hold-1 is no longer pending, so nothing was done");
    await expect(timers(page)).toHaveCount(0);
    await expect.poll(() => published(service, "hold.expired")).toEqual(["seat-1"]);
  });

  test("a timer whose event is already in the log is not said to have fired", async ({ page, service }) => {
    await service.publish({ id: "once", type: "hold.expired", subject: "seat-0" });
    await setTimers(service.site.database, { ...hold(1), id: "once", source: "test" });
    await openLive(page, "./scheduled");
    await confirm(timers(page), "Fire now", "Fire the timer");
    await expect(page.getByRole("alert")).toContainText("The timer hold-1 is gone, but nothing was published");
    await expect(timers(page)).toHaveCount(0);
    expect(await published(service, "hold.expired")).toEqual(["seat-0"]);
  });
});

test("a schedule is fired, paused and resumed, and reports the ticks that it skipped", async ({ page, service }) => {
  await service.add(SCHEDULE);
  await openLive(page, "./scheduled");
  const figures = schedule(page).locator("[data-figure]");
  await expect(schedule(page).locator("[data-summary]")).toHaveText(`Publishes report.due at ${CRON} in Atlantic/Reykjavik.`);
  await expect(figures).toHaveText(["None yet", /^in \d+ h$/, "0", "0"]);

  await confirm(schedule(page), "Fire now", "Publish the event");
  await expect(figures).toHaveText(["None yet", /^in \d+ h$/, "1", "0"]);
  await expect.poll(() => published(service, "report.due")).toHaveLength(1);

  await button(schedule(page), "Pause").click();
  await expect(figures).toHaveText(["None yet", "When resumed", "1", "0"]);
  await expect(schedule(page).getByText("it publishes only the latest of the ticks")).toBeVisible();
  await ageSchedules(service.site.database, 3);
  await goTo(page, "Overview");
  await link(concern(page, "The schedule nightly is paused"), "See the schedule").click();
  await button(schedule(page), "Resume").click();
  await expect(figures).toHaveText([/^\d+ h ago$/, /^in \d+ h$/, "2", "2"]);
  await expect.poll(() => published(service, "report.due")).toHaveLength(2);

  await goTo(page, "Overview");
  await link(concern(page, "The schedule nightly has skipped 2 ticks"), "See the schedule").click();
  await expect(schedule(page).locator("[data-skip]")).toHaveText(/^It skipped 2 ticks \d+ \w+ ago\. The first was due at .* UTC\.$/);

  await goTo(page, "Audit");
  await expect(page.locator("tbody tr")).toHaveText([/resumed nightly/, /paused nightly/, /fired nightly/]);
  await link(page.locator("tbody tr").first(), "nightly").click();
  await expect(schedule(page)).toBeVisible();
  await goTo(page, "Workers");
  await link(page.getByRole("main"), "nightly").click();
  await expect(schedule(page)).toBeVisible();
});

test("a schedule says when it has skipped ticks because its times were changed", async ({ page, service }) => {
  await service.add(`${SCHEDULE}\nmissed = "all"`);
  await service.command(["pause", "nightly"]);
  await ageSchedules(service.site.database, 3);
  await service.redeploy("Atlantic/Reykjavik", "UTC");
  await openLive(page, "./scheduled");
  await expect(schedule(page).locator("[data-skip]")).toContainText(/2 ticks .* ago, because its expression or zone was changed\./);
  await expect(schedule(page).locator("[data-missed]")).toContainText("before a change of its expression or zone");
});

test("a rule's overdue time fits on one line", async ({ page, service }) => {
  await service.add(RULE);
  await updateCarts(service, "cart-1");
  await page.setViewportSize({ width: 1360, height: 900 });
  await openLive(page, "./scheduled");
  await expect(timers(page)).toHaveCount(1);
  await button(rule(page), "Pause").click();
  await expect(rule(page).getByText("Paused", { exact: true })).toBeVisible();
  await ageTimers(service.site.database, 3);
  const due = rule(page).locator("[data-due]");
  await expect(due).toHaveText(/^overdue by \d\d min$/);
  // An inline element has one box for each line that it takes.
  await expect.poll(() => due.evaluate((time) => time.getClientRects().length)).toBe(1);
});

test("a paused rule's timer becomes overdue, and fires when the rule is resumed", async ({ page, service }) => {
  await service.add(RULE);
  await openLive(page, "./scheduled");
  const figures = rule(page).locator("[data-figure]");
  await expect(rule(page).locator("[data-summary]")).toHaveText(
    "Started by cart.updated, and cancelled by cart.paid. Publishes cart.abandoned.",
  );
  await updateCarts(service, "cart-1", "cart-2");
  await expect(figures).toHaveText(["1 h 30 min", /^in \d\d min$/, "2"]);
  await service.publish({ id: "paid", type: "cart.paid", subject: "cart-2" });
  await expect(timers(page).locator(".summary")).toHaveText([/cart-1\s*set by abandoned/]);

  await button(rule(page), "Pause").click();
  await expect(rule(page).getByText("Paused", { exact: true })).toBeVisible();
  await ageTimers(service.site.database, 4);
  await goTo(page, "Overview");
  await expect(link(concern(page, "abandoned is paused"), "See the rule")).toBeVisible();
  await link(concern(page, "1 timer of abandoned is overdue by 2 h"), "See its timers").click();
  await expect(page).toHaveURL("./scheduled?rule=abandoned#timers");
  await expect(timers(page).locator("[data-due]")).toHaveText("overdue by 2 h");
  await expect(rule(page).locator("[data-overdue]")).toHaveText("1 timer is overdue: the rule is paused.");
  expect(await published(service, "cart.abandoned")).toEqual([]);

  await button(rule(page), "Resume").click();
  await expect.poll(() => published(service, "cart.abandoned")).toEqual(["cart-1"]);
  await expect(figures).toHaveText(["1 h 30 min", "–", "0"]);
});

test("a rule's queue has no mode and no backfill, and its failed message is in the journal", async ({ page, service }) => {
  await service.add(RULE);
  await service.publish({ id: "no-stream", type: "cart.updated" });
  await openLive(page, "./");
  await link(concern(page, "abandoned has 1 failed message"), "Retry or discard").click();
  const main = page.getByRole("main");
  await expect(main).toContainText("it has no stream");

  await goTo(page, "Queues");
  await expect(observer(page, "abandoned")).toContainText(/timer rule.*cart\.updated; cancelled by cart\.paid/);
  await expect(observer(page, "abandoned").getByRole("button")).toHaveText(["Pause"]);
  await goTo(page, "Scheduled");
  await link(rule(page), "Queue").click();
  await expect(main).toContainText("It publishes cart.abandoned 1 h 30 min after a stream's last cart.updated");
  await expect(observer(page, "abandoned").getByRole("button")).toHaveText(["Pause"]);
  await expect(page.locator("#backfill")).toHaveCount(0);
  await link(observer(page, "abandoned"), "Timers").click();
  await expect(main.getByRole("searchbox", { name: "Rule" })).toHaveValue("abandoned");
});

test("with no worker, an application's timer and a tick are overdue, and lead to their lists", async ({ page, service }) => {
  await service.add(SCHEDULE);
  await service.stop();
  await setTimers(service.site.database, hold(1, HOUR / 2));
  await ageTimers(service.site.database, 3);
  await ageSchedules(service.site.database, 1);
  await service.start("run", "--only", "web");

  await openLive(page, "./");
  await link(concern(page, "1 timer is overdue by 2 h"), "See the timers").click();
  await expect(timers(page).locator("[data-due]")).toHaveText("overdue by 2 h");
  await expect(page.locator("[data-overdue]")).toHaveText("1 timer is overdue: no worker is alive.");

  await goTo(page, "Overview");
  await link(concern(page, "The schedule nightly is overdue"), "See the schedule").click();
  await expect(schedule(page).locator("[data-due]")).toHaveText(/^overdue by \d+ h$/);
});

test("a schedule and a rule that no worker has can be forgotten, and the rule's timers go with it", async ({ page, service }) => {
  await service.add(`${SCHEDULE}\n${RULE}`);
  await updateCarts(service, "cart-1");
  await openLive(page, "./scheduled");
  await expect(timers(page)).toHaveCount(1);
  await expect(button(page.getByRole("main"), "Forget")).toHaveCount(0);

  // An open page would log that its server has gone.
  await page.goto("about:blank");
  await service.redeploy(/\[schedules\.nightly\][^]*/, "");
  await openLive(page, "./");
  await link(concern(page, "The schedule nightly has no live worker"), "See the schedule").click();
  await confirm(schedule(page), "Forget", "Forget for good");
  await expect(schedule(page)).toHaveCount(0);

  await button(rule(page), "Forget").click();
  await expect(page.getByRole("alertdialog")).toContainText("its timers (1 now), which then never fire");
  await button(page.getByRole("alertdialog"), "Forget for good").click();
  await expect(page.getByText("No timer rules")).toBeVisible();
  await expect(timers(page)).toHaveCount(0);
});

test("without JavaScript, timers are filtered, opened, fired and cancelled, and a schedule is paused", async ({ stalePage, service }) => {
  await service.add(SCHEDULE);
  await setTimers(service.site.database, hold(1), hold(2), hold(3));
  await stalePage.goto("./scheduled");
  const main = stalePage.getByRole("main");
  await button(schedule(stalePage), "Pause").click();
  await expect(button(schedule(stalePage), "Resume")).toBeVisible();
  await confirm(schedule(stalePage), "Fire now", "Publish the event");
  await expect(schedule(stalePage).locator('[data-figure="Published"]')).toHaveText("1");
  await confirm(timer(stalePage, "hold-3"), "Cancel", "Cancel the timer");
  await expect(timers(stalePage)).toHaveCount(2);

  await main.getByRole("searchbox", { name: "Stream" }).fill("seat-2");
  await button(main, "Filter").click();
  await expect(timers(stalePage)).toHaveCount(1);
  await timers(stalePage).getByRole("link").click();
  const detail = stalePage.getByRole("complementary", { name: "Timer" });
  await confirm(detail, "Fire now", "Fire the timer");
  await expect(detail).toContainText("No longer pending");
  await expect.poll(() => published(service, "hold.expired")).toEqual(["seat-2"]);

  await link(main, "Clear").click();
  await expect(timer(stalePage, "hold-1")).toBeVisible();
  await service.site.database.sql("DELETE FROM ensue._timers");
  await confirm(timers(stalePage), "Cancel", "Cancel the timer");
  await expect(stalePage.getByRole("alert")).toContainText("The timer hold-1 is no longer pending");
});

demoTest("the demo soon has a timer of its own and a rule's, beside its schedule", async ({ page }) => {
  await openLive(page, "./scheduled");
  await expect(page.locator('[data-schedule="sales-report"] [data-due]')).toHaveText(/^(in \d+ s|now)$/);
  await expect(timer(page, "named payment-").first()).toBeVisible();
  await expect(timer(page, "set by abandoned-baskets").first()).toBeVisible({ timeout: 45_000 });
});
