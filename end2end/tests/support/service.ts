import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";

import { Program } from "./program.js";

export interface Event {
  id: string;
  type: string;
  subject?: string;
  data?: unknown;
  correlationid?: string;
  causationid?: string;
}

/** In the log before any destination is registered. */
export const EARLY = ["early-1", "early-2", "early-3"];

function config(receiver: string): string {
  return `
    [destinations.billing]
    url = "${receiver}"
    events = ["order.*"]
    backoff = ["1h"]

    [destinations.archive]
    url = "${receiver}"
    events = ["note.*"]

    [pollers.items]
    source = "sqlite://app.db"
    every = "1h"
    sweep = "never"

    [inbound.partner]
    token = "the-token-of-the-partner"`;
}

/** The real `ensue`, where nothing happens but what the test does. Its destinations share one receiver. */
export class Service extends Program {
  /** The status that the receiver answers with. */
  answer: (event: Event) => number | Promise<number> = () => 200;
  readonly accepted: Event[] = [];

  private readonly receiver = createServer(async (request, response) => {
    const event = (await json(request)) as Event;
    const status = await this.answer(event);
    if (status === 200) this.accepted.push(event);
    response.writeHead(status).end(status === 200 ? "" : "<b>Not today</b>");
  });

  constructor(folder: string) {
    super("ensue", folder);
  }

  async open(settings: string): Promise<void> {
    await this.publish(...EARLY.map((id) => ({ id, type: "note.written", subject: "notebook" })));
    await this.sql(`CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, api_token TEXT,
        updated_at TEXT DEFAULT CURRENT_TIMESTAMP);
      CREATE INDEX items_by_time ON items (updated_at, id);
      INSERT INTO items (name) VALUES ('Mug'), ('Jug')`);
    await once(this.receiver.listen(0, "127.0.0.1"), "listening");
    const { port } = this.receiver.address() as AddressInfo;
    await writeFile(join(this.folder, "ensue.toml"), settings + config(`http://127.0.0.1:${port}`));
    await this.start("run");
  }

  async close(): Promise<void> {
    await this.stop("SIGKILL");
    this.receiver.close().closeAllConnections();
  }

  /** Starts it again, with one line of its config replaced. */
  async redeploy(line: string, replacement: string): Promise<void> {
    const file = join(this.folder, "ensue.toml");
    await this.stop("SIGTERM");
    await writeFile(file, (await readFile(file, "utf8")).replace(line, replacement));
    await this.start("run");
  }

  async publish(...events: Event[]): Promise<void> {
    const lines = events.map((event) => JSON.stringify({ specversion: "1.0", source: "test", ...event }));
    await this.command(["import", "-"], lines.join("\n"));
  }

  /** Each has a stream of its own, named as its id is. */
  placeOrders(...ids: string[]): Promise<void> {
    return this.publish(...ids.map((id) => ({ id, type: "order.placed", subject: id, data: { total: 12 } })));
  }

  acceptedIds(): string[] {
    return this.accepted.map(({ id }) => id).toSorted();
  }

  events(): Promise<Event[]> {
    return this.exported();
  }

  /** Writes to the application's own database, which the poller reads. */
  async sql(statements: string): Promise<void> {
    await promisify(execFile)("sqlite3", ["-cmd", ".timeout 5000", "app.db", statements], { cwd: this.folder });
  }
}
