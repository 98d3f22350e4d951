// Whatever stands still says so, with its cause. Each state is brought about for real.

import { REFUSED, attention, button, confirm, expect, goTo, link, observer, openLive, serviceTest as test } from "./support/fixtures.js";

test("a stranded reducer says why it stands still, and leads to its replay", async ({ page, service }) => {
  await service.addReducer();
  await service.redeploy(/\[\[reducers\.totals\]\][^]*?hot_at_first = true/, "");
  await service.sell("ann-1");
  await openLive(page, "./queues");
  await expect(observer(page, "totals")).toContainText("stands still, because version 1 is no longer deployed");
  await expect(page.locator("[data-stranded]")).toHaveCount(1);

  await link(observer(page, "totals"), "Replay it").click();
  const reducer = page.locator('[data-reducer="totals"]');
  await expect(reducer).toContainText("stands still, because version 1 is no longer deployed");
  await button(reducer, "Replay").click();
  await confirm(reducer, "Swap", "Swap now");
  await expect(page.locator("[data-stranded]")).toHaveCount(0);
  expect(await service.totals()).toEqual({ ann: 200 });
});

test.describe("with a small limit on events", () => {
  test.use({ settings: 'open_loopback = true\nmax_event_size = "1 KiB"' });

  test("a reducer's trouble is shown, and a sink's refused models can be retried", async ({ page, service }) => {
    await service.addReducer('[sinks.totals]\nsequence = "copies"');
    service.reducerStatus = 502;
    await service.sell("ann-1");
    await openLive(page, "./queues");
    await expect(observer(page, "totals").locator("[data-trouble]")).toContainText("502");
    await goTo(page, "Reducers");
    await expect(page.locator("[data-generation] [data-trouble]")).toContainText("502");

    service.fold = () => ({ cents: 1, padding: "x".repeat(2000) });
    service.reducerStatus = 200;
    const sink = page.locator("[data-sink]");
    await expect(sink.locator('[data-count="failed"]')).toHaveText("1");
    await expect(page.locator("[data-trouble]")).toHaveText([/at most 1024 bytes/]);
    await button(sink, "Retry").click();
    await expect(page.getByRole("status")).toHaveText("Sending 1 model to sequence:copies again.");
    await goTo(page, "Failed messages");
    await expect(page.locator("[data-operation] .badge")).toHaveText(["1 failed again"]);
  });
});

test.describe("with the database down", () => {
  test.use({ tolerated: REFUSED });

  test("the page is not called live or calm, and recovers by itself", async ({ page, service }) => {
    await openLive(page, "./");
    await expect(attention(page)).toHaveText("Nothing needs your attention.");
    await service.site.database.setDown(true);
    await expect(page.locator("[data-connection]")).toHaveText("Not live");
    await expect(attention(page)).toContainText("How things stand now is not known.");
    await expect(attention(page)).not.toContainText("Nothing needs your attention.");

    await service.site.database.setDown(false);
    await expect(page.locator("[data-connection]")).toHaveText("Live", { timeout: 30_000 });
    await expect(attention(page)).toHaveText("Nothing needs your attention.", { timeout: 30_000 });
  });
});

test("retrying messages are counted, their queue opens on them, and their cause reads plainly", async ({ page, service }) => {
  // Nothing listens on the discard port.
  await service.add('[destinations.lost]\nurl = "http://127.0.0.1:9"\nevents = ["parcel.*"]');
  service.answer = () => 500;
  await service.placeOrders("a", "b");
  await openLive(page, "./");
  await expect(page.locator('[data-total="retrying"]')).toHaveText("2");
  await service.command(["pause", "billing"]);
  await link(attention(page), "See its queue").click();
  await expect(page.locator("[data-due]")).toHaveText(["Try 2 waits: paused", "Try 2 waits: paused"]);

  await service.publish({ id: "parcel", type: "parcel.sent" });
  await openLive(page, "./queues/lost?state=retrying");
  await expect(page.locator(".cause")).toHaveText(/^cannot connect: Connection refused[^:]*$/);
});

test("a pause by a 410 is told from an operator's", async ({ page, service }) => {
  service.answer = () => 410;
  await service.placeOrders("a");
  await openLive(page, "./");
  await expect(page.locator('[data-urgency="stopped"]').first()).toContainText("because its receiver answered 410 Gone");
  await link(attention(page), "See its queue").click();
  await expect(observer(page, "billing")).toContainText("Paused: its receiver answered 410 Gone");

  service.answer = () => 200;
  await button(observer(page, "billing"), "Resume").click();
  await button(observer(page, "billing"), "Pause").click();
  await expect(observer(page, "billing").locator(".badge")).toHaveText("Paused");
});

test.describe("when a list may be read just as its observer goes", () => {
  test.use({ tolerated: REFUSED });

  test("an observer that no worker has can be forgotten", async ({ page, service }) => {
    await service.command(["pause", "archive"]);
    await service.redeploy("[destinations.archive]", "[destinations.vault]");
    await service.publish({ id: "unread", type: "note.written" });
    await openLive(page, "./queues/vault");
    await expect(button(observer(page, "vault"), "Forget")).toHaveCount(0);

    await goTo(page, "Overview");
    await link(page.locator("[data-urgency]", { hasText: "No live worker has the code of archive" }), "See its queue").click();
    await button(observer(page, "archive"), "Forget").click();
    await expect(page.getByRole("alertdialog")).toContainText("its queue, which now has 1 unfinished event (0 failed)");
    await button(page.getByRole("alertdialog"), "Forget for good").click();
    await expect(page.getByRole("main")).toContainText("It has been forgotten.");
    expect(await service.command(["status"])).not.toContain("archive");
  });
});

test.describe("with a short lease", () => {
  test.use({ settings: 'open_loopback = true\nlease = "3s"' });

  test("with no worker, nobody is said to have taken a dead one's lanes, and a route is still served", async ({ page, service }) => {
    await service.stop("SIGKILL");
    await service.start("run");
    await openLive(page, "./workers");
    await expect(page.locator(".worker", { hasText: "Silent" })).toContainText("holds no lane now", { timeout: 30_000 });

    await page.goto("about:blank");
    await service.stop();
    await service.start("run", "--only", "web");
    await openLive(page, "./workers");
    await expect(page.locator(".worker")).toContainText("no worker is alive to do its work");

    await goTo(page, "Sources");
    const headers = { authorization: "Bearer the-token-of-the-partner", "content-type": "application/cloudevents+json" };
    const data = Buffer.from(JSON.stringify({ specversion: "1.0", source: "partner", type: "parcel.sent", id: "1" }));
    await page.request.post("./inbound/partner", { headers, data });
    await expect(page.locator('[data-inbound="partner"] [data-figure="Stored"]')).toHaveText("1");
    await expect(page.locator('[data-inbound="partner"]')).not.toContainText("No worker");
    await expect(page.locator('[data-poller="items"]')).toContainText("No worker");
  });
});

test.describe("a refusal", () => {
  test.use({ tolerated: REFUSED });

  test("has no backticks, can be closed, and goes with its cause", async ({ page, service }) => {
    await service.sell("bob-1");
    await service.addReducer();
    await service.command(["replay", "totals"]);
    await service.command(["replay", "totals", "--pause"]);
    await openLive(page, "./reducers");
    const reducer = page.locator('[data-reducer="totals"]');
    await expect(reducer).toContainText("Paused at the end of the log");
    // The first sale may still reach a lane that has yet to hear of the pause.
    await expect(async () => {
      await service.sell(`ann-${Date.now()}`);
      await expect(reducer.locator("[data-outlook]")).toContainText(/Standing still, ([2-9]|\d\d) events behind/, { timeout: 1000 });
    }).toPass();

    const refusal = reducer.getByRole("alert");
    await confirm(reducer, "Swap", "Swap now");
    await expect(refusal).toContainText("totals has a paused replay that is behind the hot generation");
    await expect(refusal.locator("code")).toHaveText("totals");
    await link(refusal, "Close").click();
    await expect(refusal).toHaveCount(0);

    await confirm(reducer, "Swap", "Swap now");
    await expect(refusal).toBeVisible();
    await service.command(["replay", "totals", "--resume", "--detach"]);
    await expect(refusal).toHaveCount(0);
  });
});
