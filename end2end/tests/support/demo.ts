import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";

import { Program, type Site, address } from "./program.js";

/** The warehouse refuses the first live order once. */
export const REFUSED_INVOICE = "600001";

export interface ShopEvent {
  id: string;
  type: string;
  data: { invoice?: string; customer?: number | null; quantity?: number; unit_price?: string; mode?: string };
}

/** The real `ensue-demo`, which is busy by itself. */
export class Demo extends Program {
  private warehouse = "";

  constructor(site: Site) {
    super("ensue-demo", site);
  }

  async open(settings: string): Promise<void> {
    await writeFile(join(this.folder, "ensue-demo.toml"), settings);
    await this.start();
  }

  events(): Promise<ShopEvent[]> {
    return this.exported();
  }

  /** How many of an invoice's lines the warehouse has accepted. */
  async accepted(invoice: string): Promise<number> {
    return Number(await (await fetch(`${this.warehouse}/${invoice}`)).text());
  }

  protected override async ready(stdout: Readable, stderr: Readable): Promise<void> {
    [this.warehouse] = await Promise.all([address(stderr, "Warehouse"), super.ready(stdout, stderr)]);
  }
}
