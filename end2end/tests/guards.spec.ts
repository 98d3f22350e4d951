// The demo's guard. Each start of the demo takes a while, so each test covers several steps.

import { REFUSED, button, confirm, expect, goTo, link, observer, openLive, test } from "./support/fixtures.js";
import { type NewTimer, setTimers } from "./support/timers.js";

const GUARD = "gift-card-balance";
const TIMERS = `${GUARD}.timers`;
/** The demo never tops up this card, so the guard refuses any payment with it. */
const EMPTY_CARD = 99;
const CAUSE = "the card has 0 pence, which does not cover 250";

function payment(after: number): NewTimer {
  const data = JSON.stringify({ card: EMPTY_CARD, pence: 250 });
  return { type: "shop.gift_card_spent", timer: "subscription", stream: `gift-card-${EMPTY_CARD}`, data, after };
}

test.use({ tolerated: REFUSED });

test("a guard is marked, has no switch and no pause, and holds against Fire now", async ({ page, demo }) => {
  await openLive(page, "./");
  await expect(page.locator(`[data-tile="${GUARD}"] .quiet`)).toHaveText("guard");

  await goTo(page, "Queues");
  const guard = observer(page, GUARD);
  await expect(guard).toContainText("Refuses unguarded events");
  await expect(guard.getByRole("button")).toHaveCount(0);
  await expect(observer(page, TIMERS)).toHaveCount(0);

  await link(guard, GUARD).click();
  await expect(page.locator("[data-guard-meaning]")).toContainText("it cannot be switched or paused");
  await expect(guard).toContainText("Guard: always inline");
  await expect(guard.getByRole("button")).toHaveCount(0);

  await setTimers(demo.site.database, payment(3600));
  await openLive(page, "./scheduled?name=subscription");
  await confirm(page.locator("[data-timer]"), "Fire now", "Fire the timer");
  await expect(page.getByRole("alert")).toContainText(`is still pending, since its event did not pass ${GUARD}: ${CAUSE}.`);
  await expect(page.locator("[data-timer]")).toHaveCount(1);
});

test("a refused timer is in the journal with its cause, and can be discarded", async ({ page, demo }) => {
  await setTimers(demo.site.database, payment(0));
  await openLive(page, `./queues/${GUARD}`);
  await link(observer(page, GUARD), "Refused timers").click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(TIMERS);

  // The name has a dot, so this also shows that the server does not take the page for a file.
  await openLive(page, `./queues/${TIMERS}?state=failed`);
  const main = page.getByRole("main");
  await expect(link(observer(page, TIMERS), GUARD)).toBeVisible();
  await expect(button(main, "sync")).toHaveCount(0);
  await expect(page.getByRole("region", { name: "Backfill" })).toHaveCount(0);

  await link(main, "Open in the journal").click();
  const detail = page.getByRole("complementary", { name: "Message" });
  await expect(detail).toContainText(CAUSE);
  await expect(link(detail, GUARD)).toBeVisible();

  await detail.locator(".facts a").click();
  await expect(page.getByRole("region", { name: "Event", exact: true })).toContainText(`gift-card-${EMPTY_CARD}`);
  await link(page.getByRole("region", { name: "Observers" }), TIMERS).click();

  await confirm(detail, "Discard", "Discard message");
  await expect(detail).toContainText("No longer in the journal");
  expect(await demo.events()).not.toContainEqual(expect.objectContaining({ subject: `gift-card-${EMPTY_CARD}` }));
});
