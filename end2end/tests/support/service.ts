import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";

import { sqlite } from "./database.js";
import { Program, type Site } from "./program.js";

export interface Event {
  id: string;
  type: string;
  source?: string;
  subject?: string;
  time?: string;
  data?: unknown;
  data_base64?: string;
  datacontenttype?: string;
  causationsource?: string;
  correlationid?: string;
  causationid?: string;
}

/** What a remote reducer is sent. */
interface Batch {
  version: number;
  items: { key: string; model: Total | null; events: Event[] }[];
}

export interface Total {
  cents: number;
  padding?: string;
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
    timeout = "2m"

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
  /** The remote reducers' code. Version 2 counts each sale twice. */
  fold: (model: Total | null, event: Event, version: number) => Total | null = (model, { data }, version) => ({
    cents: (model?.cents ?? 0) + (data as Total).cents * version,
  });
  /** The status that the remote reducers answer with. */
  reducerStatus = 200;
  /** The receiver's address. The remote reducers are at `/reduce`. */
  url = "";

  private readonly receiver = createServer(async (request, response) => {
    // A request whose sender is killed has no whole body.
    const body = await json(request).catch(() => undefined);
    if (body === undefined) return void response.destroy();
    if (request.url === "/reduce") return void response.writeHead(this.reducerStatus).end(this.reduce(body as Batch));
    const event = body as Event;
    const status = await this.answer(event);
    if (status === 200) this.accepted.push(event);
    response.writeHead(status).end(status === 200 ? "" : "<b>Not today</b>");
  });

  constructor(site: Site) {
    super("ensue", site);
  }

  async open(settings: string): Promise<void> {
    await this.publish(...EARLY.map((id) => ({ id, type: "note.written", subject: "notebook" })));
    await this.sql(`CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, api_token TEXT,
        updated_at TEXT DEFAULT CURRENT_TIMESTAMP);
      CREATE INDEX items_by_time ON items (updated_at, id);
      INSERT INTO items (name) VALUES ('Mug'), ('Jug')`);
    await once(this.receiver.listen(0, "127.0.0.1"), "listening");
    const { port } = this.receiver.address() as AddressInfo;
    this.url = `http://127.0.0.1:${port}`;
    await writeFile(join(this.folder, "ensue.toml"), settings + config(this.url));
    await this.start("run");
  }

  async close(): Promise<void> {
    await this.stop("SIGKILL");
    this.receiver.close().closeAllConnections();
  }

  /** Starts it again, with one line of its config replaced. */
  async redeploy(line: string | RegExp, replacement: string, ...flags: string[]): Promise<void> {
    const file = join(this.folder, "ensue.toml");
    await this.stop("SIGTERM");
    await writeFile(file, (await readFile(file, "utf8")).replace(line, replacement));
    await this.start("run", ...flags);
  }

  /** Starts it again, with further sections at the end of its config. */
  add(sections: string): Promise<void> {
    return this.redeploy(/$/, `\n${sections}`);
  }

  /** Adds two versions of the reducer `totals`, which sums each customer's sales. The first is hot. */
  addReducer(more = ""): Promise<void> {
    const section = (version: number) => `[[reducers.totals]]
      url = "${this.url}/reduce"
      events = ["sale.*"]
      key = ["customer"]
      version = ${version}
      hot_at_first = ${version === 1}`;
    return this.add(`${section(1)}\n${section(2)}\n${more}`);
  }

  /** Each is written like `ann-1`, which is its id and begins with its customer, and is for 100 cents. */
  sell(...ids: string[]): Promise<void> {
    return this.publish(...ids.map((id) => ({ id, type: "sale.made", data: { customer: id.split("-")[0], cents: 100 } })));
  }

  /** Each generation of `totals` as its state and number, like `hot 1`. */
  async generations(): Promise<string[]> {
    type Status = { observers: { reducer?: { generations: { state: string; number: number }[] } }[] };
    const { observers } = JSON.parse(await this.command(["status", "--json"])) as Status;
    return observers.flatMap(({ reducer }) => reducer?.generations ?? []).map(({ state, number }) => `${state} ${number}`);
  }

  /** The hot models of `totals`, in cents by customer. */
  async totals(): Promise<Record<string, number>> {
    const answer = await fetch(`${this.direct}api/v1/reducers/totals/models`);
    const { models } = (await answer.json()) as { models: { key: string; json: string }[] };
    return Object.fromEntries(models.map((model) => [model.key, (JSON.parse(model.json) as Total).cents]));
  }

  /** The ids of the events in the journal, in the order of the alphabet. */
  async failedIds(): Promise<string[]> {
    const answer = await fetch(`${this.direct}api/v1/failed`);
    return ((await answer.json()) as { messages: { event_id: string }[] }).messages.map(({ event_id }) => event_id).toSorted();
  }

  /** Has the reducers fail on these events, in one version or in both. */
  failOn(ids: string[], only?: number): void {
    const { fold } = this;
    this.fold = (model, event, version) => {
      if (ids.includes(event.id) && (only ?? version) === version) throw new Error(`cannot fold ${event.id}`);
      return fold(model, event, version);
    };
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
    await sqlite(this.folder, "app.db").sql(statements);
  }

  private reduce({ version, items }: Batch): string {
    if (this.reducerStatus !== 200) return "<b>Not today</b>";
    const answers = items.map(({ key, model, events }) => {
      try {
        return { key, model: events.reduce((before, event) => this.fold(before, event, version), model) };
      } catch (error) {
        return { key, error: String(error) };
      }
    });
    return JSON.stringify({ items: answers });
  }
}
