// Uses the client as `interfaces.py` orders. An order is three lines, each answered by one: a file, "go" and "answer".
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

type Orders = { method: string; requests: unknown[][]; inFlight: number };

const [module = "", controller] = process.argv.slice(2);
const client = new (await import(module)).Client({ controller });

async function ask(method: string, request: unknown[]): Promise<unknown> {
  const answer = client[method](...request);
  if (!(Symbol.asyncIterator in answer)) return answer;
  const items = [];
  for await (const item of answer) items.push(item);
  return items;
}

async function carryOut({ method, requests, inFlight }: Orders): Promise<unknown[]> {
  const answers: unknown[] = [];
  const queue = requests.entries();
  async function lane(): Promise<void> {
    for (const [i, request] of queue) answers[i] = await ask(method, request);
  }
  await Promise.all(Array.from({ length: inFlight }, lane));
  return answers;
}

let orders: Orders = { method: "", requests: [], inFlight: 0 };
let answers: unknown[] = [];
for await (const line of createInterface({ input: process.stdin })) {
  if (line === "go") answers = await carryOut(orders);
  else if (line !== "answer") orders = JSON.parse(readFileSync(line, "utf8"));
  console.log(line === "answer" ? JSON.stringify(answers) : "");
}
