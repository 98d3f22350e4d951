import type { ShopEvent } from "./demo.js";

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
