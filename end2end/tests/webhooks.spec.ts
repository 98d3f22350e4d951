// The senders' own packages judge each request, and the real `ensue` must agree with them. It needs no browser.

import { createHmac } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

import * as github from "@octokit/webhooks-methods";
import { isValidSlackRequest } from "@slack/bolt";
import { Stripe } from "stripe";
import { Webhook, WebhookVerificationError } from "svix";

import { expect, serviceTest as test } from "./support/fixtures.js";
import type { Service } from "./support/service.js";

// Svix decodes such a secret from Base64, and the others take it as text, so it also shows that Ensue tells them apart.
const [SECRET, WRONG_SECRET] = ["whsec_dGhlIHNlY3JldCBvZiB0aGUgc2VuZGVyLg==", "whsec_c29tZW9uZSBlbHNlJ3Mgb3duIHNlY3JldA=="];
const NOTE = "Grüße aus 東京 🎉, 1 + 1 & 100%";
const FORM = "application/x-www-form-urlencoded";
/** A signature lasts for 300 seconds. These ages are on either side of that, with room for a busy machine. */
const [FRESH_SECONDS, STALE_SECONDS] = [240, 310];
/** These are the causes that Ensue gives for a refusal. */
const [WRONG, STALE] = ["the signature is wrong", "the signature's time is over five minutes from now; see that both clocks are right"];

type HeaderValues = Record<string, string>;

interface Delivery {
  headers: HeaderValues;
  body: string;
}

interface Sender {
  /** Whether the time of sending is signed. */
  signsTime: boolean;
  sign(message: { id: string; body: string; secret: string; seconds: number }): HeaderValues | Promise<HeaderValues>;
  /** Says whether the sender's package accepts the delivery under the right secret. */
  verify(delivery: Delivery): boolean | Promise<boolean>;
  /** The type that Ensue gives to the example. */
  type: string;
  example(id: string): object;
}

/** Any other error is a mistake in the test, and must not pass for a refusal. */
function passes(check: () => unknown, refusal: new (...words: never[]) => Error): boolean {
  try {
    check();
    return true;
  } catch (error) {
    if (error instanceof refusal) return false;
    throw error;
  }
}

const SENDERS = {
  stripe: {
    signsTime: true,
    sign: ({ body, secret, seconds }) => ({
      "stripe-signature": Stripe.webhooks.generateTestHeaderString({ payload: body, secret, timestamp: seconds }),
    }),
    verify: ({ headers, body }) =>
      passes(
        () => Stripe.webhooks.constructEvent(body, headers["stripe-signature"] ?? "", SECRET),
        Stripe.errors.StripeSignatureVerificationError,
      ),
    type: "stripe.invoice.paid",
    example: (id) => ({ id, object: "event", type: "invoice.paid", data: { object: { id: "in_1", description: NOTE } } }),
  },
  github: {
    signsTime: false,
    sign: async ({ id, body, secret }) => ({
      "x-github-delivery": id,
      "x-github-event": "issues",
      "x-hub-signature-256": await github.sign(secret, body),
    }),
    verify: ({ headers, body }) => github.verify(SECRET, body, headers["x-hub-signature-256"] ?? ""),
    type: "github.issues.opened",
    example: () => ({ action: "opened", issue: { id: 1, title: NOTE } }),
  },
  slack: {
    signsTime: true,
    // Slack's package cannot sign, so it vouches for this signature by verifying it.
    sign: ({ body, secret, seconds }) => ({
      "x-slack-request-timestamp": String(seconds),
      "x-slack-signature": `v0=${createHmac("sha256", secret).update(`v0:${seconds}:${body}`).digest("hex")}`,
    }),
    verify: ({ headers, body }) =>
      isValidSlackRequest({
        signingSecret: SECRET,
        body,
        headers: {
          "x-slack-signature": headers["x-slack-signature"] ?? "",
          "x-slack-request-timestamp": Number(headers["x-slack-request-timestamp"]),
        },
      }),
    type: "slack.app_mention",
    example: (id) => ({ type: "event_callback", event_id: id, event: { type: "app_mention", text: NOTE } }),
  },
  svix: {
    signsTime: true,
    sign: ({ id, body, secret, seconds }) => ({
      "svix-id": id,
      "svix-timestamp": String(seconds),
      "svix-signature": new Webhook(secret).sign(id, new Date(seconds * 1000), body),
    }),
    verify: ({ headers, body }) => passes(() => new Webhook(SECRET).verify(body, headers), WebhookVerificationError),
    type: "svix.user.created",
    example: () => ({ type: "user.created", data: { id: "user_1", name: NOTE } }),
  },
} satisfies Record<string, Sender>;

type Provider = keyof typeof SENDERS;
const PROVIDERS = Object.keys(SENDERS) as Provider[];

test.use({
  settings: ["open_loopback = true", ...PROVIDERS.map((name) => `inbound.${name} = { provider = "${name}", secret = "${SECRET}" }`)].join("\n"),
});

async function signed(provider: Provider, id: string, body: string, options: { secret?: string; age?: number; contentType?: string } = {}) {
  const { secret = SECRET, age = 0, contentType = "application/json" } = options;
  const headers: HeaderValues = await SENDERS[provider].sign({ id, body, secret, seconds: Math.floor(Date.now() / 1000) - age });
  return { headers: { ...headers, "content-type": contentType }, body };
}

function post(service: Service, provider: Provider, delivery: Delivery): Promise<Response> {
  return fetch(`${service.direct}inbound/${provider}`, { method: "POST", ...delivery });
}

/** Returns the body of Ensue's answer. */
async function expectAccepted(service: Service, provider: Provider, delivery: Delivery): Promise<string> {
  expect(await SENDERS[provider].verify(delivery), "the package accepts it").toBe(true);
  const answer = await post(service, provider, delivery);
  const body = await answer.text();
  expect(answer.ok, `Ensue accepts it: ${answer.status} ${body}`).toBe(true);
  return body;
}

async function expectRefused(service: Service, provider: Provider, delivery: Delivery, cause: string): Promise<void> {
  expect(await SENDERS[provider].verify(delivery), "the package refuses it").toBe(false);
  const answer = await post(service, provider, delivery);
  expect({ status: answer.status, body: await answer.json() }).toMatchObject({ status: 401, body: { detail: cause } });
}

/** Lists all that is in the log, other than the notes and the polled rows that every service has. */
async function stored(service: Service): Promise<object[]> {
  const events = (await service.events()).filter(({ type }) => !["note.written", "items.changed"].includes(type));
  return events.map(({ id, type, data }) => ({ id, type, data }));
}

for (const provider of PROVIDERS) {
  test(`what ${provider}'s package accepts is stored once, and what it refuses is refused`, async ({ service }) => {
    const { example, signsTime, type }: Sender = SENDERS[provider];
    // The indentation would be lost if Ensue checked the signature against JSON that it had written again.
    const message = (id: string, options = {}) => signed(provider, id, JSON.stringify(example(id), null, 2), options);
    // Slack would show any answer to its user, so there only the log can tell of a duplicate.
    const counts = (fresh: number) => (provider === "slack" ? "" : JSON.stringify({ stored: fresh, duplicates: 1 - fresh }));

    await test.step("a redelivery, which is signed anew, is a duplicate", async () => {
      expect(await expectAccepted(service, provider, await message("first", { age: FRESH_SECONDS }))).toBe(counts(1));
      expect(await expectAccepted(service, provider, await message("first"))).toBe(counts(0));
    });

    const second = await message("second");
    await test.step("an altered body is refused", async () => {
      for (const body of [second.body.replace("ü", "u"), `${second.body}\n`]) {
        await expectRefused(service, provider, { ...second, body }, WRONG);
      }
    });
    await test.step("a wrong secret is refused", async () => {
      await expectRefused(service, provider, await message("second", { secret: WRONG_SECRET }), WRONG);
    });
    if (signsTime) {
      await test.step("a stale request is refused", async () => {
        await expectRefused(service, provider, await message("second", { age: STALE_SECONDS }), STALE);
      });
    }

    await test.step("the refusals have not used up the id", async () => {
      expect(await stored(service)).toEqual([{ id: "first", type, data: example("first") }]);
      expect(await expectAccepted(service, provider, second)).toBe(counts(1));
      expect(await stored(service)).toEqual(["first", "second"].map((id) => ({ id, type, data: example(id) })));
    });
  });
}

test("GitHub's and Slack's forms are verified as they were sent, and stored as objects", async ({ service }) => {
  const issue = SENDERS.github.example();
  const click = { type: "block_actions", trigger_id: "click", actions: [{ value: NOTE }] };
  const command = { command: "/order", text: NOTE, trigger_id: "command" };
  const forms = [
    { provider: "github", id: "issue", type: "github.issues.opened", data: issue, fields: { payload: JSON.stringify(issue) } },
    { provider: "slack", id: "click", type: "slack.block_actions", data: click, fields: { payload: JSON.stringify(click) } },
    { provider: "slack", id: "command", type: "slack.command", data: command, fields: command },
  ] as const;
  for (const { provider, id, fields } of forms) {
    const delivery = await signed(provider, id, new URLSearchParams(fields).toString(), { contentType: FORM });
    // The altered form decodes to the same fields, so only a check of the bytes themselves can refuse it.
    await expectRefused(service, provider, { ...delivery, body: delivery.body.replace("+", "%20") }, WRONG);
    await expectAccepted(service, provider, delivery);
    await expectAccepted(service, provider, delivery);
  }
  expect(await stored(service)).toEqual(forms.map(({ id, type, data }) => ({ id, type, data })));
});

test("Slack's challenge is answered only if it is signed, and is not stored", async ({ service }) => {
  const body = JSON.stringify({ type: "url_verification", token: "unused", challenge: "say-this-back" });
  expect(await expectAccepted(service, "slack", await signed("slack", "", body))).toBe("say-this-back");
  await expectRefused(service, "slack", await signed("slack", "", body, { secret: WRONG_SECRET }), WRONG);
  await expectRefused(service, "slack", await signed("slack", "", body, { age: STALE_SECONDS }), STALE);
  expect(await stored(service)).toEqual([]);
});

test("Svix's package verifies what a destination has signed", async ({ service }) => {
  const deliveries: Delivery[] = [];
  const receiver = createServer(async (request, response) => {
    deliveries.push({ headers: request.headers as HeaderValues, body: await text(request) });
    response.end();
  });
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  try {
    await service.add(`[destinations.signed]
      url = "http://127.0.0.1:${(receiver.address() as AddressInfo).port}"
      events = ["parcel.*"]
      secret = "${SECRET}"`);
    const event = { id: "parcel", type: "parcel.sent", data: { note: NOTE } };
    await service.publish(event);
    await expect.poll(() => deliveries).toHaveLength(1);

    for (const { headers, body } of deliveries) {
      expect(new Webhook(SECRET).verify(body, headers)).toMatchObject(event);
      expect(() => new Webhook(SECRET).verify(body.replace("parcel.sent", "parcel.lost"), headers)).toThrow(WebhookVerificationError);
      expect(() => new Webhook(WRONG_SECRET).verify(body, headers)).toThrow(WebhookVerificationError);
    }
  } finally {
    receiver.close().closeAllConnections();
  }
});
