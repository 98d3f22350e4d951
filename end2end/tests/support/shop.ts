import { expect } from "@playwright/test";

import type { Demo, ShopEvent } from "./demo.js";

export const ORDERED = "shop.line_ordered";
export const CANCELLED = "shop.line_cancelled";

export const pence = (pounds: unknown) => Math.round(Number(pounds) * 100);

export function linesOf(events: ShopEvent[], customer: number, types: string[]): ShopEvent[] {
  return events.filter(({ type, data }) => types.includes(type) && data.customer === customer);
}

/** In pence. */
export function totalOf(lines: ShopEvent[]): number {
  return lines.reduce((sum, { data }) => sum + Number(data.quantity) * pence(data.unit_price), 0);
}

/** The mode that `reserve-stock` runs in for the first order that is placed from now on. */
export async function modeOfNextOrder(demo: Demo): Promise<string | undefined> {
  const known = (await demo.events()).length;
  let mode: string | undefined;
  await expect(async () => {
    const later = (await demo.events()).slice(known);
    const invoice = later.find(({ type }) => type === "shop.line_ordered")?.data.invoice;
    mode = later.find(({ type, data }) => type === "shop.stock_reserved" && data.invoice === invoice)?.data.mode;
    expect(mode).toBeDefined();
  }).toPass({ timeout: 30_000 });
  return mode;
}
