// What the JavaScript peers share. Each is called as `PROGRAM WORK DATABASE_URL EVENTS_FILE`, on an empty
// database, and prints one line of JSON.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";

/**
 * @typedef {{ quantity: number, unit_price: string }} Line
 * @typedef {{ id: string, type: string, subject: string, data: Line }} CloudEvent
 * @typedef {{ url: string, db: pg.Pool, events: CloudEvent[] }} Setting
 */

/** @param {Record<string, (setting: Setting) => Promise<object>>} works */
export async function main(works) {
  const [name = "", url, file, ...extra] = process.argv.slice(2);
  const work = new Map(Object.entries(works)).get(name);
  if (!work || !url || !file || extra.length > 0) {
    fail(`usage: ${process.argv[1]} ${Object.keys(works).join("|")} DATABASE_URL EVENTS_FILE`);
  }
  try {
    const events = readEvents(file);
    const db = new pg.Pool({ connectionString: url, max: 24 });
    db.on("error", fail).on("connect", (client) => client.on("error", fail));
    const report = await work({ url, db, events });
    await db.end();
    console.log(JSON.stringify(report));
  } catch (error) {
    fail(error);
  }
}

/**
 * Exits at once: a worker that is still running would keep the process alive.
 * @param {unknown} reason
 * @returns {never}
 */
export function fail(reason) {
  console.error(reason);
  process.exit(1);
}

/**
 * @param {() => Promise<unknown>} work
 * @returns {Promise<number>} seconds
 */
export async function timed(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/**
 * Milliseconds from publishing each event to the start of its handler.
 * @param {CloudEvent[]} events
 * @param {(event: CloudEvent) => Promise<unknown>} publish
 * @param {() => Promise<number>} nextStart `performance.now()`, as the next handler reads it
 */
export async function latencies(events, publish, nextStart) {
  const millis = [];
  for (const event of events) {
    const started = nextStart();
    const before = performance.now();
    await publish(event);
    millis.push((await started) - before);
    // Random, so that publishing cannot fall into step with a poll.
    await sleep(20 + Math.random() * 100);
  }
  return millis;
}

/**
 * The one row of a query, as numbers: pg gives counts and sums as strings.
 * @param {pg.Pool} db
 * @param {string} query
 */
export async function totals(db, query) {
  const { rows } = await db.query(query);
  return Object.fromEntries(Object.entries(rows[0]).map(([column, value]) => [column, Number(value)]));
}

/**
 * @param {string} file
 * @returns {CloudEvent[]}
 */
function readEvents(file) {
  const lines = readFileSync(file, "utf8").split("\n").filter(Boolean);
  if (lines.length === 0) throw new Error(`${file} holds no events`);
  return lines.map((line) => JSON.parse(line));
}
