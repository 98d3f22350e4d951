import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { promisify } from "node:util";

const run = promisify(execFile);

/** The database of one test. */
export interface Database {
  url: string;
  /** Runs SQL that names Ensue's tables as on PostgreSQL. */
  sql(statements: string): Promise<void>;
  /** Makes it unreadable for its clients, or readable again. */
  setDown(isDown: boolean): Promise<void>;
  drop(): Promise<void>;
}

export function sqlite(folder: string, name = "ensue.db"): Database {
  const file = join(folder, name);
  const sql = async (statements: string) => {
    await run("sqlite3", ["-cmd", ".timeout 30000", file, statements.replaceAll("ensue._", "ensue__")]);
  };
  // A file has no server to stop, so a table that every status reads is taken away.
  const setDown = (isDown: boolean) =>
    sql(isDown ? "ALTER TABLE ensue._pollers RENAME TO away" : "ALTER TABLE away RENAME TO ensue._pollers");
  return { url: `sqlite://${file}`, sql, setDown, drop: async () => {} };
}

export async function postgres(): Promise<Database> {
  const server = process.env.ENSUE_TEST_POSTGRES;
  if (!server) throw new Error("ENSUE_TEST_POSTGRES is not set; run this through scripts/with-servers");
  const name = `browser_${randomUUID().replaceAll("-", "")}`;
  const url = new URL(name, server).href;
  await psql(server, `CREATE DATABASE ${name}`);
  return {
    url,
    sql: (statements) => psql(url, statements),
    async setDown(isDown) {
      await psql(server, `ALTER DATABASE ${name} ALLOW_CONNECTIONS ${!isDown}`);
      if (isDown) await psql(server, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '${name}'`);
    },
    drop: () => psql(server, `DROP DATABASE ${name} WITH (FORCE)`),
  };
}

async function psql(url: string, statements: string): Promise<void> {
  await run("psql", ["--no-psqlrc", "--command", statements, url]);
}
