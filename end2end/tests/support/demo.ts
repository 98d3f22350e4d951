import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import type { Readable } from "node:stream";
import { promisify } from "node:util";

const ROOT = resolve(import.meta.dirname, "../../..");
export const BINARIES = resolve(ROOT, process.env.CARGO_TARGET_DIR || "target", "debug");
const BINARY = resolve(BINARIES, "ensue-demo");

/** The developer's own `ENSUE_DATABASE` must never meet a `--reset` from here. */
export const ENVIRONMENT = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !name.startsWith("ENSUE_")),
);

export interface ShopEvent {
  id: string;
  type: string;
  data: { invoice?: string; customer?: number | null; quantity?: number; unit_price?: string; mode?: string };
}

/** The real `ensue-demo`, on a SQLite file in a folder of its own. */
export class Demo {
  dashboard = "";
  /** All that it has printed. */
  log = "";
  private warehouse = "";
  private child?: ChildProcess;

  constructor(private readonly folder: string) {}

  async start(...flags: string[]): Promise<void> {
    const child = spawn(BINARY, ["--listen", "127.0.0.1:0", ...flags], { cwd: this.folder, env: ENVIRONMENT });
    this.child = child;
    const ended = once(child, "close").then(() => Promise.reject(new Error(`the demo ended:\n${this.log}`)));
    const addresses = [this.address(child.stdout, "Dashboard"), this.address(child.stderr, "Warehouse")] as const;
    [this.dashboard, this.warehouse] = await Promise.race([Promise.all(addresses), ended]);
  }

  /** Returns the exit code, which is null after a signal that the demo did not catch. */
  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<number | null | undefined> {
    if (this.child?.kill(signal)) await once(this.child, "close");
    return this.child?.exitCode;
  }

  /** The whole log, in order. */
  async events(): Promise<ShopEvent[]> {
    const options = { cwd: this.folder, env: ENVIRONMENT, maxBuffer: Infinity };
    const { stdout } = await promisify(execFile)(BINARY, ["export"], options);
    return stdout.split("\n").flatMap((line) => (line ? [JSON.parse(line) as ShopEvent] : []));
  }

  /** How many of an invoice's lines the warehouse has accepted. */
  async accepted(invoice: string): Promise<number> {
    return Number(await (await fetch(`${this.warehouse}/${invoice}`)).text());
  }

  private address(output: Readable, label: string): Promise<string> {
    let text = "";
    return new Promise((found) => {
      output.setEncoding("utf8").on("data", (chunk: string) => {
        this.log += chunk;
        text += chunk;
        const url = text.match(new RegExp(`^${label}: (\\S+)\\n`, "m"))?.[1];
        if (url) found(url);
      });
    });
  }
}
