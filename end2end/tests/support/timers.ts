import type { Database } from "./database.js";

/** The arguments that both databases take for a timer. */
export interface NewTimer {
  type: string;
  /** In seconds. */
  after: number;
  timer?: string;
  stream?: string;
  /** JSON text. */
  data?: string;
  id?: string;
  source?: string;
  correlation_id?: string;
  causation_id?: string;
}

/** Sets timers by SQL, as an application in another language does. */
export function setTimers(database: Database, ...timers: NewTimer[]): Promise<void> {
  const statement = ({ after, ...texts }: NewTimer) => {
    const given = Object.entries(texts).map(([name, text]) => ({ name, value: `'${text.replaceAll("'", "''")}'` }));
    if (database.url.startsWith("sqlite:")) {
      const [names, values] = [given.map(({ name }) => name), given.map(({ value }) => value)];
      return `INSERT INTO ensue_schedule (after, ${names.join(", ")}) VALUES (${after}, ${values.join(", ")})`;
    }
    const named = given.map(({ name, value }) => `${name} => ${value}::text`);
    return `SELECT ensue.schedule(after => interval '${after} seconds', ${named.join(", ")})`;
  };
  return database.sql(timers.map(statement).join(";\n"));
}

/** Makes it as if every timer had been set this many hours earlier, to save a test that wait. */
export function ageTimers(database: Database, hours: number): Promise<void> {
  const micros = hours * 3_600_000_000;
  return database.sql(`UPDATE ensue._timers SET due_at = due_at - ${micros}, set_at = set_at - ${micros}`);
}

/** Makes it as if every schedule had stood still for this many days. */
export function ageSchedules(database: Database, days: number): Promise<void> {
  return database.sql(`UPDATE ensue._schedules SET next_tick = next_tick - ${days * 86_400_000_000}`);
}

/** Stores many timers of the type `filler.due`, which are due in an hour. Setting them one by one would take too long. */
export function fillTimers(database: Database, count: number): Promise<void> {
  const now = Date.now() * 1000;
  return database.sql(`INSERT INTO ensue._timers (rule, due_at, set_at, sequence, source, id, type)
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${count})
    SELECT 0, ${now + 3_600_000_000} + i, ${now}, 'main', 'test', 'filler-' || i, 'filler.due' FROM n`);
}
