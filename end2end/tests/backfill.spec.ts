import type { Page } from "@playwright/test";

import { REFUSED, button, confirm, expect, link, openLive, openWhen, serviceTest as test } from "./support/fixtures.js";
import { EARLY, type Event, type Service } from "./support/service.js";

test.use({ tolerated: REFUSED });

const card = (page: Page) => page.getByRole("region", { name: "Backfill" });

async function count(page: Page, from = "", until = ""): Promise<void> {
  await card(page).getByLabel("From (UTC)").fill(from);
  await card(page).getByLabel("Until (UTC)").fill(until);
  await button(card(page), "Count the events").click();
}

/** So many visits in a month of 2025, in two streams. */
function visits(month: string, number: number): Event[] {
  const time = `2025-${month}-15T09:30:20Z`;
  return Array.from({ length: number }, (_, n) => ({ id: `${month}-${n + 10}`, type: "visit.made", subject: `s${n % 2}`, time }));
}

const ids = (events: Event[]) => events.map(({ id }) => id).toSorted();

/** Adds the destination `visits`, which has had none of these. */
async function missed(service: Service, events: Event[]): Promise<void> {
  await service.publish(...events);
  await service.add(`[destinations.visits]\nurl = "${service.url}"\nevents = ["visit.*"]`);
}

test("it counts first, runs only the events of its times, and leaves its result", async ({ page, service }) => {
  const [october, november] = [visits("10", 6), visits("11", 20)];
  await missed(service, [...october.slice(0, 5), ...november, ...october.slice(5)]);
  await openLive(page, "./queues/visits");

  await count(page, "2025-10-16T00:00", "2025-10-15T00:00");
  await expect(card(page).getByRole("alert")).toHaveText("From is after Until; swap them.");
  await count(page, "2025-10-15T09:30", "2025-10-15T09:30");
  await expect(card(page)).toContainText("Run visits on 6 events from 2025-10-15 09:30:00 UTC");
  expect(service.accepted).toEqual([]);
  await button(card(page), "Start the backfill").click();
  await expect(card(page).locator("[data-last-backfill]")).toHaveText(/ended .* ago: 6 of 6 events done\. It covers the events from 2025-10-15/);
  expect(service.acceptedIds()).toEqual(ids(october));

  await count(page);
  await expect(card(page)).toContainText("Run visits on 20 events?");
  await button(card(page), "Start the backfill").click();
  await expect(card(page).locator("[data-last-backfill]")).toContainText("20 of 20 events done.");
  expect(service.acceptedIds()).toEqual(ids([...october, ...november]));
});

test("with only From it runs to the time of its count, and says what it would send again", async ({ page, service }) => {
  service.answer = ({ id }) => (id === "fine" ? 200 : 422);
  await service.placeOrders("fine", "edited", "discarded");
  await expect.poll(() => service.failedIds()).toEqual(["discarded", "edited"]);
  service.answer = () => 200;
  await service.command(["discard", "billing", "--key", "discarded"]);
  const { messages } = (await (await page.request.get("./api/v1/failed")).json()) as { messages: { id: number }[] };
  await service.command(["edit", `${messages[0]?.id}`, "-"], '{"total": 13}');
  await expect.poll(() => service.acceptedIds()).toEqual(["edited", "fine"]);

  await openLive(page, "./queues/billing");
  await count(page, "2020-01-01T00:00");
  await expect(card(page).getByRole("listitem")).toHaveText([/billing has had, or will get, 3 of/, /edited 1 of them/, /discarded 1 of them/]);
  await service.placeOrders("later");
  await button(card(page), "Backfill anyway").click();
  await expect(card(page).locator("[data-last-backfill]")).toContainText("3 of 3 events");
  await expect.poll(() => service.acceptedIds()).toEqual(["discarded", "edited", "edited", "fine", "fine", "later"]);
});

test("a stop drains it, and Resume keeps its range", async ({ page, stalePage, service }) => {
  const october = visits("10", 40);
  await missed(service, [...visits("09", 5), ...october, ...visits("11", 5)]);
  // Two requests are under way at the stop. Those that follow are slow, so that the backfill cannot end first.
  let [requests, release] = [0, () => {}];
  const stopping = new Promise<void>((resolve) => (release = resolve));
  service.answer = async () => {
    if (++requests > 4) await stopping.then(() => new Promise((resolve) => setTimeout(resolve, 500)));
    return 200;
  };
  await openLive(page, "./queues/visits");
  await count(page, "2025-10-01T00:00", "2025-10-31T23:59");
  await button(card(page), "Start the backfill").click();
  await expect.poll(() => requests).toBe(6);
  await page.goto("about:blank");
  const stopped = service.stop();
  release();
  expect(await stopped).toBe(0);

  service.answer = () => 200;
  await service.start("run");
  await openWhen(stalePage, "./queues/visits", "Interrupted");
  await openLive(page, "./queues/visits");
  await button(card(page), "Resume").click();
  await expect(card(page).locator("[data-last-backfill]")).toContainText("40 of 40 events");
  expect(service.acceptedIds()).toEqual(ids(october));

  await button(card(stalePage), "Resume").click();
  await expect(card(stalePage).getByRole("alert")).toContainText("is not unfinished now");
  expect(service.acceptedIds()).toEqual(ids(october));
});

test("a count that another operator has overtaken starts nothing", async ({ page, stalePage, service }) => {
  await stalePage.goto("./queues/archive");
  await count(stalePage, "2020-01-01T00:00");
  await openLive(page, "./queues/archive");
  await count(page);
  await button(card(page), "Start the backfill").click();
  await expect(card(page).locator("[data-last-backfill]")).toContainText("3 of 3 events done.");

  await button(card(stalePage), "Start the backfill").click();
  await expect(card(stalePage).getByRole("alert")).toContainText("archive has had, or will get, 3 of these events");
  expect(service.acceptedIds()).toEqual(EARLY);
  await link(card(stalePage), "Close").click();
  await expect(card(stalePage).getByRole("alert")).toHaveCount(0);
});

test("it shows its progress, says when it is paused, and counts what finishes as it is cancelled", async ({ page, service }) => {
  const waiting: ((status: number) => void)[] = [];
  service.answer = () => new Promise((answer) => waiting.push(answer));
  await openLive(page, "./queues/archive");
  await count(page);
  await button(card(page), "Start the backfill").click();
  // The later events are held once the first has been slow to get its answer.
  await expect(card(page)).toContainText("Running: 0 of 3 events done, 2 held.");
  expect(waiting).toHaveLength(1);
  await service.command(["pause", "archive"]);
  await expect(card(page)).toContainText("Paused: 0 of 3 events done, 2 held.");
  await confirm(card(page), "Cancel", "Cancel backfill");
  waiting[0]?.(200);
  await expect(card(page).locator("[data-last-backfill]")).toHaveText(/was cancelled .*: 1 of 3 events done/);
  expect(service.accepted).toHaveLength(1);
  expect(await (await page.request.get("./api/v1/status")).text()).not.toContain('"backfill":{');
});
