import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";

import { expect } from "@playwright/test";

export const PREFIX = "/behind/nginx";

/** A real nginx that ends TLS, on loopback. It buffers answers, as it does by default. */
export class Nginx {
  private child?: ChildProcess;

  constructor(private readonly folder: string) {}

  /** Returns the address of the dashboard as a browser sees it. */
  async start(upstream: URL): Promise<string> {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "nginx.key"];
    const request = ["req", "-x509", ...key, "-subj", "/CN=127.0.0.1", "-out", "nginx.crt"];
    await promisify(execFile)("openssl", request, { cwd: this.folder });
    // nginx cannot choose a port by itself, so it is given others until it gets one.
    for (let tries = 0; tries < 5; tries++) {
      const port = 20_000 + Math.floor(Math.random() * 10_000);
      if (await this.listen(port, upstream)) {
        return `https://127.0.0.1:${port}${upstream.pathname === "/" ? `${PREFIX}/` : upstream.pathname}`;
      }
    }
    throw new Error(`nginx did not start:\n${await readFile(join(this.folder, "nginx.log"), "utf8")}`);
  }

  async stop(): Promise<void> {
    if (this.child?.kill("SIGKILL")) await once(this.child, "close");
  }

  private async listen(port: number, upstream: URL): Promise<boolean> {
    await writeFile(join(this.folder, "nginx.conf"), config(port, upstream));
    const child = spawn("nginx", ["-p", this.folder, "-c", "nginx.conf", "-e", "nginx.log"], { stdio: "ignore" });
    this.child = child;
    await once(child, "spawn");
    // It writes its id once it is listening.
    const isListening = () => readFile(join(this.folder, "nginx.pid")).then(Boolean, () => false);
    await expect.poll(async () => child.exitCode !== null || (await isListening()), { intervals: [20] }).toBe(true);
    return child.exitCode === null;
  }
}

/** A server with a prefix of its own gets the path whole. For one with none, nginx strips a prefix and names it. */
function config(port: number, upstream: URL): string {
  const location =
    upstream.pathname === "/"
      ? `location ${PREFIX}/ {
          proxy_pass ${upstream.origin}/;
          proxy_set_header Host $http_host;
          proxy_set_header X-Forwarded-Prefix ${PREFIX};
          proxy_set_header X-Forwarded-Proto https;
        }`
      : `location ${upstream.pathname.slice(0, -1)} {
          proxy_pass ${upstream.origin};
          proxy_set_header Host $http_host;
        }`;
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((use) => `${use}_temp_path nginx-${use};`);
  return `
    ${process.getuid?.() === 0 ? "user root;" : ""}
    daemon off;
    master_process off;
    pid nginx.pid;
    events {}
    http {
      access_log off;
      ${temporary.join(" ")}
      server {
        listen 127.0.0.1:${port} ssl;
        ssl_certificate nginx.crt;
        ssl_certificate_key nginx.key;
        ${location}
      }
    }`;
}
