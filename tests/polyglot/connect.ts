/** Tries a client with each set of options in the first argument, and prints what became of each. */

import { inspect } from "node:util";
import { Client, type ClientOptions, type TasukiError } from "tasuki";

async function attempt(options: ClientOptions) {
  try {
    await using client = new Client({ connectSeconds: 60, ...options });
    const settled = await Promise.allSettled([client.call("echo", 1), client.drain("echo")]);
    const results = settled.map((each) => (each.status === "fulfilled" ? "ok" : each.reason.code));
    return { results, text: inspect([client, settled], { depth: null, showHidden: true }) };
  } catch (error) {
    return { results: [(error as TasukiError).code], text: inspect(error) };
  }
}

console.log(JSON.stringify(await Promise.all(JSON.parse(process.argv[2] ?? "").map(attempt))));
