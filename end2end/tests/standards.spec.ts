// The standards' own packages, on both sides of the real `ensue`. It needs no browser.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { type IncomingHttpHeaders, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

import { expect, test } from "@playwright/test";
import { CloudEvent, HTTP } from "cloudevents";
import { Webhook } from "standardwebhooks";

import { BINARIES, environment } from "./support/program.js";

const [OLD, NEW] = ["whsec_b2xkIHNlY3JldCwgcmV0aXJpbmcgc29vbg==", "whsec_dGhlIG5ldyBzZWNyZXQsIGluIHVzZSBub3c="];
const TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const MODES = { structured: "", binary: 'body = "data"', batch: "batch = 10" };

function config(port: number): string {
  const destinations = Object.entries(MODES).map(
    ([mode, option]) => `[destinations.${mode}]
      url = "http://127.0.0.1:${port}/${mode}"
      events = ["*"]
      secret = ["${OLD}", "${NEW}"]
      ${option}`,
  );
  return [`[inbound.in]\nsecret = "${NEW}"`, ...destinations].join("\n");
}

test("the standardwebhooks and cloudevents packages accept what we send, and we accept theirs", async () => {
  const requests: { path: string | undefined; headers: IncomingHttpHeaders; body: string }[] = [];
  const receiver = createServer(async (request, response) => {
    requests.push({ path: request.url, headers: request.headers, body: await text(request) });
    response.end();
  });
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  const cwd = await mkdtemp(join(tmpdir(), "ensue-"));
  await writeFile(join(cwd, "ensue.toml"), config((receiver.address() as AddressInfo).port));
  const env = environment(cwd);
  const ensue = spawn(join(BINARIES, "ensue"), ["run", "--json", "--listen=127.0.0.1:0"], { cwd, env });

  try {
    const [started] = await once(createInterface(ensue.stdout), "line");
    const sent = [HTTP.structured, HTTP.binary].map((encode, index) => {
      const attributes = { id: `id-${index}`, source: "/node", type: "order.placed", subject: "order-1" };
      const event = { ...attributes, correlationid: "c", traceparent: TRACE, data: { note: "é\n", index } };
      return { event, message: encode(new CloudEvent(event)) };
    });
    for (const { event, message } of sent) {
      const [body, now] = [String(message.body), new Date()];
      const headers = {
        ...(message.headers as Record<string, string>),
        "webhook-id": event.id,
        "webhook-timestamp": String(Math.floor(now.getTime() / 1000)),
        "webhook-signature": new Webhook(NEW).sign(event.id, now, body),
      };
      const answer = await fetch(`${JSON.parse(started).inbound}/inbound/in`, { method: "POST", headers, body });
      expect(await answer.json()).toEqual({ stored: 1, duplicates: 0 });
    }

    for (const mode of Object.keys(MODES)) {
      const own = () => requests.filter(({ path }) => path === `/${mode}`);
      await expect.poll(() => own().flatMap(HTTP.toEvent)).toMatchObject(sent.map(({ event }) => event));
      for (const request of own()) {
        for (const secret of [OLD, NEW]) new Webhook(secret).verify(request.body, request.headers as Record<string, string>);
        for (const event of [HTTP.toEvent(request)].flat()) expect(new CloudEvent(event).validate()).toBe(true);
      }
    }
  } finally {
    ensue.kill("SIGKILL");
    receiver.close().closeAllConnections();
    await rm(cwd, { recursive: true, maxRetries: 3 });
  }
});
