// Posts the CloudEvents project's JSON format cases to an inbound route, and checks each answer.
//
//     node scripts/cloudevents.mjs CASES_FOLDER ROUTE_URL
import { readFile } from "node:fs/promises";

const [folder, url] = process.argv.slice(2);
if (!folder || !url) throw new Error("usage: cloudevents.mjs CASES_FOLDER ROUTE_URL");

const counts = { accepted: 0, refused: 0 };
for (const name of ["valid-events", "valid-batches", "invalid-events", "invalid-batches"]) {
  /** @type {{ tests: { id: string, event?: unknown, batch?: unknown }[] }} */
  const { tests } = JSON.parse(await readFile(`${folder}/${name}.json`, "utf8"));
  for (const { id, event, batch } of tests) {
    const headers = { "content-type": `application/cloudevents${batch ? "-batch" : ""}+json` };
    const answer = await fetch(url, { method: "POST", headers, body: JSON.stringify(batch ?? event) });
    const [expected, text] = [name.startsWith("valid") ? 200 : 400, await answer.text()];
    if (answer.status !== expected) throw new Error(`${id}: expected ${expected}, and got ${answer.status} ${text}`);
    counts[answer.ok ? "accepted" : "refused"]++;
  }
}
console.log(JSON.stringify(counts));
