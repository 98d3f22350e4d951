// A remote reducer that totals each customer's orders. It needs only Node.js:
//
//     REDUCER_SECRET=… PORT=8080 node remote-reducer.mjs
import { createHmac, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

/**
 * @typedef {{ orders: number, cents: number }} Totals
 * @typedef {{ type: string, data: { cents?: unknown } }} CloudEvent
 * @typedef {{ key: string, model: Totals | null, events: CloudEvent[] }} Item
 * @typedef {(model: Totals | null, event: CloudEvent) => Totals | null} Fold
 */

/**
 * Keep a version for as long as a generation of it may be hot, or rolled back to.
 * @type {Record<number, Fold>}
 */
const versions = {
  1: (model, event) => (event.type === "order.placed" ? add(model, 1, event) : model),
  2: (model, event) => add(model, event.type === "order.cancelled" ? -1 : 1, event),
};

/**
 * @param {Totals | null} model
 * @param {1 | -1} sign
 * @param {CloudEvent} event
 * @returns {Totals | null} Null deletes the model.
 */
function add(model, sign, { data: { cents } }) {
  if (typeof cents !== "number") throw new Error("`cents` must be a number");
  const orders = (model?.orders ?? 0) + sign;
  return orders === 0 ? null : { orders, cents: (model?.cents ?? 0) + sign * cents };
}

/**
 * An error fails this key alone.
 * @param {Fold} fold
 * @param {Item} item
 */
function reduce(fold, { key, model, events }) {
  try {
    return { key, model: events.reduce(fold, model) };
  } catch (error) {
    return { key, error: String(error) };
  }
}

const secret = Buffer.from(process.env.REDUCER_SECRET?.replace("whsec_", "") ?? "", "base64");
if (secret.length === 0) throw new Error("set REDUCER_SECRET to the reducer's secret");

/**
 * @param {import("node:http").IncomingHttpHeaders} headers
 * @param {Buffer} body
 */
function isSigned(headers, body) {
  const time = Number(headers["webhook-timestamp"]);
  const mac = createHmac("sha256", secret).update(`${headers["webhook-id"]}.${time}.`).update(body);
  const expected = Buffer.from(`v1,${mac.digest("base64")}`);
  const given = Buffer.from(String(headers["webhook-signature"]));
  const isRecent = Math.abs(Date.now() / 1000 - time) < 300;
  return isRecent && given.length === expected.length && timingSafeEqual(given, expected);
}

/**
 * @param {import("node:http").IncomingMessage} request
 * @returns {Promise<[status: number, answer: object]>}
 */
async function answer(request) {
  const body = await buffer(request);
  if (!isSigned(request.headers, body)) return [401, { error: "wrong signature" }];
  /** @type {{ version: number, items: Item[] }} */
  const { version, items } = JSON.parse(body.toString());
  const fold = versions[version];
  // Not the events' fault, so Ensue waits and asks again.
  if (!fold) return [501, { error: `no version ${version}` }];
  return [200, { items: items.map((item) => reduce(fold, item)) }];
}

const server = createServer(async (request, response) => {
  const [status, json] = await answer(request).catch((error) => /** @type {const} */ ([500, { error: String(error) }]));
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(json));
});

server.listen(Number(process.env.PORT ?? 8080), "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`Listening at http://127.0.0.1:${port}/`);
});
