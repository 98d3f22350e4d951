import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import type { Readable } from "node:stream";
import { promisify } from "node:util";

import type { Database } from "./database.js";
import type { Nginx } from "./nginx.js";

const ROOT = resolve(import.meta.dirname, "../../..");
export const BINARIES = resolve(ROOT, process.env.CARGO_TARGET_DIR || "target", "debug");

/** The developer's own `ENSUE_DATABASE` must never meet a `--reset` from here, and tokens stay in the folder. */
export function environment(folder: string): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("ENSUE_"));
  return { ...Object.fromEntries(inherited), XDG_STATE_HOME: folder };
}

/** The options by which the projects of the Playwright config differ. */
export interface Deployment {
  onPostgres: boolean;
  behindNginx: boolean;
}

/** What a program runs on. */
export interface Site {
  folder: string;
  database: Database;
  nginx: Nginx | undefined;
}

/** One of the real binaries, in a folder of its own. */
export class Program {
  /** As a browser sees it. It ends in a slash, so that `./queues` stays under a prefix. */
  dashboard = "";
  /** The address that the program itself listens on. */
  direct = "";
  /** All that it has printed. */
  log = "";
  private child?: ChildProcess;

  constructor(
    private readonly binary: string,
    readonly site: Site,
  ) {}

  protected get folder(): string {
    return this.site.folder;
  }

  private get options(): { cwd: string; env: NodeJS.ProcessEnv } {
    return { cwd: this.folder, env: { ...environment(this.folder), ENSUE_DATABASE: this.site.database.url } };
  }

  /** A later start has the same address, so that an open page finds it again. */
  async start(...flags: string[]): Promise<void> {
    const listen = this.direct ? new URL(this.direct).host : "127.0.0.1:0";
    const child = spawn(resolve(BINARIES, this.binary), ["--listen", listen, ...flags], this.options);
    this.child = child;
    for (const output of [child.stdout, child.stderr]) {
      output.setEncoding("utf8").on("data", (chunk: string) => (this.log += chunk));
    }
    const ended = once(child, "close").then(() => Promise.reject(new Error(`${this.binary} ended:\n${this.log}`)));
    await Promise.race([this.ready(child.stdout, child.stderr), ended]);
    this.dashboard ||= (await this.site.nginx?.start(new URL(this.direct))) ?? this.direct;
  }

  /** Returns the exit code, which is null after a signal that the program did not catch. */
  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<number | null | undefined> {
    if (this.child?.kill(signal)) await once(this.child, "close");
    return this.child?.exitCode;
  }

  /** Runs one of its commands to the end, and returns what that printed. */
  async command(words: string[], input = ""): Promise<string> {
    const options = { ...this.options, maxBuffer: Infinity };
    const running = promisify(execFile)(resolve(BINARIES, this.binary), words, options);
    running.child.stdin?.end(input);
    return (await running).stdout;
  }

  protected async ready(stdout: Readable, _stderr: Readable): Promise<void> {
    this.direct = (await address(stdout, "Dashboard")).replace(/\/?$/, "/");
  }

  /** The whole log, in order. */
  protected async exported<Event>(): Promise<Event[]> {
    return (await this.command(["export"])).split("\n").flatMap((line) => (line ? [JSON.parse(line) as Event] : []));
  }
}

export function address(output: Readable, label: string): Promise<string> {
  let text = "";
  return new Promise((found) => {
    output.on("data", (chunk: string) => {
      text += chunk;
      const url = text.match(new RegExp(`^${label}: (\\S+)\\n`, "m"))?.[1];
      if (url) found(url);
    });
  });
}
