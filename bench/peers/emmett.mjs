// Measures Emmett's PostgreSQL event store.
import { sql } from "@event-driven-io/dumbo";
import {
  getPostgreSQLEventStore,
  postgreSQLRawSQLProjection,
  rebuildPostgreSQLProjections,
} from "@event-driven-io/emmett-postgresql";
import { main, timed, totals } from "./peer.mjs";

/**
 * @import { CloudEvent, Line, Setting } from "./peer.mjs"
 * @typedef {import("@event-driven-io/emmett").Event<string, Line>} LineEvent
 * @typedef {import("@event-driven-io/emmett").ReadEvent<LineEvent>} StoredLine
 */

// Twice as fast as one writer; more gain nothing.
const WRITERS = 8;

// By default it rests 50 ms after every 100 events. It saves its checkpoint after each event, in the batch's
// transaction, which makes much larger batches slower.
const PULLING = { batchSize: 500, pullingFrequencyInMs: 0 };

await main({ append, replay });

/** @param {Setting} setting */
async function append(setting) {
  const seconds = await appendAll(setting, WRITERS);
  const stored = await totals(
    setting.db,
    "SELECT count(*) AS events, sum((message_data->>'quantity')::bigint) AS quantity FROM emt_messages",
  );
  return { seconds, ...stored };
}

/** @param {Setting} setting */
async function replay(setting) {
  const { url, db, events } = setting;
  // One writer: the rebuild reads in transaction order but resumes by position, so it could skip events
  // where concurrent appends made the two disagree.
  await appendAll(setting, 1);
  await db.query("VACUUM ANALYZE");
  // After the vacuum, so that the planner does not take the table for one that stays empty.
  await db.query(`CREATE TABLE invoices (
    id text PRIMARY KEY, lines bigint NOT NULL, quantity bigint NOT NULL, total numeric NOT NULL
  )`);

  const rebuild = rebuildPostgreSQLProjections({
    connectionString: url,
    projection: invoices([...new Set(events.map((event) => event.type))]),
    pulling: PULLING,
  });
  const seconds = await timed(() => rebuild.start());
  await rebuild.close();

  const stored = await totals(
    db,
    "SELECT sum(lines) AS events, sum(quantity) AS quantity, count(*) AS models FROM invoices",
  );
  return { seconds, ...stored };
}

/**
 * Raw SQL is its fastest kind of projection: a Pongo document is read and then written for every event.
 * @param {string[]} types
 */
function invoices(types) {
  return postgreSQLRawSQLProjection({
    name: "invoices",
    canHandle: types,
    evolve: (/** @type {StoredLine} */ { data, metadata }) =>
      sql(
        `INSERT INTO invoices AS old VALUES (%L, 1, %s, %s * %L::numeric) ON CONFLICT (id) DO UPDATE
         SET lines = old.lines + 1, quantity = old.quantity + excluded.quantity,
             total = old.total + excluded.total`,
        metadata.streamName,
        data.quantity,
        data.quantity,
        data.unit_price,
      ),
  });
}

/**
 * @param {Setting} setting
 * @param {number} writers
 * @returns {Promise<number>} the seconds that the appends took
 */
async function appendAll({ url, events }, writers) {
  const store = getPostgreSQLEventStore(url);
  await store.schema.migrate();
  // The writers share one iterator, so each stream has one writer and keeps its order.
  const streams = runsByStream(events).entries();
  const write = async () => {
    for (const [stream, runs] of streams) {
      for (const run of runs) await store.appendToStream(stream, run);
    }
  };
  const seconds = await timed(() => Promise.all(Array.from({ length: writers }, write)));
  await store.close();
  return seconds;
}

/**
 * Each stream's runs of consecutive events. One call appends one run.
 * @param {CloudEvent[]} events
 */
function runsByStream(events) {
  /** @type {Map<string, LineEvent[][]>} */
  const streams = new Map();
  let previous;
  for (const { subject, type, data } of events) {
    const runs = streams.get(subject) ?? [];
    streams.set(subject, runs);
    if (subject !== previous) runs.push([]);
    runs.at(-1)?.push({ type, data });
    previous = subject;
  }
  return streams;
}
