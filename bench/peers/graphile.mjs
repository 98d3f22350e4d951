// Measures graphile-worker. The settings start from https://worker.graphile.org/docs/performance.
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Logger, makeWorkerUtils, run } from "graphile-worker";
import { fail, latencies, main, totals } from "./peer.mjs";

/**
 * @import { CloudEvent, Setting } from "./peer.mjs"
 * @typedef {(event: CloudEvent) => unknown} Handler
 */

// As on that page, but for the local queue, where 2,000 measured faster than its 500.
const BATCHED = {
  concurrentJobs: 24,
  localQueue: { size: 2000 },
  completeJobBatchDelay: 0,
  failJobBatchDelay: 0,
};

// The local queue takes several jobs of one named queue at once, so they stay in order only if they run one
// at a time. That is still far faster than concurrent jobs without it. The poll is short because a fetch
// that finds every named queue locked waits for the next one.
const ORDERED = { ...BATCHED, concurrentJobs: 1, pollInterval: 10 };

// An idle worker has nothing to batch, and NOTIFY wakes it.
const PROMPT = { concurrentJobs: 1 };

const ADDED_AT_ONCE = 5000;

// It logs every job by default. A job that fails is logged as an error, and would spoil the run.
const logger = new Logger(() => (level, message) => {
  if (level === "error") fail(message);
});

await main({ drain, "drain-ordered": drainOrdered, insert, latency });

/** @param {Setting} setting */
async function drain(setting) {
  await addBacklog(setting, () => ({}));
  return workOff(setting, BATCHED, () => {});
}

/** @param {Setting} setting */
async function drainOrdered(setting) {
  const { events } = setting;
  // Jobs are taken by `run_at`, with no tie-break, so each needs its own.
  const first = Date.now() - events.length;
  await addBacklog(setting, (event, index) => ({ queueName: event.subject, runAt: new Date(first + index) }));

  /** @type {CloudEvent[]} */
  const handled = [];
  const report = await workOff(setting, ORDERED, (event) => handled.push(event));

  const actual = bySubject(handled);
  const stray = bySubject(events).find((event, index) => event.id !== actual[index]?.id);
  if (stray) throw new Error(`event ${stray.id} of ${stray.subject} was handled out of order`);
  return report;
}

/** @param {Setting} setting */
async function insert(setting) {
  const { db } = setting;
  await db.query("CREATE TABLE handled (id text NOT NULL, quantity bigint NOT NULL)");
  await addBacklog(setting, () => ({}));
  // Named, so that each connection prepares it once.
  const statement = { name: "insert", text: "INSERT INTO handled VALUES ($1, $2)" };
  const { seconds } = await workOff(setting, BATCHED, ({ id, data }) =>
    db.query({ ...statement, values: [id, data.quantity] }),
  );
  const stored = await totals(db, "SELECT count(*) AS events, sum(quantity) AS quantity FROM handled");
  return { seconds, ...stored };
}

/** @param {Setting} setting */
async function latency({ url, events }) {
  const starts = new EventEmitter();
  const { runner, tally } = await startWorker(url, PROMPT, () => starts.emit("start", performance.now()));
  // Time to connect, listen and fall idle.
  await sleep(500);
  const millis = await latencies(
    events,
    (event) => runner.addJob("handle", event),
    async () => (await once(starts, "start"))[0],
  );
  await runner.stop();
  return { millis, ...tally };
}

/**
 * @param {Setting} setting
 * @param {(event: CloudEvent, index: number) => { queueName?: string, runAt?: Date }} spec
 */
async function addBacklog({ db, events }, spec) {
  const utils = await makeWorkerUtils({ pgPool: db, logger });
  await utils.migrate();
  const jobs = events.map((payload, index) => ({ identifier: "handle", payload, ...spec(payload, index) }));
  for (let from = 0; from < jobs.length; from += ADDED_AT_ONCE) {
    await utils.addJobs(jobs.slice(from, from + ADDED_AT_ONCE));
  }
  await utils.release();
  await db.query("VACUUM ANALYZE");
}

/**
 * Times a worker from its start until the database has no job left.
 * @param {Setting} setting
 * @param {GraphileConfig.WorkerOptions} options
 * @param {Handler} handler
 */
async function workOff({ url, db, events }, options, handler) {
  const start = performance.now();
  const { runner, tally } = await startWorker(url, options, handler);
  // The database is asked only at the end, so that watching does not slow it.
  while (tally.events < events.length) await sleep(2);
  while ((await db.query("SELECT FROM graphile_worker.jobs LIMIT 1")).rowCount) await sleep(2);
  const seconds = (performance.now() - start) / 1000;
  await runner.stop();
  return { seconds, ...tally };
}

/**
 * @param {string} url
 * @param {GraphileConfig.WorkerOptions} options
 * @param {Handler} handler
 */
async function startWorker(url, options, handler) {
  const tally = { events: 0, quantity: 0 };
  const runner = await run({
    logger,
    noHandleSignals: true,
    parsedCronItems: [],
    preset: { worker: { connectionString: url, maxPoolSize: 25, ...options } },
    taskList: {
      async handle(payload) {
        const event = /** @type {CloudEvent} */ (payload);
        await handler(event);
        tally.events += 1;
        tally.quantity += event.data.quantity;
      },
    },
  });
  return { runner, tally };
}

/**
 * The sort is stable, so each subject's events keep their order.
 * @param {CloudEvent[]} events
 */
function bySubject(events) {
  return events.toSorted((a, b) => a.subject.localeCompare(b.subject));
}
